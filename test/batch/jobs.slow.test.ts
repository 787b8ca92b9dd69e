import { agent, batch, tool } from "perdure";
import { scriptedModel } from "perdure/testing";
import { afterAll, beforeAll, describe, expect, it } from "vitest";
import { z } from "zod";
import { createTestEngine } from "../support/engine.js";
import {
  approveFirstItems,
  countOutcomes,
  createItems,
  failingInvoices,
  getInputText,
  payer,
  payments,
} from "./support.js";

const echo = agent({ name: "echo", model: scriptedModel([(request) => ({ text: `Saw ${getInputText(request)}` })]) });

const modelCalls = { activeCount: 0, peakCount: 0, release: Promise.withResolvers<void>() };
const blockingAgent = agent({
  name: "holder",
  model: scriptedModel([
    async () => {
      modelCalls.peakCount = Math.max(modelCalls.peakCount, ++modelCalls.activeCount);
      await modelCalls.release.promise;
      modelCalls.activeCount--;
      return { text: "Done." };
    },
  ]),
});

const failingEntries = new Set<string>();
const posted: string[] = [];
const post = tool({
  name: "post",
  description: "Post an entry.",
  input: z.object({ entry: z.string() }),
  run: ({ entry }) => void posted.push(entry),
});
const poster = agent({
  name: "poster",
  tools: [post],
  model: scriptedModel([
    (request) => ({ calls: [{ name: "post", args: { entry: getInputText(request) } }] }),
    (request) => (failingEntries.has(getInputText(request)) ? { error: "The provider refused." } : { text: "Posted." }),
  ]),
});

const spenderModel = scriptedModel([
  { calls: [{ name: "look" }], usage: { inputTokens: 1000, outputTokens: 0 } },
  { text: "Done.", usage: { inputTokens: 1000, outputTokens: 0 } },
]);
const lookTool = tool({
  name: "look",
  description: "Look.",
  input: z.object({}),
  effect: "read",
  run: () => "Nothing.",
});
const spender = agent({ name: "spender", model: spenderModel, tools: [lookTool], pricing: { input: 1000, output: 0 } });

const onEndCalls: any[] = [];
let sourceReadCount = 0;
const flaky = batch({
  name: "flaky",
  agent: poster,
  concurrency: 3,
  async *items() {
    sourceReadCount++;
    yield* createItems(3, "flaky-a");
    if (sourceReadCount === 1) throw new Error("The database went away.");
    yield* createItems(2, "flaky-b");
  },
  onEnd: async (job) =>
    void onEndCalls.push({ id: job.id, progress: job.progress, results: await Array.fromAsync(job.results()) }),
});

let areKeysUnique = false;
const duplicateKeyBatch = batch({
  name: "twins",
  agent: echo,
  items: () => [
    { key: "a", input: "one" },
    { key: areKeysUnique ? "b" : "a", input: "two" },
  ],
});

let engine;
let client;
beforeAll(async () => {
  engine = await createTestEngine({
    agents: [echo, blockingAgent, poster, spender, payer],
    batches: [flaky, duplicateKeyBatch],
  });
  client = engine.client;
});
afterAll(() => engine.stop());

const getPostedEntries = (prefix: string) => posted.filter((entry) => entry.startsWith(prefix)).sort();

