import { randomUUID } from "node:crypto";
import { connect } from "perdure/client";
import { afterAll, describe, expect, it, vi } from "vitest";
import { address, createTestEngine, waitForEvent } from "../support/engine.js";
import { temporalClient } from "../support/temporal-client.js";
import { completeRun, createChaser, deleteWorkflow, failingInputs } from "./run-key-support.js";

const chaser = createChaser("chaser");
const { client, stop } = await createTestEngine({ agents: [chaser] });
afterAll(stop);

const getStore = (target) => target.store;

async function startFailedRun(key: string) {
  failingInputs.add(key);
  const run = await client.start(chaser, key, { key });
  await expect(run.result()).rejects.toMatchObject({ code: "model_error" });
  return run;
}

/** A client whose server calls of `method` fail from the `callNumber`th on, as if its process had crashed there. */
async function connectCrashing(method: string, callNumber: number) {
  const crashing = await connect({ address, taskQueue: getStore(client).taskQueue });
  const { service } = getStore(crashing);
  const original = service[method].bind(service);
  let callCount = 0;
  service[method] = (request) => (++callCount >= callNumber ? Promise.reject(new Error("Crash.")) : original(request));
  return crashing;
}

describe("with no worker", () => {
  it("gives concurrent callers on separate connections one run, and a new one after each termination", async (context) => {
    const taskQueue = randomUUID();
    const clients = await Promise.all(Array.from({ length: 4 }, () => connect({ address, taskQueue })));
    context.onTestFinished(async () => void (await Promise.all(clients.map((each) => each.close()))));
    const ids = new Set<string>();
    for (let round = 1; round <= 4; round++) {
      const runs = await Promise.all(
        Array.from({ length: 24 }, (_, index) =>
          clients[index % 4].start("chaser", `Input ${index}`, { key: "INV-7" }),
        ),
      );
      for (const { id } of runs) ids.add(id);
      expect(ids.size).toBe(round);
      expect(await runs[0].describe()).toMatchObject({ key: "INV-7", status: "running" });
      await temporalClient.workflow.getHandle(runs[0].id).terminate();
    }
    const query = `TaskQueue = '${taskQueue}'`;
    await expect.poll(async () => (await temporalClient.workflow.count(query)).count, { timeout: 20_000 }).toBe(8);
    expect(JSON.stringify(await Array.fromAsync(temporalClient.workflow.list({ query })))).not.toContain("INV-7");
  });

  it("separates keys by agent and task queue", async () => {
    const other = await connect({ address, taskQueue: randomUUID() });
    const options = { key: "shared" };
    const runs = [await client.start(chaser, "A", options), await other.start("chaser", "A", options)];
    runs.push(await other.start("auditor", "A", options));
    await other.close();
    expect(new Set(runs.map(({ id }) => id)).size).toBe(3);
  });
});

it("gives the open run whatever the input, and a new run once it has completed", async () => {
  const first = await client.start(chaser, "First", { key: "INV-1" });
  expect((await client.start(chaser, "Second", { key: "INV-1" })).id).toBe(first.id);
  expect(await waitForEvent(first, "run.started")).toMatchObject({ key: "INV-1", input: "First" });
  await completeRun(client, first.id);
  expect((await client.start(chaser, "First", { key: "INV-1" })).id).not.toBe(first.id);
});

it("keeps the key through continue-as-new", async (context) => {
  const engine = await createTestEngine({ agents: [chaser], rolloverEvents: 1 });
  context.onTestFinished(engine.stop);
  const run = await engine.client.start(chaser, "twice", { key: "INV-2" });
  const first = await waitForEvent(run, "approval.requested");
  await engine.client.approvals.approve(first.approval.id, { user: { id: "manager-1" } });
  const second = await waitForEvent(run, "approval.requested", ({ cursor }) => cursor !== first.cursor);
  expect(second.cursor.split(".")[0]).not.toBe(first.cursor.split(".")[0]);
  expect((await engine.client.start(chaser, "Second", { key: "INV-2" })).id).toBe(run.id);
  expect((await run.describe()).key).toBe("INV-2");
});

it("does not restart a deleted run", async () => {
  const first = await client.start(chaser, "quick", { key: "INV-3" });
  await first.result();
  await deleteWorkflow(first.id);
  await vi.waitFor(() => expect(first.describe()).rejects.toMatchObject({ code: "not_found" }), { timeout: 90_000 });
  expect((await client.start(chaser, "Second", { key: "INV-3" })).id).not.toBe(first.id);
}, 120_000);

it("rejects an empty key", async () => {
  await expect(client.start(chaser, "A", { key: " " })).rejects.toMatchObject({ code: "invalid" });
});

