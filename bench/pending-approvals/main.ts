// Measures the cost of runs that are waiting for approval: npm run bench:parked -- [--runs N]
import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import type { Approval, Client } from "perdure/client";
import { forEachConcurrently } from "../measure/concurrency.js";
import { computeStatistics, measureDuration, measureDurations, type Statistics } from "../measure/metrics.js";
import { type Harness, runBenchmark } from "../waiting-worker/harness.js";
import { waitForApprovalRequest } from "../workload/approvals.js";

const CONCURRENCY = 20;
const ROUNDS = 15;

await runBenchmark(2000, collectMetrics);

async function collectMetrics({ client, runCount, getWorkerUsage }: Harness): Promise<object> {
  console.error(`Starting ${runCount} runs`);
  const startAllMs = await measureDuration(() => startRuns(client, runCount));
  console.error("Listing and voting");
  // The approval list comes from the visibility index, which is eventually consistent.
  while ((await listApprovals(client)).length < runCount) await sleep(500);

  const firstFiftyMs = await measureStatistics(async () => assert.equal((await listApprovals(client, 50)).length, 50));
  const wholeInboxMs = await measureStatistics(async () =>
    assert.equal((await listApprovals(client)).length, runCount),
  );
  // The list ends with the oldest runs, which have been evicted from the worker's cache.
  const pendingApprovals = await listApprovals(client);
  const voteToAnswerMs = await measureStatistics(async () => {
    const { id, runId } = pendingApprovals.pop() as Approval;
    await client.approvals.approve(id, { user: { id: "finance-1", roles: ["finance"] } });
    assert.equal((await client.run(runId).result()).output, "Paid.");
  });

  const workerPeakMemoryMb = Math.round((await getWorkerUsage()).peakMemoryMb);
  return { workerPeakMemoryMb, firstFiftyMs, wholeInboxMs, voteToAnswerMs, parkAllMs: startAllMs };
}

async function startRuns(client: Client, runCount: number): Promise<void> {
  let waitingCount = 0;
  await forEachConcurrently(Array.from({ length: runCount }), CONCURRENCY, async () => {
    await waitForApprovalRequest(await client.start("payables", "Pay invoice INV-312."));
    if (++waitingCount % 100 === 0) console.error(`  ${waitingCount}`);
  });
}

async function listApprovals(client: Client, limit = Infinity): Promise<Approval[]> {
  const approvals: Approval[] = [];
  for await (const approval of client.approvals.list()) if (approvals.push(approval) === limit) break;
  return approvals;
}

async function measureStatistics(operation: () => Promise<void>): Promise<Statistics> {
  return computeStatistics(await measureDurations(ROUNDS, operation));
}
