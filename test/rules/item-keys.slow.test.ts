import { randomUUID } from "node:crypto";
import { batch } from "perdure";
import { expect, it, type TestContext } from "vitest";
import { createJobState } from "../../dist/protocol/job.js";
import { uploadItems } from "../../dist/store/items.js";
import { startWorkflow } from "../../dist/store/start-workflow.js";
import { countOutcomes, createItems } from "../batch/support.js";
import { createTestEngine } from "../support/engine.js";
import { temporalClient } from "../support/temporal-client.js";
import { completeRun, createChaser, failingInputs } from "./run-key-support.js";

const chaser = createChaser("chaser");

async function createFixture(context: TestContext, items: { key?: string; input: string }[]) {
  const [nightly, weekly] = ["nightly", "weekly"].map((name) => batch({ name, agent: chaser, items: () => items }));
  const { client, stop } = await createTestEngine({ batches: [nightly, weekly] });
  context.onTestFinished(stop);
  return { client, nightly, weekly };
}

/** Waits until each item is waiting or has an outcome, and returns the progress. */
async function waitUntilIdle(job) {
  const isIdle = ({ total, pending, running }) => total > 0 && pending + running === 0;
  await expect.poll(() => job.progress(), { timeout: 30_000 }).toSatisfy(isIdle);
  return job.progress();
}

const readResults = (job): Promise<any[]> => Array.fromAsync(job.results({ follow: false }));

it("skips only an explicit key that is open in the same batch, until its run ends", async (context) => {
  const items = [{ key: "INV-7", input: "A" }, { input: "B" }, { key: "INV-9", input: "quick" }];
  const { client, nightly, weekly } = await createFixture(context, items);
  const first = await client.batch(nightly);
  await waitUntilIdle(first);
  const openRunId = `${first.id}.0`;
  expect((await client.run(openRunId).describe()).key).toBe("INV-7");
  expect((await Array.fromAsync(first.items()))[0]).toEqual(items[0]);

  const second = await client.batch(nightly);
  expect(await waitUntilIdle(second)).toMatchObject({ skipped: 1, waiting: 1, completed: 1 });
  const error = { code: "key_conflict", message: expect.stringContaining(openRunId) };
  const skipped = expect.objectContaining({ key: "INV-7", status: "skipped", openRunId, error });
  expect(await readResults(second)).toContainEqual(skipped);
  for (const job of [await client.batch(weekly), await client.batch(chaser, items)])
    expect(await waitUntilIdle(job)).toMatchObject({ skipped: 0, waiting: 2 });

  await completeRun(client, openRunId);
  await completeRun(client, `${second.id}.1`);
  await second.ended();
  await second.retryFailed();
  expect((await second.ended()).progress).toMatchObject({ skipped: 1, completed: 2 });
  expect(await readResults(second)).toContainEqual(skipped);
  expect(await waitUntilIdle(await client.batch(nightly))).toMatchObject({ skipped: 0, waiting: 2 });
});

it("starts each key once among overlapping jobs", async (context) => {
  const { client, nightly } = await createFixture(context, createItems(30));
  const jobs = await Promise.all([1, 2, 3].map(() => client.batch(nightly, { concurrency: 2 })));
  const progresses = await Promise.all(jobs.map(waitUntilIdle));
  expect(progresses.reduce((sum, { waiting }) => sum + waiting, 0)).toBe(30);
  const results = (await Promise.all(jobs.map(readResults))).flat();
  expect(Object.values(Object.groupBy(results, ({ key }) => key)).map((group) => group?.length)).toEqual(
    Array(30).fill(2),
  );
});

it("does not resume a failed item while a newer run has its key", async (context) => {
  const { client, nightly } = await createFixture(context, [{ key: "INV-7", input: "fails once" }]);
  failingInputs.add("fails once");
  const first = await client.batch(nightly);
  expect(await countOutcomes(first)).toEqual({ failed: 1 });
  const second = await client.batch(nightly);
  await waitUntilIdle(second);
  const openRunId = `${second.id}.0`;

  await expect(client.run(`${first.id}.0`).retry()).rejects.toMatchObject({ code: "conflict" });
  await first.retryFailed();
  await first.ended();
  expect(await readResults(first)).toMatchObject([{ status: "failed", openRunId, error: { code: "key_conflict" } }]);

  await completeRun(client, openRunId);
  await first.retryFailed();
  await expect.poll(() => first.progress(), { timeout: 30_000 }).toMatchObject({ waiting: 1 });
  expect(await Array.fromAsync((await client.batch(nightly)).results())).toMatchObject([
    { openRunId: `${first.id}.0` },
  ]);
});

it("gives the key to an item that run.retry() returns to its job", async (context) => {
  const { client, nightly } = await createFixture(context, [{ key: "INV-7", input: "fails first" }]);
  failingInputs.add("fails first");
  const first = await client.batch(nightly);
  await first.ended();
  await client.run(`${first.id}.0`).retry();
  expect(await countOutcomes(await client.batch(nightly))).toEqual({ skipped: 1 });
  await completeRun(client, `${first.id}.0`);
  expect((await first.ended()).progress).toMatchObject({ completed: 1, failed: 0 });
});

it("releases the keys that an open job locked and then skipped for its budget", async (context) => {
  const { client, nightly } = await createFixture(context, createItems(3));
  const first = await client.batch(nightly, { concurrency: 1, budget: { turns: 1 } });
  expect(await waitUntilIdle(first)).toMatchObject({ waiting: 1, skipped: 2 });
  expect(await waitUntilIdle(await client.batch(nightly))).toMatchObject({ waiting: 2, skipped: 1 });
});

it("keeps the key of an item that outlives its terminated job", async (context) => {
  const { client, nightly } = await createFixture(context, createItems(2));
  const first = await client.batch(nightly);
  await waitUntilIdle(first);
  for (const id of [first.id, `${first.id}.0`]) await temporalClient.workflow.getHandle(id).terminate();
  const second = await client.batch(nightly);
  await waitUntilIdle(second);
  expect(await readResults(second)).toMatchObject([{ key: "item-1", status: "skipped" }]);
});

it("skips a key that is open in a job whose items are stored as by 0.1.0", async (context) => {
  const items = [
    { key: "INV-7", input: "A" },
    { key: "INV-8", input: "quick" },
  ];
  const { client, nightly } = await createFixture(context, items);
  const [{ store }, id] = [client as any, randomUUID()];
  const manifest = await uploadItems(store, items, id);
  await startWorkflow(
    store,
    "perdureJob",
    id,
    createJobState({ agent: "chaser", batch: "nightly", manifest, budget: {} }),
  );
  await waitUntilIdle(client.job(id));
  await expect.poll(() => Array.fromAsync(client.jobs()), { timeout: 20_000 }).toHaveLength(1);
  expect(await countOutcomes(await client.batch(nightly))).toEqual({ skipped: 1, completed: 1 });
});