it("combines a key with an id", async () => {
  const [id, unusedId] = [randomUUID(), randomUUID()];
  const start = async (input: string, options: object) => (await client.start(chaser, input, options)).id;
  expect(await start("First", { id, key: "INV-4" })).toBe(id);
  expect(await start("Second", { id, key: "INV-4" })).toBe(id);
  expect(await start("Second", { id: unusedId, key: "INV-4" })).toBe(id);
  await expect(start("First", { id, key: "other" })).rejects.toMatchObject({ code: "conflict" });
  await completeRun(client, id);
  expect(await start("Second", { id: unusedId, key: "INV-4" })).toBe(unusedId);
  expect(await start("First", { id, key: "INV-4" })).toBe(id);
  await expect(start("Second", { id, key: "INV-4" })).rejects.toMatchObject({ code: "conflict" });
});

it("points a repeated id to the existing run and to `key`", async () => {
  const { id } = await client.start(chaser, "quick");
  const { message } = await client.start(chaser, "Other", { id }).catch((error) => error);
  expect(message).toContain(`client.run("${id}")`);
  expect(message).toContain("`key`");
  expect(message).not.toMatch(/another id/);
});

it("completes the start of a caller that crashed after locking the key", async () => {
  const crashing = await connectCrashing("startWorkflowExecution", 2);
  await expect(crashing.start(chaser, "First", { key: "INV-5" })).rejects.toThrow();
  await crashing.close();
  const run = await client.start(chaser, "Second", { key: "INV-5" });
  expect(await waitForEvent(run, "run.started")).toMatchObject({ input: "First" });
});

describe("run.retry()", () => {
  it("is refused while a newer run is open, and holds the key afterwards", async () => {
    const failed = await startFailedRun("INV-10");
    const newer = await client.start(chaser, "Newer", { key: "INV-10" });
    await expect(failed.retry()).rejects.toMatchObject({
      code: "conflict",
      message: expect.stringContaining(newer.id),
    });
    await completeRun(client, newer.id);
    await failed.retry();
    expect((await client.start(chaser, "Third", { key: "INV-10" })).id).toBe(failed.id);
  });

  it("leaves one open run when it races a start", async () => {
    for (let round = 0; round < 8; round++) {
      const key = `race-${round}`;
      const failed = await startFailedRun(key);
      const [retry, start] = await Promise.allSettled([failed.retry(), client.start(chaser, "Newer", { key })]);
      const isRetried = retry.status === "fulfilled";
      expect(start.status === "fulfilled" && start.value.id === failed.id).toBe(isRetried);
      expect((await failed.describe()).status !== "failed").toBe(isRetried);
    }
  });

  it("is completed by the next start if its caller crashed after locking the key", async () => {
    const failed = await startFailedRun("INV-11");
    // The first call finds the previous lock, and the second replaces it.
    const crashing = await connectCrashing("startWorkflowExecution", 3);
    await expect(crashing.run(failed.id).retry()).rejects.toThrow();
    await crashing.close();
    expect((await client.start(chaser, "Newer", { key: "INV-11" })).id).toBe(failed.id);
    expect((await failed.describe()).endedAt).toBeUndefined();
  });
});

it("keeps a lock open while its run is open, and closes it afterwards", async (context) => {
  const engine = await createTestEngine({ agents: [chaser] });
  context.onTestFinished(engine.stop);
  const { taskQueue } = getStore(engine.client);
  await (await engine.client.start(chaser, "quick", { key: "ended" })).result();
  const open = await engine.client.start(chaser, "First", { key: "open" });
  const query = `TaskQueue = '${taskQueue}' AND WorkflowType = 'perdureRunKeyLock'`;
  const listLocks = () => Array.fromAsync(temporalClient.workflow.list({ query }));
  await expect.poll(listLocks, { timeout: 20_000 }).toHaveLength(2);
  const lastEvents: string[] = [];
  for (const { workflowId } of await listLocks()) {
    // A signal-with-start ends the start delay.
    const options = { workflowId, taskQueue, signal: "wake" };
    const handle = await temporalClient.workflow.signalWithStart("perdureRunKeyLock", options);
    const getLastEvent = async () => {
      const event = (await handle.fetchHistory()).events?.at(-1);
      if (event?.workflowExecutionCompletedEventAttributes) return "completed";
      return event?.timerStartedEventAttributes && "sleeping";
    };
    lastEvents.push(await vi.waitUntil(getLastEvent, { timeout: 20_000 }));
  }
  expect(lastEvents.sort()).toEqual(["completed", "sleeping"]);
  expect((await engine.client.start(chaser, "Second", { key: "open" })).id).toBe(open.id);
});
