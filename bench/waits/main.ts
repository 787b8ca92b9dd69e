// Measures the cost of runs that are waiting for an event, and the latency of one: npm run bench:waits -- [--runs N]
import { setTimeout as sleep } from "node:timers/promises";
import type { Run } from "perdure/client";
import { forEachConcurrently } from "../measure/concurrency.js";
import { computeStatistics, measureDuration } from "../measure/metrics.js";
import { type Harness, runBenchmark } from "../waiting-worker/harness.js";
import { waitForApprovalRequest } from "../workload/approvals.js";

const CONCURRENCY = 20;
const ROUNDS = 25;
const IDLE_MS = 30_000;
/** Lets the server finish the writes of one round before the next is timed. */
const SETTLE_MS = 300;

const user = { id: "finance-1", roles: ["finance"] };

await runBenchmark(5000, async (harness) => {
  const { runCount, getWorkerUsage } = harness;
  const emptyWorkerCpuPercent = await measureIdleCpu(harness);
  const startAllMs = await measureDuration(() =>
    forEachConcurrently([...Array(runCount).keys()], CONCURRENCY, async (index) => {
      await startWaitingRun(harness, `waiting-${index}`);
      if (index % 500 === 0) console.error(`  ${index}`);
    }),
  );
  const idleWorkerCpuPercent = await measureIdleCpu(harness);
  const [voteMs, eventMs, uncachedEventMs]: [number[], number[], number[]] = [[], [], []];
  for (let round = 0; round < ROUNDS; round++) {
    const { client } = harness;
    const paying = await client.start("payables", "Pay invoice INV-312.");
    await waitForApprovalRequest(paying);
    voteMs.push(await measureToModelCall(harness, () => client.approvals.approve(`${paying.id}~1`, { user })));
    const { id } = await startWaitingRun(harness, `timed-${round}`);
    eventMs.push(await measureToModelCall(harness, () => client.sendEvent(`paid:${id}`, { cents: 1200 })));
    uncachedEventMs.push(await measureToModelCall(harness, () => client.sendEvent(`paid:waiting-${round}`)));
  }
  return {
    workerPeakMemoryMb: Math.round((await getWorkerUsage()).peakMemoryMb),
    emptyWorkerCpuPercent,
    idleWorkerCpuPercent,
    voteToModelCallMs: computeStatistics(voteMs),
    eventToModelCallMs: computeStatistics(eventMs),
    uncachedEventToModelCallMs: computeStatistics(uncachedEventMs),
    startAllMs,
  };
});

async function startWaitingRun({ client }: Harness, id: string): Promise<Run> {
  const run = await client.start("collector", "Collect invoice INV-312.", { id });
  for await (const event of run.events()) if (event.type === "tool.suspended") return run;
  throw new Error(`Run "${id}" ended without a wait.`);
}

async function measureToModelCall({ waitForMessage }: Harness, wakeRun: () => Promise<unknown>): Promise<number> {
  await sleep(SETTLE_MS);
  const [durationMs] = await Promise.all([measureDuration(waitForMessage), wakeRun()]);
  return durationMs;
}

/** As a percentage of one core. */
async function measureIdleCpu({ getWorkerUsage }: Harness): Promise<number> {
  await sleep(IDLE_MS / 3);
  const before = await getWorkerUsage();
  await sleep(IDLE_MS);
  return (((await getWorkerUsage()).cpuMs - before.cpuMs) / IDLE_MS) * 100;
}
