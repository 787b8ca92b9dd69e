// `run.retry()` on an item of a job.
import { agent, batch } from "perdure";
import { scriptedModel } from "perdure/testing";
import { afterAll, describe, it, vi } from "vitest";
import { signals } from "../../dist/protocol/stored-names.js";
import { getRetryInput, getRunInfo } from "../../dist/store/runs.js";
import { startSuccessor } from "../../dist/store/start-successor.js";
import { createFaultyStorage, createLargeText } from "../faults/faulty-storage.js";
import { createCallStep, createTool } from "../runs/support.js";
import { createBreakpoint } from "../support/breakpoint.js";
import { createTestEngine } from "../support/engine.js";
import { temporalClient } from "../support/temporal-client.js";
import { countOutcomes, createItems, getInputText } from "./support.js";

/** By an item's input: what its second model call awaits. Without an entry the call fails. */
const secondTurns = new Map<string, () => unknown>();
const writes: string[] = [];
const usage = { inputTokens: 1000, outputTokens: 0 };

/** Each of its two model calls costs $1. */
const clerk = agent({
  name: "clerk",
  pricing: { input: 1000, output: 0 },
  tools: [createTool("write", (_, { runId }) => void writes.push(runId))],
  model: scriptedModel([
    { ...createCallStep("write"), usage },
    async (request) => {
      const waitForTurn = secondTurns.get(getInputText(request));
      await waitForTurn?.();
      return waitForTurn ? { text: "Done.", usage } : { error: "The provider refused." };
    },
  ]),
});

const { client, stop } = await createTestEngine({ agents: [clerk] });
afterAll(stop);

const repairItem = (input: string, waitForTurn: () => unknown = () => {}) => secondTurns.set(input, waitForTurn);
const getItemRun = (job, index: number) => client.run(`${job.id}.${index}`);

async function runFailingJob(prefix: string, count: number, options = {}) {
  const job = await client.batch(clerk, createItems(count, prefix), options);
  await job.ended();
  return job;
}

/** Retries a run as 0.1.0 did, with no link to its job. */
async function retryWithoutJob(run) {
  const { store } = client as any;
  const info = await getRunInfo(store, run.id);
  await startSuccessor(store, info, ((await getRetryInput(store, info)) as any).input);
  await run.result().catch(() => {});
}

