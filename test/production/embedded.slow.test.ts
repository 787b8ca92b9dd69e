import { readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { Connection } from "@temporalio/client";
import { agent, connect, startEngine, tool } from "perdure";
import { scriptedModel } from "perdure/testing";
import { describe, expect, it } from "vitest";
import { z } from "zod";
import { waitForEvent } from "../support/engine.js";
import { createTempDirectory, spawnProcess, waitUntil } from "./support.js";

const payments: string[] = [];
const pay = tool({
  name: "pay",
  description: "Pay.",
  input: z.object({}),
  approval: true,
  run: (_, ctx) => payments.push(ctx.runId),
});
const payer = agent({
  name: "payer",
  tools: [pay],
  model: scriptedModel([{ calls: [{ name: "pay" }] }, { text: "Paid." }]),
});

const readServerPid = (dataDir: string): number => JSON.parse(readFileSync(join(dataDir, "server.json"), "utf8")).pid;

async function describeNamespace(address: string, namespace = "default") {
  const connection = Connection.lazy({ address, interceptors: [] });
  return connection.workflowService.describeNamespace({ namespace }).finally(() => connection.close());
}

const isReachable = (address: string) =>
  describeNamespace(address).then(
    () => true,
    () => false,
  );

describe.concurrent("the embedded server", () => {
  it("is shared by processes that start concurrently, survives SIGKILL of one, and stops with the last", async () => {
    const dataDir = join(createTempDirectory(), "data");
    const clientProcesses = [1, 2, 3].map(() => spawnProcess("embedded-server-client.js", [dataDir]));
    const [address, ...otherAddresses] = await Promise.all(
      clientProcesses.map((clientProcess) => clientProcess.firstLine()),
    );
    expect(otherAddresses).toEqual([address, address]);
    expect(address).toMatch(/^127\.0\.0\.1:/);
    expect(statSync(dataDir).mode & 0o777).toBe(0o700);
    const pid = readServerPid(dataDir);

    clientProcesses[0].child.kill("SIGKILL");
    clientProcesses[1].child.stdin.end();
    await Promise.all([clientProcesses[0].exited, clientProcesses[1].exited]);
    expect(await isReachable(address)).toBe(true);
    expect(readServerPid(dataDir)).toBe(pid);

    clientProcesses[2].child.stdin.end();
    expect(await clientProcesses[2].exited).toBe(0);
    expect(await isReachable(address)).toBe(false);
    await expect(connect({ dataDir })).rejects.toThrow(/No embedded server is running/);
  });

  it("is usable immediately after SIGKILL of its only client process, and stops if no other joins", async () => {
    const dataDir = createTempDirectory();
    for (const _ of ["first", "second"]) {
      const clientProcess = spawnProcess("embedded-server-client.js", [dataDir]);
      expect(await isReachable(await clientProcess.firstLine())).toBe(true);
      clientProcess.child.kill("SIGKILL");
      await clientProcess.exited;
    }
    await waitUntil(() => expect(readServerPid(dataDir)).toBeUndefined());
  });

  it("is restarted when it is killed, loses no data, and keeps finished runs for ten years", async () => {
    const options = { agents: [payer], dataDir: createTempDirectory(), namespace: "accounts" };
    let engine = await startEngine(options);
    try {
      const run = await engine.client.start(payer, "Pay the invoice.");
      const { approval } = await waitForEvent(run, "approval.requested");
      await run.pause();
      await engine.client.approvals.approve(approval.id, { user: { id: "finance-1" } });
      const killedPid = readServerPid(options.dataDir);
      process.kill(killedPid, "SIGKILL");
      await run.resume();
      expect(await run.result()).toMatchObject({ output: "Paid." });
      expect(readServerPid(options.dataDir)).not.toBe(killedPid);
      expect(payments.filter((id) => id === run.id)).toHaveLength(1);

      await engine.stop();
      engine = await startEngine(options);
      expect(await engine.client.run(run.id).result()).toMatchObject({ output: "Paid." });
      await waitUntil(async () =>
        expect(await Array.fromAsync(engine.client.runs())).toMatchObject([{ status: "completed" }]),
      );
      const { config } = await describeNamespace(engine.address, "accounts");
      expect(Number(config?.workflowExecutionRetentionTtl?.seconds)).toBe(3650 * 86_400);
    } finally {
      await engine.stop();
    }
  });
});
