import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { join } from "node:path";
import getPort from "get-port";
import { describe, it, type TestContext } from "vitest";
import { createCliFixture, REPOSITORY_ROOT } from "../support/cli-fixture.js";
import { address } from "../support/engine.js";
import { createTempDirectory, spawnProcess } from "./support.js";

const PROXY_VARIABLES = ["grpc_proxy", "https_proxy", "http_proxy", "all_proxy"];

/** Starts a proxy that forwards nothing. `withoutProxy` rejects as soon as the proxy receives a request. */
async function startProxy({ onTestFinished }: TestContext) {
  const { promise: firstTarget, resolve } = Promise.withResolvers<string | undefined>();
  const server = createServer();
  for (const event of ["connect", "request"])
    server.on(event, (request) => {
      resolve(request.url);
      request.socket.destroy();
    });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close());
  const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  const variables = PROXY_VARIABLES.flatMap((name) => [name, name.toUpperCase()]).map((name) => [name, url]);
  const exclusions = { no_proxy: "", NO_PROXY: "", no_grpc_proxy: "" };
  return {
    env: { ...Object.fromEntries(variables), ...exclusions, NODE_USE_ENV_PROXY: "1" },
    firstTarget,
    withoutProxy: <T>(result: Promise<T>) =>
      Promise.race([
        result,
        firstTarget.then((target) => Promise.reject(new Error(`${target} was sent to the proxy.`))),
      ]),
  };
}

const runAgentOnce = (env: object) =>
  spawnProcess("run-once.js", [], { PERDURE_TASK_QUEUE: randomUUID(), ...env }).firstLine();

describe.concurrent("with every proxy variable set", () => {
  it("the embedded server is reached directly", async (context) => {
    const { env, withoutProxy } = await startProxy(context);
    const output = runAgentOnce({ ...env, PERDURE_DATA_DIR: createTempDirectory() });
    context.expect(await withoutProxy(output)).toBe("Hello.");
  });

  it.for(["127.0.0.1", "localhost"])(
    "a server at %s is reached directly, also by the poll proxy",
    async (host, context) => {
      const { env, withoutProxy } = await startProxy(context);
      const output = runAgentOnce({ ...env, TEMPORAL_ADDRESS: address.replace("127.0.0.1", host) });
      context.expect(await withoutProxy(output)).toBe("Hello.");
    },
  );

  it("the console reaches a loopback server directly", async (context) => {
    const { env, withoutProxy } = await startProxy(context);
    const port = await getPort({ host: "127.0.0.1" });
    const { spawnCli } = createCliFixture(context, { env: { ...env, CONSOLE_PASSWORD: "the-console-password" } });
    spawnCli("console", join(REPOSITORY_ROOT, "deploy/app.ts"), "--port", `${port}`);
    const headers = { authorization: `Basic ${btoa("admin:the-console-password")}` };
    const fetchStatus = async () => (await fetch(`http://127.0.0.1:${port}/api/runs`, { headers })).status;
    await withoutProxy(Promise.resolve(context.expect.poll(fetchStatus).toBe(200)));
  });

  it("a client still asks the proxy for any other address", async (context) => {
    const { env, firstTarget } = await startProxy(context);
    const output = runAgentOnce({ ...env, TEMPORAL_ADDRESS: "temporal.invalid:7233" });
    context.expect(await output).toContain("Cannot reach Temporal");
    context.expect(await firstTarget).toContain("temporal.invalid:7233");
  });
});