describe.concurrent("retrying one item", () => {
  it("updates the closed job's counts, results and cost, and retries no other item", async ({ expect }) => {
    const job = await runFailingJob("single", 3);
    for (const { input } of createItems(3, "single")) repairItem(input);
    await getItemRun(job, 1).retry();
    const [results, summary, result] = await Promise.all([
      Array.fromAsync(job.results()),
      job.ended(),
      getItemRun(job, 1).result(),
    ]);
    expect(result).toMatchObject({ output: "Done.", usage: { usd: 2 } });
    expect(summary).toMatchObject({ progress: { completed: 1, failed: 2, pending: 0 }, usage: { usd: 4 } });
    expect(results.sort((a, b) => a.index - b.index)).toMatchObject([
      { status: "failed", error: { code: "model_error" } },
      { status: "completed", output: "Done." },
      { status: "failed", error: { code: "model_error" } },
    ]);

    await job.retryFailed();
    expect(await countOutcomes(job)).toEqual({ completed: 3 });
    expect(await job.describe()).toMatchObject({ progress: { completed: 3, failed: 0 }, usage: { usd: 6 } });
    expect(writes.filter((id) => id.startsWith(job.id))).toHaveLength(3);
  });

  it("gives an item that fails again one outcome", async ({ expect }) => {
    const job = await runFailingJob("repeated", 2);
    for (let attempt = 0; attempt < 3; attempt++) {
      await getItemRun(job, 0).retry();
      await expect(getItemRun(job, 0).result()).rejects.toMatchObject({ code: "model_error" });
    }
    expect(await countOutcomes(job)).toEqual({ failed: 2 });
    expect(await job.ended()).toMatchObject({ progress: { failed: 2, pending: 0 }, usage: { usd: 2 } });
  });

  it("keeps many retried items within the job's concurrency", async ({ expect }) => {
    const job = await runFailingJob("many", 12, { concurrency: 2 });
    const release = Promise.withResolvers<void>();
    let [activeCount, peakCount] = [0, 0];
    const items = createItems(12, "many");
    for (const { input } of items) {
      repairItem(input, async () => {
        peakCount = Math.max(peakCount, ++activeCount);
        await release.promise;
        activeCount--;
      });
    }
    await Promise.all(items.map((_, index) => getItemRun(job, index).retry()));
    await expect.poll(() => job.progress()).toMatchObject({ running: 2, pending: 10, failed: 0 });
    await expect.poll(() => activeCount).toBe(2);
    expect(await Array.fromAsync(job.results({ follow: false }))).toEqual([]);
    release.resolve();
    expect(await countOutcomes(job)).toEqual({ completed: 12 });
    expect(peakCount).toBe(2);
    expect(await job.describe()).toMatchObject({ progress: { completed: 12, failed: 0 }, usage: { usd: 24 } });
  });

  it("waits for a slot of an open job", async ({ expect }) => {
    const breakpoint = createBreakpoint();
    repairItem("open-1", breakpoint.hit);
    const job = await client.batch(clerk, createItems(2, "open"), { concurrency: 1 });
    await breakpoint.reached;
    repairItem("open-0");
    await getItemRun(job, 0).retry();
    await expect.poll(() => job.progress()).toMatchObject({ running: 1, pending: 1, failed: 0 });
    breakpoint.release();
    expect((await Array.fromAsync(job.results())).map(({ key }) => key)).toEqual(["open-1", "open-0"]);
    expect(await job.describe()).toMatchObject({ progress: { completed: 2 }, usage: { usd: 4 } });
  });

  it("stops at the job's budget, whatever `budget` the retry gives the item", async ({ expect }) => {
    const job = await runFailingJob("budget", 3, { concurrency: 1, budget: { usd: 4 } });
    const breakpoint = createBreakpoint();
    for (const { input } of createItems(3, "budget")) repairItem(input, breakpoint.hit);
    await getItemRun(job, 0).retry();
    await breakpoint.reached;
    await getItemRun(job, 1).retry({ budget: { usd: 100 } });
    breakpoint.release();
    await expect(getItemRun(job, 1).result()).rejects.toMatchObject({ code: "budget_exceeded" });
    expect(await job.ended()).toMatchObject({ progress: { completed: 1, failed: 2 }, usage: { usd: 4 } });
    await expect(getItemRun(job, 2).retry({ budget: { usd: 100 } })).rejects.toMatchObject({
      code: "conflict",
      message: expect.stringContaining("job.retryFailed({ budget })"),
    });
  });

  it("applies `budget` to the item", async ({ expect }) => {
    const job = await runFailingJob("own", 1);
    repairItem("own-0");
    await getItemRun(job, 0).retry({ budget: { turns: 1 } });
    expect(await Array.fromAsync(job.results())).toMatchObject([{ error: { code: "budget_exceeded" } }]);
    expect((await job.describe()).budget).toEqual({});
  });

  it("counts each item once when it races job.retryFailed()", async ({ expect }) => {
    const job = await runFailingJob("race", 8, { concurrency: 3 });
    const items = createItems(8, "race");
    for (const { input } of items) repairItem(input);
    const retryItem = (index: number) =>
      getItemRun(job, index)
        .retry()
        .catch((error) => expect(error.code).toBe("conflict"));
    await Promise.all([...[0, 2, 2, 4, 6].map(retryItem), job.retryFailed()]);
    expect(await job.ended()).toMatchObject({ progress: { completed: 8, failed: 0, pending: 0 }, usage: { usd: 16 } });
    expect(await countOutcomes(job)).toEqual({ completed: 8 });
  });

  it("does not repeat a write from the input that job.retryFailed() was loading meanwhile", async ({ expect }) => {
    let allowedTurns = 0;
    const write = vi.fn();
    const writer = agent({
      name: "writer",
      tools: [createTool("write", write)],
      model: scriptedModel([
        ({ turn }) =>
          turn > allowedTurns ? { error: "Refused." } : turn === 1 ? createCallStep("write") : { text: "Done." },
      ]),
    });
    // `loadItems` stores its large result after it has read the item's state, and before the job sees it.
    const [blobs, loading] = [createFaultyStorage(), createBreakpoint()];
    const put = vi.fn(blobs.put);
    const engine = await createTestEngine({ agents: [writer], storage: { ...blobs, put } });
    await using _ = { [Symbol.asyncDispose]: engine.stop };
    const job = await engine.client.batch(writer, [{ input: "Go.", context: { text: createLargeText() } }]);
    await job.ended();
    put.mockImplementationOnce((key, bytes) => loading.hit().then(() => blobs.put(key, bytes)));
    await job.retryFailed();
    await loading.reached;

    allowedTurns = 1;
    const run = engine.client.run(`${job.id}.0`);
    await run.retry();
    const hasRejoined = async () =>
      JSON.stringify(await temporalClient.workflow.getHandle(job.id).fetchHistory()).includes(`"${signals.rejoin}"`);
    await expect.poll(hasRejoined).toBe(true);
    // Keeps the job's execution open, with whatever it has loaded.
    await temporalClient.workflow.getHandle(job.id).signal(signals.expectRejoin, 1);
    loading.release();
    await expect(run.result()).rejects.toMatchObject({ code: "model_error" });
    await expect.poll(() => job.progress()).toMatchObject({ failed: 1 });

    allowedTurns = 2;
    await job.retryFailed();
    await expect.poll(() => job.progress()).toMatchObject({ completed: 1 });
    expect(write).toHaveBeenCalledTimes(1);
  });

  it("does not call `onEnd` again, unlike job.retryFailed()", async ({ expect }) => {
    const onEnd = vi.fn();
    const nightly = batch({ name: "nightly", agent: clerk, items: () => createItems(2, "on-end"), onEnd });
    const engine = await createTestEngine({ batches: [nightly] });
    await using _ = { [Symbol.asyncDispose]: engine.stop };
    const job = await engine.client.batch(nightly);
    const countDeliveries = async () => {
      await job.ended();
      const { events } = await temporalClient.workflow.getHandle(job.id).fetchHistory();
      return events!.filter(
        (event) => event.childWorkflowExecutionStartedEventAttributes?.workflowType?.name === "perdureNotify",
      ).length;
    };
    expect(await countDeliveries()).toBe(1);
    await getItemRun(job, 0).retry();
    expect(await countDeliveries()).toBe(0);
    await job.retryFailed();
    expect(await countDeliveries()).toBe(1);
    await expect.poll(() => onEnd).toHaveBeenCalledTimes(2);
  });

  it("starts none of a cancelled job's skipped items", async ({ expect }) => {
    const breakpoint = createBreakpoint();
    repairItem("cancelled-1", breakpoint.hit);
    const job = await client.batch(clerk, createItems(3, "cancelled"), { concurrency: 1 });
    await breakpoint.reached;
    await job.cancel();
    await expect.poll(() => job.progress()).toMatchObject({ skipped: 1 });
    repairItem("cancelled-0");
    const retrying = getItemRun(job, 0).retry();
    await expect.poll(async () => (await getItemRun(job, 1).describe()).status).toBe("cancelled");
    breakpoint.release();
    await retrying;
    expect(await countOutcomes(job)).toEqual({ completed: 1, cancelled: 1, skipped: 1 });
  });

  it("runs alone if its job was terminated", async ({ expect }) => {
    const breakpoint = createBreakpoint();
    repairItem("terminated-1", breakpoint.hit);
    const job = await client.batch(clerk, createItems(2, "terminated"), { concurrency: 1 });
    await breakpoint.reached;
    await temporalClient.workflow.getHandle(job.id).terminate();
    breakpoint.release();
    repairItem("terminated-0");
    await getItemRun(job, 0).retry();
    expect((await getItemRun(job, 0).result()).output).toBe("Done.");
    expect((await job.describe()).status).toBe("failed");
  });

  it("runs alone if its job does not exist", async ({ expect }) => {
    const run = client.run("deleted-job.0");
    await temporalClient.workflow.start("perdureRun", {
      workflowId: run.id,
      taskQueue: (client as any).store.taskQueue,
      args: [{ v: 1, agent: "clerk", input: "deleted-0", parent: { id: "deleted-job", key: "0", gate: "wake" } }],
    });
    await expect(run.result()).rejects.toMatchObject({ code: "model_error" });
    repairItem("deleted-0");
    await run.retry();
    expect((await run.result()).output).toBe("Done.");
  });

  it("returns an item that 0.1.0 retried alone to its job, with what it spent", async ({ expect }) => {
    const threeTurns = agent({
      name: "three_turns",
      pricing: { input: 1000, output: 0 },
      tools: [createTool("write", () => {})],
      model: scriptedModel([
        (request) => ({
          usage,
          ...(request.turn < 3 ? createCallStep("write") : { text: "Done." }),
          ...(request.turn > allowedTurns && { error: "The provider refused." }),
        }),
      ]),
    });
    let allowedTurns = 1;
    const engine = await createTestEngine({ agents: [threeTurns] });
    await using _ = { [Symbol.asyncDispose]: engine.stop };
    const job = await engine.client.batch(threeTurns, createItems(3));
    await job.ended();
    const runs = [0, 1, 2].map((index) => getItemRun(job, index));
    allowedTurns = 2;
    await Promise.all(runs.map(retryWithoutJob));
    allowedTurns = 3;
    await retryWithoutJob(runs[2]);

    await runs[0].retry();
    expect(await job.ended()).toMatchObject({ progress: { completed: 1, failed: 2 }, usage: { usd: 5 } });
    await job.retryFailed();
    expect(await job.ended()).toMatchObject({ progress: { completed: 3, failed: 0 }, usage: { usd: 9 } });
  });
});
