import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import type { Client } from "perdure";
import { describe, it, type TestContext, vi } from "vitest";
import { approverOptions, createCallStep, createScriptedAgent, createTool, expiredKeyStep } from "../runs/support.js";
import { createBreakpoint } from "../support/breakpoint.js";
import { runCliOnTaskQueue } from "../support/cli-fixture.js";
import { createTestEngine } from "../support/engine.js";
import { temporalClient } from "../support/temporal-client.js";
import { createFaultyStorage, createLargeText, SIGNED_URL } from "./faulty-storage.js";

/** Longer than a worker waits before it terminates a cancelled run. */
const GRACE_PERIOD_MS = 20_000;

const read = createTool("read", createLargeText, { effect: "read" });
const pay = createTool("pay", () => "Paid.", { approval: true });
const payerSteps = [createCallStep("read"), createCallStep("pay"), { text: "Done." }];
const payer = createScriptedAgent("payer", payerSteps, { tools: [read, pay] });
const manager = createScriptedAgent("manager", [createCallStep("payer", { task: "Pay." })], { tools: [payer] });
const writer = createScriptedAgent("writer", [() => ({ text: createLargeText() })]);
const editorSteps = [createCallStep("writer", { task: "Write." }), createCallStep("pay")];
const editor = createScriptedAgent("editor", editorSteps, { tools: [writer, pay] });
const failing = createScriptedAgent("failing", [createCallStep("read"), expiredKeyStep], { tools: [read] });

const getExpectedFailure = (expect: TestContext["expect"]) => ({
  code: "engine_error",
  message: expect.stringMatching(/cancelled.*`storage` failed to get blob \w+ \(NoSuchKey\)/),
});

const listInbox = (client: Client) => Array.fromAsync(client.approvals.list());

/** Returns a function that starts an engine. Every engine has the same task queue and storage, and empty caches. */
function createEngineFactory({ onTestFinished }: TestContext, agents: unknown[]) {
  const [storage, taskQueue] = [createFaultyStorage(), randomUUID()];
  async function startEngine() {
    const engine = await createTestEngine({ agents, storage, taskQueue });
    onTestFinished(engine.stop);
    return engine;
  }
  return { storage, startEngine };
}

