import { FatalError, RetryableError, tool, toolResult, waitForEvent, waitForTime } from "perdure";
import { afterAll, describe, expect, it } from "vitest";
import { z } from "zod";
import { collectEvents, createTestEngine, waitForEvent as waitForRunEvent } from "../support/engine.js";
import {
  collectOutcomes,
  collectResults,
  createCall,
  createEventCall,
  createEventTool,
  createKey,
  createWaiter,
  getExecutions,
  listQueuedData,
  logExecution,
  manager,
  startWaiting,
  waitForRequest,
  waitUntilPassing,
} from "./support.js";

const transfer = tool({
  name: "transfer",
  description: "Send a transfer, and wait for the bank.",
  input: z.object({ keys: z.array(z.string()), failures: z.int().default(0) }),
  retry: { attempts: 3, delay: 0 },
  run: ({ keys }, ctx) =>
    logExecution(ctx, "transfer") && waitForEvent(keys, { timeout: "3 days", state: { id: "T-1" } }),
  resume({ failures }, outcome, ctx) {
    logExecution(ctx, `resume ${ctx.attempt}`);
    if (ctx.attempt <= failures) throw ctx.attempt === 1 ? new RetryableError("Busy.") : new Error("Broken.");
    return { id: outcome.state.id, data: outcome.type === "event" && outcome.data };
  },
});

const failOnce = createEventTool("fail_once", {
  effect: "read",
  resume(_args, _outcome, ctx) {
    if (logExecution(ctx, "fail") === 3) throw new FatalError("The ledger is closed.");
    return "{}";
  },
});

const awaited = createEventTool("awaited", {
  async run() {
    await waitForTime("1 day");
    return "Waited.";
  },
});

const nested = createEventTool("nested", {
  run: ({ keys }) => toolResult({ content: waitForEvent(keys, { timeout: "1h" }) }),
});

const waiter = createWaiter("waiter", { tools: [transfer, failOnce, nested, awaited] });
const redactor = createWaiter("redactor", { afterTool: (_call, { content }) => content.replace("secret", "***") });
const engine = await createTestEngine({ agents: [createWaiter("parent", { tools: [waiter] }), redactor] });
const { client } = engine;
afterAll(() => engine.stop());

