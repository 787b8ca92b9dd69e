import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { connect, createSecureServer, type Http2Session, type IncomingHttpHeaders } from "node:http2";
import { join } from "node:path";
import { createTempDirectory } from "./support.js";

/** Creates a self-signed certificate, which is also its own CA. */
export function createCertificate(name: string) {
  const directory = createTempDirectory();
  const [cert, key] = [join(directory, "cert.pem"), join(directory, "key.pem")];
  const requestArgs = "req -x509 -nodes -days 1 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1".split(" ");
  const subjectArgs = [
    "-subj",
    `/CN=${name}`,
    "-addext",
    `subjectAltName=DNS:${name}`,
    "-addext",
    "basicConstraints=CA:FALSE",
  ];
  execFileSync("openssl", [...requestArgs, ...subjectArgs, "-keyout", key, "-out", cert], { stdio: "pipe" });
  return { cert, key };
}

/** Proxies `upstream` as Temporal Cloud's gateway does: it requires TLS, and an API key or a client certificate. */
export async function startTlsGateway(upstream: string, { server, client, apiKey }) {
  const upstreamSession = connect(`http://${upstream}`);
  const pems = { cert: readFileSync(server.cert), key: readFileSync(server.key), ca: readFileSync(client.cert) };
  const gateway = createSecureServer({ ...pems, requestCert: true, rejectUnauthorized: false });
  const calls: { headers: IncomingHttpHeaders; session: Http2Session }[] = [];
  gateway.on("stream", (stream, headers) => {
    calls.push({ headers, session: stream.session! });
    stream.on("error", () => {});
    if (headers.authorization !== `Bearer ${apiKey}` && !(stream.session!.socket as any).authorized) {
      const rejectionHeaders = {
        "content-type": "application/grpc",
        "grpc-status": 16,
        "grpc-message": "Request unauthorized.",
      };
      return stream.respond(rejectionHeaders, { endStream: true });
    }
    const upstreamStream = upstreamSession.request({ ...headers, ":scheme": "http" });
    let trailers = {};
    upstreamStream.on("error", () => stream.close());
    upstreamStream.on("trailers", (received) => (trailers = received));
    upstreamStream.on("response", (response) => {
      if (stream.closed) return;
      const endStream = "grpc-status" in response;
      stream.respond(response, { endStream, waitForTrailers: !endStream });
      if (!endStream) upstreamStream.pipe(stream);
    });
    stream.on("wantTrailers", () => stream.sendTrailers(trailers));
    stream.on("close", () => upstreamStream.close(8));
    stream.pipe(upstreamStream);
  });
  await once(gateway.listen(0, "127.0.0.1"), "listening");
  return {
    address: `127.0.0.1:${(gateway.address() as any).port}`,
    calls,
    close() {
      gateway.close();
      upstreamSession.destroy();
    },
  };
}
