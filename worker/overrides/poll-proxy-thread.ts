// Forwards a worker's gRPC calls to Temporal, and shortens the deadline of its long polls. See poll-proxy.ts.
import * as http2 from "node:http2";
import type { AddressInfo } from "node:net";
import { type ConnectionOptions, checkServerIdentity, getCACertificates } from "node:tls";
import { parentPort, workerData } from "node:worker_threads";
import type { TLSConfig } from "@temporalio/client";

export interface ProxyConfig {
  address: string;
  tls?: TLSConfig;
  /** Required of every call, so that no other process on the host can use the client certificate in `tls`. */
  token: { header: string; value: string };
}

/** 10.2 s. The server ends a poll 1 s before its deadline, and logs a warning for each deadline below 10 s. */
const POLL_TIMEOUT = "10200m";
const POLL_PATH = /\/Poll(Workflow|Activity)TaskQueue$/;

/** The values of the SDK's core, whose own pings end at this proxy. */
const KEEPALIVE = { intervalMs: 30_000, timeoutMs: 15_000 };
/** HTTP/2's default of 64 KB would make a large history take many round trips. */
const WINDOW_BYTES = 8 * 1024 * 1024;
const SESSION_OPTIONS = { settings: { initialWindowSize: WINDOW_BYTES }, maxSessionMemory: 1024 };
/** Well below the 2^31 at which a session has no stream ids left. */
const MAX_STREAM_ID = 2 ** 30;

const grpcStatus = { unavailable: 14, unauthenticated: 16 };

const { address, tls, token } = workerData as ProxyConfig;
const tlsOptions = tls && toTlsOptions(tls);
let upstream: http2.ClientHttp2Session | undefined;

const server = http2.createServer(SESSION_OPTIONS);
server.on("session", (session) => session.setLocalWindowSize(WINDOW_BYTES));
server.on("stream", forwardCall);
server.listen(0, "127.0.0.1", () => {
  // Unhandled, an error in one call would end the worker's process with writes in flight.
  process.on("uncaughtException", (error) => console.error("The poll proxy failed to forward a call.", error));
  parentPort?.postMessage((server.address() as AddressInfo).port);
});

function forwardCall(stream: http2.ServerHttp2Stream, received: http2.IncomingHttpHeaders): void {
  // The "close" event follows every error.
  stream.on("error", () => {});
  const { [token.header]: tokenValue, ":scheme": _, ...headers } = received;
  if (tokenValue !== token.value) {
    endCall(stream, createStatus(grpcStatus.unauthenticated, `The ${token.header} header is missing or wrong.`));
    return;
  }
  headers[":authority"] = tls?.serverNameOverride ?? address;
  if (POLL_PATH.test(received[":path"] ?? "")) headers["grpc-timeout"] = POLL_TIMEOUT;

  if (!upstream || upstream.closed || upstream.destroyed) upstream = connectUpstream();
  const request = upstream.request(headers);
  if ((request.id ?? 0) > MAX_STREAM_ID) upstream.close();
  let trailers: http2.OutgoingHttpHeaders | undefined;
  let failure = "The connection to Temporal closed before the call ended.";
  request.on("response", (response, flags) => {
    if (stream.closed) return;
    const endStream = Boolean(flags & http2.constants.NGHTTP2_FLAG_END_STREAM);
    stream.respond(response, { endStream, waitForTrailers: !endStream });
  });
  request.on("data", (chunk) => stream.writable && stream.write(chunk));
  request.on("trailers", (value) => (trailers = value));
  request.on("error", (error) => (failure = error.message));
  request.on("close", () => endCall(stream, trailers ?? createStatus(grpcStatus.unavailable, failure)));
  stream.on("close", () => request.close(http2.constants.NGHTTP2_CANCEL));
  stream.pipe(request);
}

function endCall(stream: http2.ServerHttp2Stream, status: http2.OutgoingHttpHeaders): void {
  stream.resume();
  if (stream.closed || !stream.writable) return;
  if (stream.headersSent) stream.once("wantTrailers", () => stream.sendTrailers(status)).end();
  else stream.respond({ "content-type": "application/grpc", ...status }, { endStream: true });
}

function createStatus(code: number, message: string): http2.OutgoingHttpHeaders {
  return { "grpc-status": code, "grpc-message": encodeURI(message) };
}

/** The session is destroyed if it does not connect, or answer a ping, within `KEEPALIVE.timeoutMs`. */
function connectUpstream(): http2.ClientHttp2Session {
  const session = http2.connect(`${tls ? "https" : "http"}://${address}`, { ...SESSION_OPTIONS, ...tlsOptions });
  let timer: NodeJS.Timeout;
  const startTimeout = (): void => {
    const error = new Error(`Temporal at ${address} did not respond within ${KEEPALIVE.timeoutMs} ms.`);
    timer = setTimeout(() => session.destroy(error), KEEPALIVE.timeoutMs);
  };
  const schedulePing = (): void => {
    clearTimeout(timer);
    if (session.destroyed) return;
    timer = setTimeout(() => {
      startTimeout();
      if (!session.destroyed) session.ping(schedulePing);
    }, KEEPALIVE.intervalMs);
  };
  startTimeout();
  session.once("connect", () => session.destroyed || session.setLocalWindowSize(WINDOW_BYTES));
  session.once("remoteSettings", schedulePing);
  session.once("close", () => clearTimeout(timer));
  // Each open request receives the error too.
  return session.on("error", () => {});
}

function toTlsOptions(config: TLSConfig): ConnectionOptions {
  const { serverNameOverride, serverRootCACertificate: ca, clientCertPair: pair, verificationServerNames } = config;
  return {
    ca: ca ? Buffer.from(ca) : [...getCACertificates("default"), ...getCACertificates("system")],
    ...(serverNameOverride && { servername: serverNameOverride }),
    ...(pair && { cert: Buffer.from(pair.crt), key: Buffer.from(pair.key) }),
    checkServerIdentity(hostname, certificate) {
      const errors = (verificationServerNames ?? [hostname]).map((name) => checkServerIdentity(name, certificate));
      return errors.includes(undefined) ? undefined : errors[0];
    },
  };
}