describe.concurrent("waitForEvent", () => {
  it("suspends the call, shows what it waits for, and resumes it without running the body again", async () => {
    const key = createKey();
    const run = await startWaiting(client, [createEventCall(key)]);
    await waitUntilPassing(async () => expect((await run.describe()).status).toBe("waiting"));
    const [wait] = (await run.describe()).waits;
    expect(wait).toMatchObject({ runId: run.id, callId: "call-1-1", tool: "read_event", type: "event", keys: [key] });
    expect(Math.round((Date.parse(wait.until) - Date.now()) / 86_400_000)).toBe(7);
    await client.sendEvent(key, { cents: 1200 });
    expect(await collectOutcomes(run)).toEqual([
      { type: "event", key, data: { cents: 1200 }, sentAt: expect.any(String) },
    ]);
    const types = (await Array.fromAsync(run.events()))
      .map(({ type }: any) => type)
      .filter((type) => type.startsWith("tool."));
    expect(types).toEqual(["tool.started", "tool.suspended", "tool.resumed", "tool.completed"]);
    expect(getExecutions(run)).toEqual(["read_event"]);
    expect((await run.describe()).waits).toEqual([]);
    expect(await listQueuedData(client, key)).toEqual([]);
  });

  it("delivers events that were sent before the wait, oldest first, and counts a repeated id once", async () => {
    const key = createKey();
    for (const id of ["a", "b", "a", "c"]) await client.sendEvent(key, id, { id });
    const run = await client.start("waiter", { turns: [[createEventCall(key)], [createEventCall(key)]] });
    expect((await collectOutcomes(run)).map(({ data }) => data)).toEqual(["a", "b"]);
    await client.sendEvent(key, "a", { id: "a" });
    expect(await listQueuedData(client, key)).toEqual(["c"]);
  });

  it("gives parallel waits their own events, and each event to one wait", async () => {
    const [first, second, shared] = [createKey(), createKey(), createKey()];
    const run = await startWaiting(
      client,
      [first, second, shared, shared].map((key) => createEventCall(key)),
      { waitCount: 4 },
    );
    await Promise.all(
      [
        [second, 2],
        [shared, 3],
        [first, 1],
        [shared, 4],
      ].map(([key, data]: any) => client.sendEvent(key, data)),
    );
    const data = (await collectOutcomes(run)).map((outcome) => outcome.data);
    expect([data.slice(0, 2), data.slice(2).sort()]).toEqual([
      [1, 2],
      [3, 4],
    ]);
  });

  it("takes the oldest event among several keys, and leaves the others queued", async () => {
    const keys = [createKey(), createKey(), createKey()];
    await client.sendEvent(keys[2], "older");
    await client.sendEvent(keys[0], "newer");
    const run = await client.start("waiter", { turns: [[createEventCall(keys)]] });
    expect(await collectOutcomes(run)).toMatchObject([{ key: keys[2], data: "older" }]);
    expect(await listQueuedData(client, keys[0])).toEqual(["newer"]);
    const next = await client.start("waiter", { turns: [[createEventCall(keys)]] });
    expect(await collectOutcomes(next)).toMatchObject([{ key: keys[0], data: "newer" }]);
  });

  it("times out, and leaves a later event queued", async () => {
    const key = createKey();
    const run = await client.start("waiter", { turns: [[createEventCall(key, { timeout: 1 })]] });
    expect(await collectResults(run)).toMatchObject([{ status: "ok", content: '{"type":"timeout"}' }]);
    await client.sendEvent(key, "late");
    expect(await listQueuedData(client, key)).toEqual(["late"]);
  });

  it("puts a write in doubt if its wait times out or is cancelled", async () => {
    const timedOut = await client.start("waiter", {
      turns: [[createEventCall(createKey(), { name: "write_event", timeout: 1 })]],
    });
    const cancelled = await startWaiting(client, [createEventCall(createKey(), { name: "transfer" })]);
    await cancelled.cancel();
    expect(await collectResults(timedOut)).toMatchObject([{ status: "timeout", doubtful: true }]);
    expect(await collectResults(cancelled)).toMatchObject([{ status: "unknown", doubtful: true }]);
    for (const run of [timedOut, cancelled]) expect((await run.describe()).inDoubtCalls).toHaveLength(1);
  });

  it.each([
    ["cancelled", (run) => run.cancel()],
    ["terminated", (run) => client.store.temporal.workflow.getHandle(run.id).terminate()],
  ])("does not give an event to a run that was %s", async (_title, endRun) => {
    const key = createKey();
    const ended = await startWaiting(client, [createEventCall(key)]);
    const next = await startWaiting(client, [createEventCall(key)]);
    await endRun(ended);
    await client.sendEvent(key, "kept");
    expect(await collectOutcomes(next)).toMatchObject([{ data: "kept" }]);
  });

  it("consumes nothing while the run is paused", async () => {
    const key = createKey();
    const run = await startWaiting(client, [createEventCall(key)]);
    await run.pause();
    await client.sendEvent(key, "kept");
    await waitForRunEvent(run, "run.paused");
    await run.cancel();
    expect(await collectResults(run)).toMatchObject([{ status: "cancelled" }]);
    expect(await listQueuedData(client, key)).toEqual(["kept"]);
  });

  it("gives a paused run's event to another wait, and waits again once it is resumed", async () => {
    const key = createKey();
    const paused = await startWaiting(client, [createEventCall(key)]);
    const next = await startWaiting(client, [createEventCall(key)]);
    await paused.pause();
    await client.sendEvent(key, "first");
    expect(await collectOutcomes(next)).toMatchObject([{ data: "first" }]);
    await client.sendEvent(key, "second");
    await paused.resume();
    expect(await collectOutcomes(paused)).toMatchObject([{ data: "second" }]);
  });

  it("interrupts a poll once for each steering message", async () => {
    const run = await startWaiting(client, [createCall("poll", { count: 5, interval: "1 day" })]);
    const readTypes = async () =>
      (await Array.fromAsync(run.events({ follow: false }))).flatMap(({ type }: any) =>
        /suspended|resumed/.test(type) ? type : [],
      );
    for (const count of [3, 5]) {
      await run.steer("Check now.");
      await waitUntilPassing(async () => expect(await readTypes()).toHaveLength(count));
    }
    await run.cancel();
    expect(await collectEvents(run, "tool.resumed")).toHaveLength(2);
  });

  it("lists an event as soon as it is sent, and refuses more than a queue's limit", async () => {
    const key = createKey();
    for (let count = 1; count <= 8; count++) {
      await client.sendEvent(key, "x".repeat(200_000));
      expect(await client.listQueuedEvents(key)).toHaveLength(count);
    }
    await waitUntilPassing(() => expect(client.sendEvent(key)).rejects.toThrow("has reached its limit"));
  });

  it("interrupts the waits of reads with a steering message, and not those of writes", async () => {
    const key = createKey();
    const calls = [
      createEventCall(createKey()),
      createCall("sleep", { duration: "1 day" }),
      createCall("ask_question", { question: "Why?" }),
      createEventCall(key, { name: "write_event" }),
    ];
    const run = await startWaiting(client, calls, { waitCount: 4 });
    await run.steer("Stop waiting.");
    await waitUntilPassing(async () =>
      expect((await run.describe()).waits.map(({ tool }) => tool)).toEqual(["write_event"]),
    );
    await client.sendEvent(key);
    expect((await collectOutcomes(run)).map(({ type }) => type)).toEqual([
      "interrupted",
      "interrupted",
      "interrupted",
      "event",
    ]);
  });

  it("passes the final result through afterTool, and stores the event as it was sent", async () => {
    const key = createKey();
    await client.sendEvent(key, "secret");
    const run = await client.start(redactor, { turns: [[createEventCall(key)]] });
    expect(await collectOutcomes(run)).toMatchObject([{ data: "***" }]);
    expect(await collectEvents(run, "tool.resumed")).toMatchObject([{ outcome: { data: "secret" } }]);
  });

  it("waits in a sub-agent, which is not restarted", async () => {
    const key = createKey();
    const task = JSON.stringify({ turns: [[createEventCall(key)]] });
    const run = await startWaiting(client, [createCall("waiter", { task })], { name: "parent" });
    const [{ runId }] = (await run.describe()).waits;
    await waitUntilPassing(async () => expect((await run.describe()).status).toBe("waiting"));
    await client.sendEvent(key, "for the sub-agent");
    expect((await run.result()).output).toContain("for the sub-agent");
    expect(getExecutions({ id: runId })).toEqual(["read_event"]);
  });

  it("frees a waiting item's batch slot", async () => {
    const keys = [createKey(), createKey()];
    const job = await client.batch(
      "waiter",
      keys.map((key) => ({ input: { turns: [[createEventCall(key)]] } })),
      { concurrency: 1 },
    );
    await waitUntilPassing(async () => expect((await job.describe()).progress.waiting).toBe(2));
    for (const key of keys.toReversed()) await client.sendEvent(key);
    expect((await job.ended()).progress.completed).toBe(2);
  });

  it("refuses bad keys, options and data at once", async () => {
    const key = createKey();
    await expect(client.sendEvent(" ", 1)).rejects.toThrow("An event's key must be");
    await expect(client.sendEvent(key, 1, { ID: "a" })).rejects.toThrow("has no option `ID`");
    await expect(client.sendEvent(key, "x".repeat(300_000))).rejects.toThrow("the limit is 256 KB");
    expect(() => waitForEvent([], { timeout: "1h" })).toThrow("1 to 20 keys");
    expect(() => waitForEvent(key, {} as any)).toThrow("The `timeout` of waitForEvent()");
    expect(() => waitForEvent(key, { timeout: "2027-01-31T09:00" })).toThrow("UTC offset");
    expect(await listQueuedData(client, key)).toEqual([]);
  });

  it.each(["nested", "awaited"])("fails a call whose wait is %s, instead of continuing", async (name) => {
    const run = await client.start("waiter", { turns: [[createEventCall(createKey(), { name })]] });
    expect(await collectResults(run)).toMatchObject([
      { status: "error", error: { message: expect.stringContaining("did not return it") } },
    ]);
  });

  it("takes durations and times in every documented form", () => {
    const getDeadline = (time) => waitForTime(time)[Symbol.for("perdure.waitRequest")].deadline;
    for (const time of ["36 hours", "P1DT12H", Temporal.Duration.from({ hours: 36 }), 129_600_000])
      expect(getDeadline(time)).toEqual({ after: 129_600_000 });
    for (const time of [
      "2030-01-31T09:00+01:00",
      new Date("2030-01-31T08:00Z"),
      Temporal.ZonedDateTime.from("2030-01-31T09:00[Europe/Paris]"),
    ])
      expect(getDeadline(time)).toEqual({ at: Date.UTC(2030, 0, 31, 8) });
    for (const time of [Date.now(), new Date(Number.NaN), "tomorrow", "-1h", null])
      expect(() => getDeadline(time)).toThrow("Give a number with one unit");
  });
});