describe.concurrent("a missing blob", () => {
  it("does not keep a cancelled run, session, sub-agent, item or job open or in the inbox", async (context) => {
    const { expect } = context;
    const { storage, startEngine } = createEngineFactory(context, [payer, manager, editor, failing]);
    const first = await startEngine();
    const [run, parent, editorRun, failedRun] = await Promise.all(
      [payer, manager, editor, failing].map((agent) => first.client.start(agent, "Go.")),
    );
    const largeInputRun = await first.client.start(payer, createLargeText());
    const session = first.client.session(payer, randomUUID());
    await session.send("Go.");
    const job = await first.client.batch(payer, [{ input: "Go." }]);
    const largeInputJob = await first.client.batch(payer, [{ input: createLargeText() }]);
    await expect(failedRun.result()).rejects.toMatchObject({ code: "model_error" });
    await expect.poll(() => listInbox(first.client)).toHaveLength(7);
    const subRunId = (await parent.describe()).approvals[0].runId;
    await first.stop();
    storage.blobs.clear();

    const { client, taskQueue } = await startEngine();
    // This run's own history is readable, but the activity that copies its conversation fails.
    await client.run(failedRun.id).retry();
    const unreadableIds = [run.id, session.runId, editorRun.id, largeInputRun.id, failedRun.id];
    expect(await runCliOnTaskQueue(taskQueue, "cancel", run.id)).toMatchObject({ code: 0 });
    for (const id of [...unreadableIds.slice(1), parent.id]) await client.run(id).cancel();
    for (const { id } of [job, largeInputJob]) await client.job(id).cancel();

    for (const id of [...unreadableIds, subRunId, `${job.id}.0`, `${largeInputJob.id}.0`]) {
      await expect(client.run(id).result()).rejects.toMatchObject(getExpectedFailure(expect));
      expect(await client.run(id).describe()).toMatchObject({ status: "failed", error: getExpectedFailure(expect) });
    }
    await expect(client.run(parent.id).result()).rejects.toMatchObject({ code: "cancelled" });
    expect(await client.job(job.id).ended()).toMatchObject({ status: "cancelled" });
    expect(await client.job(largeInputJob.id).ended()).toMatchObject({ status: "failed" });
    await expect.poll(() => listInbox(client)).toEqual([]);
    for (const id of unreadableIds) {
      const history = JSON.stringify(await temporalClient.workflow.getHandle(id).fetchHistory());
      expect(history).toContain("NoSuchKey");
      expect(history).not.toContain(SIGNED_URL);
    }
  });

  it("is not assumed during an outage, so a job that is cancelled then stops normally", async (context) => {
    const { expect } = context;
    const { storage, startEngine } = createEngineFactory(context, [payer]);
    const first = await startEngine();
    const { id } = await first.client.batch(payer, [{ input: createLargeText() }]);
    await expect.poll(() => listInbox(first.client)).toHaveLength(1);
    await first.stop();

    const { client } = await startEngine();
    storage.faults.get = "reject";
    await temporalClient.workflow.getHandle(id).cancel();
    await expect.poll(() => storage.faultCounts.get).toBeGreaterThan(0);
    await sleep(GRACE_PERIOD_MS);
    storage.faults.get = undefined;
    expect(await client.job(id).ended()).toMatchObject({ status: "cancelled", progress: { pending: 0, failed: 1 } });
  });

  it("does not end a run that nobody cancelled, which continues once the blob is restored", async (context) => {
    const { expect } = context;
    const { storage, startEngine } = createEngineFactory(context, [payer]);
    const first = await startEngine();
    const { id } = await first.client.start(payer, "Go.");
    await expect.poll(() => listInbox(first.client)).toHaveLength(1);
    await first.stop();

    const { client } = await startEngine();
    const [approval] = await listInbox(client);
    storage.faults.get = "reject";
    await client.approvals.approve(approval.id, { ...approverOptions, wait: 1 });
    await expect.poll(() => storage.faultCounts.get).toBeGreaterThan(0);
    await sleep(GRACE_PERIOD_MS);
    storage.faults.get = undefined;
    expect((await client.run(id).result()).output).toBe("Done.");
  });

  it("does not end a cancelled run before its write in flight has a result", async (context) => {
    const { expect } = context;
    const breakpoint = createBreakpoint<void, string>();
    const write = vi.fn(() => breakpoint.hit());
    const slowRead = createTool("read", () => breakpoint.reached.then(createLargeText), { effect: "read" });
    const caller = createScriptedAgent("caller", [{ calls: [{ name: "read" }, { name: "write" }] }], {
      tools: [slowRead, createTool("write", write)],
    });
    const { storage, startEngine } = createEngineFactory(context, [caller]);
    const { client } = await startEngine();
    // The read's result is the only blob, and blocks the workflow once the write has started.
    storage.faults.get = "missing";
    const run = await client.start(caller, "Go.");
    await expect.poll(() => storage.faultCounts.get).toBeGreaterThan(0);
    await run.cancel();
    await sleep(GRACE_PERIOD_MS);
    expect((await temporalClient.workflow.getHandle(run.id).describe()).status.name).toBe("RUNNING");

    breakpoint.release("Paid.");
    await expect(run.result()).rejects.toThrow(/cancelled.*NoSuchKey/);
    storage.faults.get = undefined;
    expect((await Array.fromAsync(run.events())).slice(-2)).toMatchObject([
      { type: "tool.completed", name: "write", status: "ok" },
      { type: "run.failed" },
    ]);
    expect(write).toHaveBeenCalledTimes(1);
  });
});
