// Seeded random orders of send, wait, timeout, cancel, terminate and restart, on a real server with killed workers.
import { Worker } from "@temporalio/worker";
import * as fc from "fast-check";
import { expect, it, onTestFinished } from "vitest";
import { subscribeToEvents } from "../../dist/activities/event-queue.js";
import { collectEvents } from "../support/engine.js";
import { createWorkerPool } from "../support/worker-pool.js";
import { createKey, listQueuedData, waitUntilPassing } from "./support.js";

const SEED = Number(process.env.PERDURE_TEST_SEED ?? 1);
const CASE_COUNT = 12;
const STEP_COUNT = 24;
/** A short wait ends within a few steps, so that sends fall on both sides of its deadline. */
const TIMEOUTS_MS = [1, 1000, 3000, 3_600_000];

const keyIndexes = fc.constantFrom([0], [0], [1], [0, 1]);
const step = fc.oneof(
  { weight: 5, arbitrary: fc.record({ type: fc.constant("send"), key: fc.nat(1), id: fc.nat(7) }) },
  {
    weight: 5,
    arbitrary: fc.record({ type: fc.constant("wait"), keys: keyIndexes, timeout: fc.constantFrom(...TIMEOUTS_MS) }),
  },
  { weight: 2, arbitrary: fc.record({ type: fc.constantFrom("cancel", "cancel", "terminate"), run: fc.nat() }) },
);
const cases = await fc.sample(fc.array(step, { minLength: STEP_COUNT, maxLength: STEP_COUNT }), {
  seed: SEED,
  numRuns: CASE_COUNT,
});
/** All cases share a worker. What happens to it before each step: it is killed, started again, or given time to catch up. */
const workerActions = await fc.sample(fc.constantFrom("kill", "start", "start", "settle", "settle", "none", "none"), {
  seed: SEED,
  numRuns: STEP_COUNT,
});

function createCase(client) {
  const keys = [createKey(), createKey()];
  const runs: { run: any; keys: string[]; isTerminated?: boolean }[] = [];
  const sent = new Set<string>();
  async function applyStep(action) {
    const target = runs[action.run % runs.length];
    if (action.type === "send") {
      const data = `${action.key}.${action.id}`;
      await client.sendEvent(keys[action.key], data, { id: data });
      sent.add(data);
    } else if (action.type === "wait") {
      const input = { keys: action.keys.map((index) => keys[index]), timeout: action.timeout };
      runs.push({ run: await client.start("waiter", input), keys: input.keys });
    } else if (action.type === "cancel") await target?.run.cancel();
    else if (target) {
      target.isTerminated = true;
      await client.store.temporal.workflow
        .getHandle(target.run.id)
        .terminate()
        .catch(() => {});
    }
  }
  return { keys, runs, sent, applyStep };
}

