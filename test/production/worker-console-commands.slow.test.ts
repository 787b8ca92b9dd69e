// The worker and the console, started as docker-compose.yml starts them.
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { createConnection, createServer, type Socket } from "node:net";
import { join } from "node:path";
import getPort from "get-port";
import { connect } from "perdure/client";
import { describe, expect, it, type TestContext } from "vitest";
import { createCliFixture, REPOSITORY_ROOT } from "../support/cli-fixture.js";
import { address, waitForEvent } from "../support/engine.js";
import { createEncryptionKey, createTempDirectory, waitUntil } from "./support.js";

const findFreeEndpoint = async () => `127.0.0.1:${await getPort({ host: "127.0.0.1" })}`;
const fetchStatus = async (url: string) => (await fetch(url)).status;

function spawnCommand(context: TestContext, command: string, flags: string[], env = {}) {
  const { spawnCli } = createCliFixture(context, { env: { NODE_ENV: "production", ...env } });
  return spawnCli(command, join(REPOSITORY_ROOT, "deploy/app.ts"), ...flags);
}

/** Starts a TCP proxy to the shared server, which the test can disconnect. */
async function startProxy() {
  const sockets = new Set<Socket>();
  let isDisconnected = false;
  const server = createServer((clientSocket) => {
    if (isDisconnected) return clientSocket.destroy();
    const serverSocket = createConnection(Number(address.split(":").at(-1)), "127.0.0.1");
    for (const socket of [clientSocket, serverSocket]) sockets.add(socket.on("error", () => {}));
    clientSocket.pipe(serverSocket).pipe(clientSocket);
  });
  await once(server.listen(0, "127.0.0.1").unref(), "listening");
  return {
    address: `127.0.0.1:${(server.address() as any).port}`,
    setDisconnected(value: boolean) {
      isDisconnected = value;
      if (value) for (const socket of sockets) socket.destroy();
    },
  };
}

describe.concurrent("the production commands", () => {
  it("take a run through an approval, behind a password, and count the work in metrics", async (context) => {
    const [metrics, consoleEndpoint, key, taskQueue] = [
      await findFreeEndpoint(),
      await findFreeEndpoint(),
      createEncryptionKey("main"),
      randomUUID(),
    ];
    const env = {
      PERDURE_TASK_QUEUE: taskQueue,
      PERDURE_ENCRYPTION_KEYS: `${key.id}:${key.key}`,
      PERDURE_STORAGE: createTempDirectory(),
      CONSOLE_PASSWORD: "the password",
    };
    const worker = spawnCommand(context, "worker", ["--metrics", metrics], env);
    await Promise.all([
      worker.waitForOutput(/\n/),
      spawnCommand(context, "console", ["--port", consoleEndpoint.split(":")[1]], env).waitForOutput(/\n/),
    ]);
    const client = await connect({ address, taskQueue, encryptionKeys: [key] });
    const run = await client.start("support", "Order A-1003 arrived broken.");
    const { approval } = await waitForEvent(run, "approval.requested");

    const approveWith = (password: string) =>
      fetch(`http://${consoleEndpoint}/api/approvals/${encodeURIComponent(approval.id)}/approve`, {
        method: "POST",
        headers: { authorization: `Basic ${btoa(`admin:${password}`)}`, "content-type": "application/json" },
        body: "{}",
      });
    for (const rejection of [await fetch(`http://${consoleEndpoint}/`), await approveWith("another")])
      expect([rejection.status, rejection.headers.get("www-authenticate")]).toEqual([401, 'Basic realm="Perdure"']);
    expect((await run.describe()).approvals).toMatchObject([{ votes: [] }]);
    expect((await approveWith("the password")).ok).toBe(true);
    expect((await run.result().finally(() => client.close())).output).toMatch(/refund of 12900 cents/);

    await waitUntil(async () => {
      const page = await (await fetch(`http://${metrics}/metrics`)).text();
      expect(page).toMatch(/^temporal_workflow_completed\{.*workflow_type="perdureRun".*\} 1$/m);
      expect(page).toMatch(/^temporal_activity_execution_latency_count\{.*activity_type="callModel".*\} 2$/m);
      for (const name of ["activity_schedule_to_start_latency_count", "worker_task_slots_available"])
        expect(page).toContain(`\ntemporal_${name}{`);
    });
    worker.child.kill("SIGTERM");
    expect((await worker.exited).code).toBe(0);
  });

  it("are healthy only while Temporal responds", async (context) => {
    const [health, proxy] = [await findFreeEndpoint(), await startProxy()];
    await spawnCommand(context, "worker", ["--health", health], { TEMPORAL_ADDRESS: proxy.address }).waitForOutput(
      /\n/,
    );
    for (const status of [200, 503, 200]) {
      proxy.setDisconnected(status === 503);
      await waitUntil(async () => expect(await fetchStatus(`http://${health}/health`)).toBe(status));
    }
  });

  it.for(["--health", "--metrics"])("report in one line that the port of %s is in use", async (flag, context) => {
    const worker = spawnCommand(context, "worker", [flag, (await startProxy()).address]);
    const { code, stderr } = await worker.exited;
    expect(code).not.toBe(0);
    expect(stderr.trim().split("\n")).toEqual([expect.stringMatching(/Cannot serve .* another port/)]);
  });
});
