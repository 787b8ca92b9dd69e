import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:net";
import { Connection } from "@temporalio/client";
import { msToTs } from "@temporalio/common";
import getPort from "get-port";
import { connect } from "perdure/client";
import { afterAll, describe, expect, it } from "vitest";
import { address } from "../support/engine.js";
import { spawnProcess } from "./support.js";
import { createCertificate, startTlsGateway } from "./tls-gateway.js";

const [server, client] = [createCertificate("localhost"), createCertificate("worker")];
const gateway = await startTlsGateway(address, { server, client, apiKey: "the-api-key" });
afterAll(() => gateway.close());

const runAgentOnce = (env: object) =>
  spawnProcess("run-once.js", [], { PERDURE_TASK_QUEUE: randomUUID(), ...env }).firstLine();
const tlsEnv = {
  TEMPORAL_ADDRESS: gateway.address,
  TEMPORAL_TLS_SERVER_CA_CERT_PATH: server.cert,
  TEMPORAL_TLS_SERVER_NAME: "localhost",
};

describe.concurrent("an external Temporal server", () => {
  it("is reached with TLS and an API key from the standard variables", async () => {
    expect(await runAgentOnce({ ...tlsEnv, TEMPORAL_API_KEY: "the-api-key" })).toBe("Hello.");
  });

  it("is reached with a client certificate", async () => {
    const clientCertEnv = { TEMPORAL_TLS_CLIENT_CERT_PATH: client.cert, TEMPORAL_TLS_CLIENT_KEY_PATH: client.key };
    expect(await runAgentOnce({ ...tlsEnv, ...clientCertEnv })).toBe("Hello.");
  });

  it("gets the search attributes that a new namespace lacks", async () => {
    const namespace = randomUUID();
    const connection = await Connection.connect({ address });
    await connection.workflowService.registerNamespace({
      namespace,
      workflowExecutionRetentionPeriod: msToTs("1 day"),
    });
    await connection.close();
    expect(await runAgentOnce({ TEMPORAL_ADDRESS: address, TEMPORAL_NAMESPACE: namespace })).toBe("Hello.");
  });

  it("rejects a wrong API key, and the error does not contain it", async () => {
    const error = await runAgentOnce({ ...tlsEnv, TEMPORAL_API_KEY: "a-wrong-key" });
    expect(error).toMatch(/^PerdureError: .*refused .*TEMPORAL_API_KEY/);
    expect(error).not.toContain("a-wrong-key");
  });

  it("is not sent the API key when its certificate is untrusted", async () => {
    const tls = { serverNameOverride: "localhost" };
    await expect(connect({ address: gateway.address, tls, apiKey: "the-api-key" })).rejects.toThrow(/self.signed cert/);
  });

  it("has a missing certificate file named in the error", async () => {
    const error = await runAgentOnce({ ...tlsEnv, TEMPORAL_TLS_SERVER_CA_CERT_PATH: `${server.cert}.missing` });
    expect(error).toMatch(/^PerdureError: .*TEMPORAL_TLS_SERVER_CA_CERT_PATH/);
  });

  it("has a missing namespace named in the error", async () => {
    await expect(connect({ address, namespace: "nowhere" })).rejects.toThrow(/no namespace "nowhere"/);
  });

  it("is named in the error when it refuses connections or does not respond", async () => {
    const unresponsiveServer = createServer((socket) => socket.on("error", () => {})).listen(0, "127.0.0.1");
    await once(unresponsiveServer, "listening");
    for (const port of [await getPort({ host: "127.0.0.1" }), (unresponsiveServer.address() as any).port])
      await expect(connect({ address: `127.0.0.1:${port}` })).rejects.toMatchObject({
        code: "unavailable",
        message: expect.stringContaining(`Cannot reach Temporal at 127.0.0.1:${port}`),
      });
    unresponsiveServer.close();
  });

  it("is not replaced by the embedded server in production, unless dataDir is set", async () => {
    const error = await runAgentOnce({ NODE_ENV: "production", TEMPORAL_ADDRESS: "", PERDURE_DATA_DIR: "" });
    expect(error).toMatch(/^PerdureError: In production .*TEMPORAL_ADDRESS/);
  });
});
