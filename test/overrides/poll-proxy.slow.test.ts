import { randomBytes } from "node:crypto";
import { readFileSync } from "node:fs";
import { Connection } from "@temporalio/client";
import { agent } from "perdure";
import { scriptedModel } from "perdure/testing";
import { describe, it } from "vitest";
import { resolveSettings } from "../../dist/store/settings.js";
import { startPollProxy } from "../../dist/worker/overrides/poll-proxy.js";
import { startOutageProxy } from "../../scripts/chaos/outage-proxy.js";
import { createCertificate, startTlsGateway } from "../production/tls-gateway.js";
import { address, createTestEngine } from "../support/engine.js";

const [server, client] = [createCertificate("temporal.test"), createCertificate("worker")];
const tls = {
  serverNameOverride: "temporal.test",
  serverRootCACertificate: readFileSync(server.cert),
  clientCertPair: { crt: readFileSync(client.cert), key: readFileSync(client.key) },
};
const echo = agent({
  name: "echo",
  model: scriptedModel([(request: any) => ({ text: request.prompt[0].content[0].text })]),
});

async function startGateway(onTestFinished) {
  const gateway = await startTlsGateway(address, { server, client, apiKey: "unused" });
  onTestFinished(() => gateway.close());
  const getPolls = () => gateway.calls.filter(({ headers }) => /Poll(Workflow|Activity)/.test(headers[":path"]!));
  return { ...gateway, getPolls };
}

async function startEchoEngine(options: object, onTestFinished) {
  const engine = await createTestEngine({ agents: [echo], pollProxy: true, ...options });
  onTestFinished(engine.stop);
  return async (text: string) => (await (await engine.client.start(echo, text)).result()).output;
}

/** Calls the server through a proxy, with or without the proxy's token. */
async function callThroughProxy(options: object, hasToken = true) {
  await using proxy = await startPollProxy(resolveSettings(options));
  const { address, metadata } = proxy.connectionOptions;
  const connection = Connection.lazy({ address, metadata: hasToken ? metadata : {}, interceptors: [] });
  return await connection.workflowService.getSystemInfo({}).finally(() => connection.close());
}

describe.concurrent("the poll proxy", () => {
  it.for([
    [true, "10200m"],
    [false, "70000000u"],
  ] as const)("if %s, gives polls the timeout %s", async ([pollProxy, timeout], { expect, onTestFinished }) => {
    const gateway = await startGateway(onTestFinished);
    const getEcho = await startEchoEngine({ address: gateway.address, tls, pollProxy }, onTestFinished);
    expect(await getEcho("Hello.")).toBe("Hello.");
    expect(gateway.getPolls().length).toBeGreaterThan(0);
    for (const { headers } of gateway.getPolls()) {
      expect(headers).toMatchObject({ "grpc-timeout": timeout, ":scheme": "https", ":authority": "temporal.test" });
      expect(headers).not.toHaveProperty("perdure-proxy-token");
    }
  });

  it("reconnects after GOAWAY", async ({ expect, onTestFinished }) => {
    const gateway = await startGateway(onTestFinished);
    const getEcho = await startEchoEngine({ address: gateway.address, tls }, onTestFinished);
    await getEcho("Before.");
    const [{ session }] = gateway.getPolls();
    session.goaway();
    await expect.poll(() => gateway.getPolls().at(-1)!.session !== session).toBe(true);
    expect(await getEcho("After.")).toBe("After.");
  });

  it("reconnects after a reset, and forwards large messages", async ({ expect, onTestFinished }) => {
    const link = await startOutageProxy(address);
    onTestFinished(() => link[Symbol.dispose]());
    const getEcho = await startEchoEngine({ address: link.address, storage: undefined }, onTestFinished);
    await getEcho("Before.");
    link.setOutage("refused");
    link.setOutage();
    const text = randomBytes(200_000).toString("hex");
    expect((await getEcho(text)) === text).toBe(true);
  });

  it("rejects a call without its token", async ({ expect }) => {
    expect(await callThroughProxy({ address })).toHaveProperty("serverVersion");
    await expect(callThroughProxy({ address }, false)).rejects.toMatchObject({ code: 16 });
  });

  it("verifies the server's certificate", async ({ expect, onTestFinished }) => {
    const gateway = await startGateway(onTestFinished);
    const call = (overrides: object) => callThroughProxy({ address: gateway.address, tls: { ...tls, ...overrides } });
    await expect(call({ serverRootCACertificate: undefined })).rejects.toThrow(/UNAVAILABLE.*self-signed/);
    await expect(call({ serverNameOverride: "other.test" })).rejects.toThrow(/UNAVAILABLE.*altnames/);
    const alternativeName = { serverNameOverride: "other.test", verificationServerNames: ["temporal.test"] };
    expect(await call(alternativeName)).toHaveProperty("serverVersion");
  });
});
