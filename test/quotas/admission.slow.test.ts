// Times here are lower bounds, which a slow machine cannot break.
import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { agent, tool, waitForTime } from "perdure";
import { scriptedModel } from "perdure/testing";
import { describe, it } from "vitest";
import { z } from "zod";
import { collectEvents, createTestEngine, waitForEvent } from "../support/engine.js";
import { temporalClient } from "../support/temporal-client.js";
import { createWorkerPool } from "../support/worker-pool.js";
import { waitUntilPassing } from "../waits/support.js";

/** Starts one worker for each of `workerOptions`, on one task queue, and returns a client. */
async function startWorkers({ onTestFinished }, ...workerOptions: object[]) {
  const taskQueue = `quotas-${randomUUID()}`;
  const engines = await Promise.all(workerOptions.map((options) => createTestEngine({ taskQueue, ...options })));
  onTestFinished(() => Promise.all(engines.map((engine) => engine.stop())));
  return engines[0]!.client;
}

const createItems = (count: number) => Array.from({ length: count }, (_, index) => ({ input: `row ${index}` }));
const createTool = (name: string, options: object) =>
  tool({ name, description: "Work.", input: z.object({ index: z.number() }), run: () => "ok", ...options });
const createCaller = (name: string, callCount: number) =>
  scriptedModel([
    { calls: Array.from({ length: callCount }, (_, index) => ({ name, args: { index } })) },
    { text: "Done." },
  ]);
const getSpanMs = (times: number[]) => Math.max(...times) - Math.min(...times);

async function getPendingActivity(runId: string) {
  return (await temporalClient.workflow.getHandle(runId).describe()).raw.pendingActivities?.[0];
}

describe.concurrent("rateLimit", () => {
  for (const rateLimit of [{ requestsPerMinute: 120 }, { tokensPerMinute: 120 * 5000 }]) {
    it(`spaces a model's requests across two workers, with ${Object.keys(rateLimit)}`, async (context) => {
      const requests: { worker: number; at: number }[] = [];
      const createOptions = (worker: number) => {
        const reply = () =>
          requests.push({ worker, at: Date.now() }) && { text: "ok", usage: { inputTokens: 4000, outputTokens: 1000 } };
        return { agents: [agent({ name: "rows", model: { model: scriptedModel([reply as any]), rateLimit } })] };
      };
      const client = await startWorkers(context, createOptions(0), createOptions(1));
      const job = await client.batch("rows", createItems(30), { concurrency: 30 });
      const results = await Array.fromAsync(job.results());
      context.expect(results.map(({ status }) => status)).toEqual(Array(30).fill("completed"));
      context.expect([requests.length, new Set(requests.map(({ worker }) => worker)).size]).toEqual([30, 2]);
      // Each worker alone would take half of this. The first calls' tokens are unknown, and the last ones' are paid later.
      context.expect(getSpanMs(requests.map(({ at }) => at))).toBeGreaterThan(9000);
    });
  }

  it("bounds the calls in flight of tools that share a name, across two workers", async (context) => {
    const counts = { inFlight: 0, peak: 0, total: 0 };
    async function run() {
      counts.total++;
      counts.peak = Math.max(counts.peak, ++counts.inFlight);
      await sleep(300);
      counts.inFlight--;
    }
    const agents = ["read", "write"].map((effect) => {
      const tools = [createTool(effect, { effect, run, rateLimit: { name: "erp", concurrency: 2 } })];
      return agent({ name: `${effect}_agent`, model: createCaller(effect, 3), tools });
    });
    const client = await startWorkers(context, { agents }, { agents });
    const runs = await Promise.all(
      [...agents, ...agents, ...agents, ...agents].map((each) => client.start(each, "Go.")),
    );
    await Promise.all(runs.map((each) => each.result()));
    context.expect(counts).toEqual({ inFlight: 0, peak: 2, total: 24 });
  });

  it("starts each deferred write once, outside its timeout and its attempts", async (context) => {
    const times: number[] = [];
    const options = { timeout: "1s", retry: { attempts: 1 }, rateLimit: { requestsPerMinute: 20 } };
    const tools = [createTool("pay", { ...options, run: () => times.push(Date.now()) })];
    const client = await startWorkers(context, {
      agents: [agent({ name: "payer", model: createCaller("pay", 4), tools })],
    });
    const run = await client.start("payer", "Go.");
    context.expect(await collectEvents(run, "tool.completed")).toMatchObject(Array(4).fill({ status: "ok" }));
    context.expect([times.length, (await collectEvents(run, "tool.started")).length]).toEqual([4, 4]);
    context.expect(getSpanMs(times)).toBeGreaterThan(7000);
  });

  it("defers a `resume` with a timer, not in a loop", async (context) => {
    const options = { rateLimit: { requestsPerMinute: 6 }, run: () => waitForTime(100), resume: () => "ok" };
    const agents = [agent({ name: "payer", model: createCaller("pay", 1), tools: [createTool("pay", options)] })];
    const run = await (await startWorkers(context, { agents })).start("payer", "Go.");
    context.expect(await collectEvents(run, "tool.completed")).toMatchObject([{ status: "ok", content: "ok" }]);
    context.expect((await temporalClient.workflow.getHandle(run.id).describe()).historyLength).toBeLessThan(150);
  });

  it("holds no slot while calls wait, and lets them be cancelled", async (context) => {
    const release = Promise.withResolvers<{ text: string }>();
    context.onTestFinished(() => release.resolve({ text: "ok" }));
    const [limited, rateLimit] = [scriptedModel([() => release.promise]), { name: "shared", concurrency: 1 }];
    const agents = [
      agent({ name: "limited", model: { model: limited, rateLimit } }),
      agent({ name: "payer", model: createCaller("pay", 4), tools: [createTool("pay", { rateLimit })] }),
      agent({ name: "chat", model: scriptedModel([{ text: "Hello." }]) }),
    ];
    const client = await startWorkers(context, { agents, concurrency: 3 });
    await client.start("limited", "Go.");
    await waitUntilPassing(() => context.expect(limited.requests.length).toBe(1));
    const runs = await Promise.all(["payer", ...Array(4).fill("limited")].map((name) => client.start(name, "Go.")));
    for (const { id } of runs.slice(1))
      await waitUntilPassing(async () => context.expect((await getPendingActivity(id))?.attempt).toBeGreaterThan(1));
    await waitForEvent(runs[0]!, "tool.started");
    context.expect((await (await client.start("chat", "Hi.")).result()).output).toBe("Hello.");
    await Promise.all(runs.map((run) => run.cancel()));
    for (const run of runs) await context.expect(run.result()).rejects.toMatchObject({ code: "cancelled" });
    context
      .expect(await collectEvents(runs[0]!, "tool.completed"))
      .toMatchObject(Array(4).fill({ status: "cancelled" }));
    context.expect(limited.requests.length).toBe(1);
  });

  it("passes a killed worker's slot on, and leaves a write that only waited out of doubt", async (context) => {
    const pool = await createWorkerPool(new URL("./app.js", import.meta.url));
    context.onTestFinished(() => pool.stop());
    const worker = await pool.spawnWorker();
    const body = pool.createBreakpoint("pay");
    const running = await pool.client.start("payer", "Go.");
    await body.reached;
    const waiting = await pool.client.start("payer", "Go.");
    await waitUntilPassing(() => context.expect(pool.getHitCount("beforeTool")).toBeGreaterThan(3));
    await worker.kill();
    await pool.spawnWorker();
    context.expect(await collectEvents(running, "tool.completed")).toMatchObject([{ status: "unknown" }]);
    context.expect(await collectEvents(waiting, "tool.completed")).toMatchObject([{ status: "ok" }]);
    context.expect(pool.getHitCount("pay")).toBe(2);
  });
});