describe.concurrent("resume", () => {
  it("gets the state, and is retried without running the write again", async () => {
    const key = createKey();
    await client.sendEvent(key, "settled");
    const run = await client.start("waiter", { turns: [[createEventCall(key, { name: "transfer", failures: 2 })]] });
    expect(await collectOutcomes(run)).toEqual([{ id: "T-1", data: "settled" }]);
    expect(getExecutions(run)).toEqual(["transfer", "resume 1", "resume 2", "resume 3"]);
  });

  it("leaves a write in doubt once its attempts are spent", async () => {
    const key = createKey();
    await client.sendEvent(key, "settled");
    const run = await client.start("waiter", { turns: [[createEventCall(key, { name: "transfer", failures: 3 })]] });
    expect(await collectResults(run)).toMatchObject([{ status: "error", doubtful: true }]);
    expect(getExecutions(run).filter((entry) => entry === "transfer")).toHaveLength(1);
  });

  it("continues after run.retry() with the same event, beside a write whose wait the failure stopped", async () => {
    const [first, second] = [createKey(), createKey()];
    const calls = [createEventCall(first, { name: "fail_once" }), createEventCall(second, { name: "write_event" })];
    const run = await startWaiting(client, calls, { waitCount: 2 });
    await client.sendEvent(first);
    await expect(run.result()).rejects.toThrow("The ledger is closed.");
    await client.sendEvent(second, "while failed");
    await run.retry();
    const { output, inDoubtCalls } = await run.result();
    expect(output).toContain("while failed");
    expect(inDoubtCalls).toEqual([]);
    expect(getExecutions(run).sort()).toEqual(["fail", "fail", "fail_once", "write_event"]);
  });
});

describe.concurrent("waitForAnswer", () => {
  it("puts the question in the inbox, and tells the model who answered", async () => {
    const run = await startWaiting(client, [
      createCall("ask_question", { question: "Waive it?", options: ["yes", "no"] }),
    ]);
    const { id, question } = await waitForRequest(run);
    expect(question).toEqual({ text: "Waive it?", options: ["yes", "no"] });
    await expect(client.approvals.approve(id, { user: { id: "clerk-1" }, answer: "no" })).rejects.toThrow("roles");
    await client.approvals.approve(id, { user: manager, answer: "no", note: "Second time." });
    expect(await collectOutcomes(run)).toEqual([{ type: "answer", answer: "no", user: manager, note: "Second time." }]);
  });

  it("reports a denial as declined", async () => {
    const run = await startWaiting(client, [createCall("write_question")]);
    await client.approvals.deny((await waitForRequest(run)).id, { user: manager });
    expect(await collectOutcomes(run)).toEqual([{ type: "declined", user: manager }]);
  });
});