it(`delivers each event exactly once or keeps it queued, in ${CASE_COUNT} random orders`, {
  timeout: 400_000,
}, async () => {
  const pool = await createWorkerPool(new URL("./app.js", import.meta.url));
  onTestFinished(() => pool.stop());
  const client: any = pool.client;
  const states = cases.map(() => createCase(client));
  let worker: any = await pool.spawnWorker();
  const isSettled = async ({ run }) => {
    const { status, waits } = await run.describe();
    return status !== "running" && (status !== "waiting" || waits.length > 0);
  };
  for (const [index, workerAction] of workerActions.entries()) {
    if (workerAction === "kill") worker = void (await worker?.kill());
    else if (workerAction !== "none") worker ??= await pool.spawnWorker();
    const lastRuns = states.flatMap(({ runs }) => runs.slice(-1));
    if (workerAction === "settle")
      await waitUntilPassing(async () => expect(await Promise.all(lastRuns.map(isSettled))).not.toContain(false));
    await Promise.all(states.map(({ applyStep }, caseIndex) => applyStep(cases[caseIndex][index])));
  }
  worker ??= await pool.spawnWorker();

  const outcomeTypes = new Set<string>();
  for (const { keys, runs, sent } of states) {
    // No wait is left open beside a queued event for it, or past a short deadline.
    await waitUntilPassing(async () => {
      for (const entry of runs) {
        expect(await isSettled(entry)).toBe(true);
        for (const wait of (await entry.run.describe()).waits) {
          expect(Date.parse(wait.until)).toBeGreaterThan(Date.now() + 60_000);
          for (const key of wait.keys) expect(await listQueuedData(client, key)).toEqual([]);
        }
      }
    });
    await Promise.all(runs.map(({ run }) => run.cancel()));
    const delivered: string[] = [];
    // A run that is terminated just as it consumes an event has not used it, and the queue may keep it.
    const unused: string[] = [];
    const timeouts: { keys: string[]; until: string }[] = [];
    for (const { run, keys: runKeys, isTerminated } of runs) {
      const [[suspended], resumed, [completed]] = await Promise.all(
        ["tool.suspended", "tool.resumed", "tool.completed"].map((type: any): any => collectEvents(run, type)),
      );
      expect(resumed.length).toBeLessThan(2);
      const { outcome } = resumed[0] ?? {};
      outcomeTypes.add(outcome?.type ?? completed?.status);
      if (outcome?.type === "timeout") timeouts.push(suspended.wait);
      if (outcome?.type !== "event") continue;
      (isTerminated && !completed ? unused : delivered).push(outcome.data);
      expect(runKeys).toContain(outcome.key);
      expect(outcome.key).toBe(keys[Number(outcome.data[0])]);
      expect(outcome.sentAt < suspended.wait.until).toBe(true);
      if (!isTerminated) expect(JSON.parse(completed.content)).toEqual(outcome);
    }
    const queued = (await Promise.all(keys.map((key) => client.listQueuedEvents(key)))).flat();
    const accounted = [...delivered, ...queued.map(({ data }) => data)];
    expect([...accounted, ...unused.filter((data) => !accounted.includes(data))].sort()).toEqual([...sent].sort());
    // An event that is still queued came too late for every wait that timed out.
    for (const { key, sentAt } of queued)
      expect(timeouts.filter((wait) => wait.keys.includes(key) && sentAt < wait.until)).toEqual([]);
  }
  expect([...outcomeTypes]).toEqual(expect.arrayContaining(["event", "timeout", "cancelled"]));

  const executions = client.store.temporal.workflow.list({ query: `TaskQueue = '${pool.taskQueue}'` });
  const workflowBundle = { codePath: new URL("../../dist/workflow-bundle.js", import.meta.url).pathname };
  const replays = await Array.fromAsync(Worker.runReplayHistories({ workflowBundle }, executions.intoHistories()));
  expect(replays.length).toBeGreaterThan(CASE_COUNT);
  expect(replays.flatMap(({ error }) => error ?? [])).toEqual([]);
});

it("judges an event by when the server stored it, while every worker is down", async () => {
  const pool = await createWorkerPool(new URL("./app.js", import.meta.url));
  onTestFinished(() => pool.stop());
  const { client } = pool;
  const worker = await pool.spawnWorker();
  const [early, late] = [createKey(), createKey()];
  const runs = await Promise.all([early, late].map((key) => client.start("waiter", { keys: [key], timeout: 15_000 })));
  for (const run of runs) await waitUntilPassing(async () => expect((await run.describe()).waits).toHaveLength(1));
  await worker.kill();
  await client.sendEvent(early, "in time");
  const [{ until }] = (await runs[1].describe()).waits;
  await waitUntilPassing(() => expect(Date.now()).toBeGreaterThan(Date.parse(until!) + 100));
  await client.sendEvent(late, "too late");
  await pool.spawnWorker();
  const outputs = await Promise.all(runs.map(async (run) => JSON.parse((await run.result()).output as string)));
  expect(outputs).toMatchObject([{ type: "event", data: "in time" }, { type: "timeout" }]);
  expect(await listQueuedData(client, late)).toEqual(["too late"]);
});

it("declines an offer to a subscription that a lost workflow task left behind", async () => {
  const pool = await createWorkerPool(new URL("./app.js", import.meta.url));
  onTestFinished(() => pool.stop());
  const client: any = pool.client;
  await pool.spawnWorker();
  const [ownKey, otherKey] = [createKey(), createKey()];
  const run = await client.start("waiter", { keys: [ownKey], timeout: 3_600_000 });
  await waitUntilPassing(async () => expect((await run.describe()).waits).toHaveLength(1));
  await subscribeToEvents({ store: client.store } as any, [otherKey], {
    runId: run.id,
    deadline: Date.now() + 3_600_000,
  });
  await client.sendEvent(otherKey, "for the other run");
  const other = await client.start("waiter", { keys: [otherKey], timeout: 3_600_000 });
  expect((await other.result()).output).toContain("for the other run");
  expect((await run.describe()).waits).toHaveLength(1);
});