describe.concurrent("priority", () => {
  it("puts a run ahead of the batch items that wait for the same quota", async (context) => {
    const model = scriptedModel([{ text: "ok" }]);
    const agents = [agent({ name: "rows", model: { model, rateLimit: { requestsPerMinute: 30 } } })];
    const client = await startWorkers(context, { agents });
    const job = await client.batch("rows", createItems(30), { concurrency: 30 });
    await waitUntilPassing(() => context.expect(model.requests.length).toBeGreaterThan(1));
    await (await client.start("rows", "Go.")).result();
    context.expect(model.requests.length).toBeLessThan(27);
    await job.cancel();
  });

  it("keeps a slot from a batch that would fill the worker", async (context) => {
    const release = Promise.withResolvers<{ text: string }>();
    const slow = scriptedModel([() => release.promise]);
    const agents = [
      agent({ name: "rows", model: slow }),
      agent({ name: "chat", model: scriptedModel([{ text: "Hello." }]) }),
    ];
    const client = await startWorkers(context, { agents, concurrency: 5 });
    await (await client.start("chat", "Hi.")).result();
    const job = await client.batch("rows", createItems(12), { concurrency: 12 });
    await waitUntilPassing(() => context.expect(slow.requests.length).toBe(4));
    context.expect((await (await client.start("chat", "Hi.")).result()).output).toBe("Hello.");
    context.expect(slow.requests.length).toBe(4);
    release.resolve({ text: "ok" });
    context.expect(await Array.fromAsync(job.results())).toMatchObject(Array(12).fill({ status: "completed" }));
  });

  it("reaches Temporal for items, sub-agents, sessions and retries", async (context) => {
    let isBroken = true;
    const helper = agent({ name: "helper", model: scriptedModel([{ text: "ok" }]) });
    const lastStep = () => (isBroken ? { error: "Refused." } : { text: "ok" });
    const model = scriptedModel([{ calls: [{ name: "helper", args: { task: "Go." } }] }, lastStep]);
    const client = await startWorkers(context, { agents: [agent({ name: "lead", model, tools: [helper] })] });
    const run = await client.start("lead", "Go.", { priority: "high" });
    const [{ subRunId }] = await collectEvents(run, "tool.started");
    isBroken = false;
    await run.retry();
    const session = client.session("helper", randomUUID(), { priority: "low" });
    await session.send("Go.");
    const jobs = [{}, { priority: "normal" } as const].map((options) =>
      client.batch("helper", createItems(1), options),
    );
    const items = await Promise.all(jobs.map(async (job) => (await Array.fromAsync((await job).results()))[0]!.runId));
    const getKey = async (id) => (await temporalClient.workflow.getHandle(id).describe()).priority?.priorityKey;
    context.expect(await Promise.all([run.id, subRunId, session.runId, ...items].map(getKey))).toEqual([1, 1, 5, 5, 3]);
  });
});
