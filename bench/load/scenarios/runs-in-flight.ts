import { setTimeout as sleep } from "node:timers/promises";
import { type StartedRun, startTestbed, type Target } from "../testbed.js";

const CONCURRENT_STARTS = 20;
/** A worker that has sent no new request for this long is full. */
const IDLE_MS = 10_000;

/** One-call runs on one worker. No call is answered until the worker is full, so the rate of starts does not matter. */
export async function measureRunsInFlight(target: Target, isQuick: boolean): Promise<object> {
  const [runCount, modelMs] = isQuick ? [300, 15_000] : [1000, 60_000];
  const release = Promise.withResolvers<void>();
  await using testbed = await startTestbed({ target, provider: { waitToRespond: () => release.promise } });
  const { provider } = testbed;
  const minimumDuration = sleep(modelMs, undefined, { ref: false });
  const runs: StartedRun[] = [];
  while (runs.length < runCount)
    runs.push(...(await Promise.all(Array.from({ length: CONCURRENT_STARTS }, () => testbed.startRun("support", 1)))));
  const startedAt = performance.now();
  while (provider.inFlightCount < runCount && performance.now() - (provider.servedAt.at(-1) ?? startedAt) < IDLE_MS)
    await sleep(100);
  // A worker that cannot hold every run would take minutes to finish them.
  if (provider.inFlightCount === runCount) {
    await minimumDuration;
    release.resolve();
    for (const run of runs) await run.verify();
  }
  const { peakInFlightCount, servedAt } = provider;
  return {
    runCount,
    peakInFlightCount,
    requestCount: servedAt.length,
    peakMemoryMb: await testbed.getPeakWorkerMemoryMb(),
  };
}