describe.concurrent("a batch", () => {
  it("returns one result per item, with its key, regardless of output size", async ({ expect }) => {
    const longInput = "x".repeat(5000);
    const job = await client.batch(echo, [{ key: "007", input: "a" }, { input: longInput }, { key: 9, input: "c" }]);
    const results = (await Array.fromAsync(job.results())).sort((a, b) => a.index - b.index);
    expect(results).toEqual([
      { index: 0, key: "007", runId: `${job.id}.0`, status: "completed", output: "Saw a" },
      { index: 1, key: "1", runId: `${job.id}.1`, status: "completed", output: `Saw ${longInput}` },
      { index: 2, key: "9", runId: `${job.id}.2`, status: "completed", output: "Saw c" },
    ]);
    expect(await job.describe()).toMatchObject({
      status: "completed",
      progress: { total: 3, pending: 0, running: 0, waiting: 0, completed: 3, failed: 0, skipped: 0 },
      usage: { turns: 3 },
    });
    expect((await client.run(results[0].runId).result()).output).toBe("Saw a");
  });

  it("runs no more items than its concurrency, which setConcurrency changes", async ({ expect }) => {
    const job = await client.batch(blockingAgent, createItems(9), { concurrency: 2 });
    await expect.poll(() => modelCalls.activeCount).toBe(2);
    expect(await job.progress()).toMatchObject({ total: 9, running: 2, pending: 7 });
    expect(await Array.fromAsync(job.results({ follow: false }))).toEqual([]);
    await job.setConcurrency(4);
    await expect.poll(() => modelCalls.activeCount).toBe(4);
    modelCalls.release.resolve();
    expect((await job.ended()).progress.completed).toBe(9);
    expect(modelCalls.peakCount).toBe(4);
  });

  it("finishes the rest while more items wait for approval than there are slots", async ({ expect }) => {
    const job = await client.batch(payer, [...createItems(5, "large-wait"), ...createItems(3, "small-wait")], {
      concurrency: 2,
    });
    await expect
      .poll(() => job.describe())
      .toMatchObject({ status: "waiting", progress: { waiting: 5, completed: 3 } });
    await approveFirstItems(client, job, 5);
    expect((await job.ended()).progress).toMatchObject({ completed: 8, waiting: 0 });
    expect(payments.filter((entry) => entry.includes("-wait"))).toHaveLength(8);
  });

  it("isolates a failed item, and retries it without repeating its write", async ({ expect }) => {
    failingEntries.add("alone-1");
    const job = await client.batch(poster, createItems(4, "alone"), { concurrency: 2 });
    const failed = (await Array.fromAsync(job.results())).filter((result) => result.status !== "completed");
    expect(failed).toMatchObject([{ key: "alone-1", status: "failed", error: { code: "model_error" } }]);

    await job.retryFailed();
    expect(await countOutcomes(job)).toEqual({ completed: 3, failed: 1 });
    failingEntries.delete("alone-1");
    await Promise.all([job.retryFailed(), job.retryFailed()]);
    expect(await countOutcomes(job)).toEqual({ completed: 4 });
    expect(await job.progress()).toMatchObject({ completed: 4, failed: 0 });
    expect(getPostedEntries("alone")).toEqual(["alone-0", "alone-1", "alone-2", "alone-3"]);
    await expect
      .poll(async () => (await Array.fromAsync(client.jobs({ agent: "poster" }))).filter(({ id }) => id === job.id))
      .toMatchObject([{ status: "completed", progress: { completed: 4 } }]);
  });

  it("retries failures while other items still wait", async ({ expect }) => {
    failingInvoices.add("small-open-0");
    const job = await client.batch(payer, [...createItems(1, "large-open"), ...createItems(1, "small-open")]);
    await expect.poll(() => job.progress()).toMatchObject({ waiting: 1, failed: 1 });
    failingInvoices.delete("small-open-0");
    await job.retryFailed();
    const results = countOutcomes(job);
    await expect.poll(() => job.progress()).toMatchObject({ waiting: 1, completed: 1, failed: 0 });
    await approveFirstItems(client, job, 1);
    expect(await results).toEqual({ completed: 2 });
  });

  it("exceeds its budget by at most one model call per slot, and resumes with a larger budget", async ({ expect }) => {
    const job = await client.batch(spender, createItems(10), { concurrency: 3, budget: { usd: 7 } });
    const counts = await countOutcomes(job);
    const calls = spenderModel.requests.length;
    expect(calls).toBeGreaterThanOrEqual(7);
    expect(calls).toBeLessThan(7 + 3);
    const { usage, progress } = await job.describe();
    expect(usage.usd).toBe(calls);
    expect(counts.skipped).toBeGreaterThanOrEqual(4);
    expect(progress).toMatchObject(counts);
    const errors = (await Array.fromAsync(job.results())).flatMap((result) => result.error?.code ?? []);
    expect(new Set(errors)).toEqual(new Set(["budget_exceeded"]));

    await job.retryFailed({ budget: { usd: 100 } });
    expect(await countOutcomes(job)).toEqual({ completed: 10 });
    expect(spenderModel.requests).toHaveLength(20);
    expect((await job.describe()).usage.usd).toBe(20);
  });

  it("cancels the items that have started, and skips the rest until a retry", async ({ expect }) => {
    const items = [
      ...createItems(2, "large-cancel"),
      ...createItems(1, "stuck-cancel"),
      ...createItems(2, "small-cancel"),
    ];
    const job = await client.batch(payer, items, { concurrency: 1 });
    await expect.poll(() => job.progress()).toMatchObject({ waiting: 2, running: 1 });
    await job.cancel();
    expect(await countOutcomes(job)).toEqual({ cancelled: 3, skipped: 2 });
    expect((await job.describe()).status).toBe("cancelled");
    await job.cancel();

    await job.retryFailed();
    expect(await countOutcomes(job)).toEqual({ cancelled: 3, completed: 2 });
    expect(payments.filter((entry) => entry.includes("-cancel"))).toEqual(["small-cancel-0", "small-cancel-1"]);
  });

  it("returns the existing job for the same id and items, and rejects different items", async ({ expect }) => {
    const startJob = (items) => client.batch(poster, items, { id: "same-id" });
    const jobs = await Promise.all([startJob(createItems(2, "same")), startJob(createItems(2, "same"))]);
    await jobs[0].ended();
    expect(await countOutcomes(await startJob(createItems(2, "same")))).toEqual({ completed: 2 });
    expect(getPostedEntries("same")).toEqual(["same-0", "same-1"]);
    await expect(startJob(createItems(3, "same"))).rejects.toMatchObject({ code: "conflict" });
    await expect(client.batch(echo, createItems(1), { id: "same-id.0" })).rejects.toThrow("belongs to a run");
  });

  it("starts nothing if its source throws partway, and each item once when resubmitted", async ({ expect }) => {
    function* generateItems(shouldThrow: boolean) {
      yield* createItems(300, "crash");
      if (shouldThrow) throw new Error("The disk went away.");
    }
    await expect(client.batch(payer, generateItems(true), { id: "crash" })).rejects.toThrow("The disk went away.");
    await expect(client.job("crash").progress()).rejects.toMatchObject({ code: "not_found" });
    const job = await client.batch(payer, generateItems(false), { id: "crash", concurrency: 1, budget: { turns: 2 } });
    const results = await Array.fromAsync(job.results());
    expect(results.map(({ key }) => key).sort()).toEqual(
      createItems(300, "crash")
        .map(({ key }) => key)
        .sort(),
    );
    expect(await Array.fromAsync(job.items())).toEqual(createItems(300, "crash"));
    expect(payments.filter((entry) => entry.startsWith("crash"))).toEqual(["crash-0"]);
  });

  it("completes immediately when it has no items", async ({ expect }) => {
    const job = await client.batch(echo, []);
    expect(await Array.fromAsync(job.results())).toEqual([]);
    expect(await job.describe()).toMatchObject({ status: "completed", progress: { total: 0 } });
  });

  it("fails and skips every item if the worker does not have its agent", async ({ expect }) => {
    const job = await client.batch("nobody", createItems(2));
    expect(await countOutcomes(job)).toEqual({ skipped: 2 });
    expect(await job.describe()).toMatchObject({
      status: "failed",
      error: { message: expect.stringContaining('"nobody"') },
    });
  });

  it.each([
    [[...createItems(2), { key: "item-0", input: "x" }], {}, 'Items 1 and 3 have the same key, "item-0"'],
    [["bare"], {}, "Item 1 has no `input`"],
    [[{ key: null, input: "x" }], {}, "neither text nor a number"],
    [[{ input: " " }], {}, "The input of item 1 is empty"],
    [function* () {}, {}, "a generator that has been called"],
    [[], { concurrency: 0 }, "from 1 to 1000"],
    [[], { budget: { usd: 5 } }, "needs prices"],
    [[], { concurency: 5 }, "no option `concurency`"],
  ])("rejects invalid items or options before starting (%#)", async (items, options, message) => {
    await expect(client.batch(echo, items, options)).rejects.toThrow(message);
  });
});

