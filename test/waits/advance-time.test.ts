import { createWorker, RetryableError, tool } from "perdure";
import { connect } from "perdure/client";
import { scriptedModel } from "perdure/testing";
import { afterAll, expect, it } from "vitest";
import { z } from "zod";
import { address, collectEvents, createTestEngine } from "../support/engine.js";
import {
  collectOutcomes,
  collectResults,
  createCall,
  createEventCall,
  createKey,
  createWaiter,
  listQueuedData,
  waitForRequest,
  waitUntilPassing,
} from "./support.js";

const busy = tool({
  name: "busy",
  description: "Fail once.",
  input: z.object({}),
  retry: { attempts: 2, delay: "1 hour" },
  run: (_args, { attempt }) => (attempt === 1 ? Promise.reject(new RetryableError("Busy.")) : "Done."),
});

let requestCount = 0;
const rateLimit = { message: "Slow down.", statusCode: 429, responseHeaders: { "retry-after": "1800" } };
const limitedModel = scriptedModel([() => (++requestCount === 1 ? { error: rateLimit } : { text: "Done." })]);

const waiter = createWaiter("waiter", { tools: [busy], budget: { time: "1 minute" } });
const engine = await createTestEngine({ agents: [waiter, createWaiter("limited", { model: limitedModel })] });
const { client } = engine;
afterAll(() => engine.stop());

const startRun = (...calls: object[]) => client.start(waiter, { turns: [calls] });
const getStatus = async (run) => (await run.describe()).status;

it("fires the waits that are due before it returns, and moves the others", async () => {
  const key = createKey();
  const [sleeping, waiting] = [
    await startRun(createCall("sleep", { duration: "2 days" })),
    await startRun(createEventCall(key)),
  ];
  await engine.advanceTime("3 days");
  expect([await getStatus(sleeping), await getStatus(waiting)]).toEqual(["completed", "waiting"]);
  expect(Math.round((Date.parse((await waiting.describe()).waits[0].until) - Date.now()) / 86_400_000)).toBe(4);
  await engine.advanceTime("4 days");
  expect(await getStatus(waiting)).toBe("completed");
  expect([await collectOutcomes(sleeping), await collectOutcomes(waiting)]).toEqual([
    [{ type: "elapsed" }],
    [{ type: "timeout" }],
  ]);
});

it("delivers an event that was sent before the advance", async () => {
  const key = createKey();
  const run = await startRun(createEventCall(key));
  await client.sendEvent(key, "in time");
  await engine.advanceTime("30 days");
  expect(await collectOutcomes(run)).toMatchObject([{ data: "in time" }]);
});

it("expires unconsumed events", async () => {
  const key = createKey();
  await client.sendEvent(key, "short", { ttl: "1 hour" });
  await client.sendEvent(key, "default");
  await engine.advanceTime("29 days");
  expect(await listQueuedData(client, key)).toEqual(["default"]);
  await engine.advanceTime("1 day");
  expect(await listQueuedData(client, key)).toEqual([]);
});

it("escalates and expires approval requests and questions", async () => {
  const [escalated, expired] = [
    await startRun(createCall("pay")),
    await startRun(createCall("pay"), createCall("ask_question", { question: "Why?" })),
  ];
  const { id } = await waitForRequest(escalated);
  await engine.advanceTime("1 day");
  await client.approvals.approve(id, { user: { id: "director-1", roles: ["director"] } });
  await engine.advanceTime("2 days");
  expect(await collectEvents(escalated, "approval.escalated")).toHaveLength(1);
  expect(await collectResults(escalated)).toMatchObject([{ content: "Paid." }]);
  expect(await collectResults(expired)).toMatchObject([{ status: "expired" }, { content: '{"type":"timeout"}' }]);
});

it("shortens the retry delays of tools and model calls", async () => {
  const [toolRun, modelRun] = [await startRun(createCall("busy")), await client.start("limited", "Go.")];
  await engine.advanceTime("20 minutes");
  expect(await getStatus(toolRun)).toBe("running");
  await engine.advanceTime("40 minutes");
  expect([await getStatus(toolRun), await getStatus(modelRun)]).toEqual(["completed", "completed"]);
});

it("tells the model about a sleep that is too long, or has no unit", async () => {
  const run = await startRun(createCall("sleep", { duration: "31 days" }), createCall("sleep", { duration: "60" }));
  expect((await collectResults(run)).map(({ content }) => content)).toEqual([
    "`duration` is 31 days, and the longest sleep is 30 days.",
    expect.stringContaining('`duration` is "60". Give a number with one unit'),
  ]);
});

it("has no effect on a run whose worker is not a test engine's", async ({ onTestFinished }) => {
  const connection = { address, taskQueue: createKey(), storage: false } as const;
  const worker = await createWorker({ ...connection, agents: [waiter], pollProxy: false });
  const other: any = await connect(connection);
  void worker.run();
  onTestFinished(() => worker.shutdown().then(() => other.close()));
  const run = await other.start(waiter, { turns: [[createCall("sleep", { duration: "1 hour" })]] });
  await waitUntilPassing(async () => expect(await getStatus(run)).toBe("waiting"));
  await other.store.temporal.workflow.getHandle(run.id).signal("advanceTime", 86_400_000);
  await engine.advanceTime("1 day");
  await run.steer("Wake up.");
  expect(await collectOutcomes(run)).toEqual([{ type: "interrupted" }]);
});
