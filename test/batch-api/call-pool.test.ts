import { expect, it, vi } from "vitest";
import { ZERO_USAGE } from "../../protocol/budget.js";
import { countIndexes, createJobState } from "../../protocol/job.js";
import { CallPool } from "../../workflows/batch-api/call-pool.js";

vi.mock("@temporalio/workflow", async (importOriginal) => ({
  ...(await importOriginal<object>()),
  startChild: async () => {},
  sleep: () => new Promise(() => {}),
  uuid4: () => crypto.randomUUID(),
  workflowInfo: () => ({ workflowId: "job" }),
}));

/** Pools `callCount` calls of `bytes` each, and returns the sizes of the batches that are full. */
async function getBatchSizes(callCount: number, bytes: number): Promise<number[]> {
  const job = createJobState({ agent: "auditor", batchApiMillis: 3_600_000, budget: {} });
  job.startedAt = new Date().toISOString();
  const pool = new CallPool(job, () => {});
  for (let index = 0; index < callCount; index++) {
    const call = { index, execution: "", activityId: "", bytes, estimate: { ...ZERO_USAGE, turns: 1 } };
    pool.acceptReport({ key: String(index), serial: 0, spent: ZERO_USAGE, asking: false, idle: true, call });
  }
  await pool.advance({ isBusy: true, isOverspent: false });
  return job.pool!.batches.map(({ indexes }) => countIndexes(indexes));
}

it("starts a batch at 2,000 calls or 50 MB", async () => {
  expect(await getBatchSizes(4001, 1)).toEqual([2000, 2000]);
  expect(await getBatchSizes(5, 20_000_000)).toEqual([2, 2]);
});