describe.concurrent("a declared batch", () => {
  it("neither loses nor repeats an item when its source throws partway, and then calls onEnd", async ({ expect }) => {
    const job = await client.batch(flaky);
    expect(await countOutcomes(job)).toEqual({ completed: 5 });
    expect(sourceReadCount).toBe(2);
    expect(await Array.fromAsync(job.items())).toEqual([...createItems(3, "flaky-a"), ...createItems(2, "flaky-b")]);
    expect(getPostedEntries("flaky")).toEqual(["flaky-a-0", "flaky-a-1", "flaky-a-2", "flaky-b-0", "flaky-b-1"]);
    expect(await job.describe()).toMatchObject({ batch: "flaky", agent: "poster", concurrency: 3 });
    await expect
      .poll(() => onEndCalls)
      .toMatchObject([{ id: job.id, progress: { completed: 5 }, results: { length: 5 } }]);
  });

  it("fails on duplicate keys, and collects its items again on a retry", async ({ expect }) => {
    const job = await client.batch(duplicateKeyBatch, { concurrency: 1 });
    const { status, error } = await job.ended();
    expect([status, error.message]).toEqual(["failed", expect.stringContaining('the same key, "a"')]);
    areKeysUnique = true;
    await job.retryFailed();
    expect(await countOutcomes(job)).toEqual({ completed: 2 });
    expect(await job.describe()).toMatchObject({ status: "completed", concurrency: 1 });
  });
});
