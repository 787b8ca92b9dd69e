import { setTimeout as sleep } from "node:timers/promises";
import { createItems, startTestbed, type Target, type Testbed } from "../testbed.js";

/** Well below what two cores can run, so that the quota is the bottleneck. */
const REQUESTS_PER_MINUTE = 240;
/** The steady state begins this long after the first request. */
const WARM_UP_MS = 15_000;
const CONCURRENCY = 100;

const waitToRespond = (): Promise<void> => sleep(500);

const countBetween = (times: number[], start: number, end: number): number =>
  times.filter((time) => time >= start && time < end).length;

const getQuotaFraction = (requestCount: number, durationMs: number): number =>
  requestCount / ((REQUESTS_PER_MINUTE * durationMs) / 60_000);

/** A batch of one-call items on two workers, whose model declares a quota that the provider does not enforce. */
export async function measureDeclaredQuota(isQuick: boolean): Promise<object> {
  const steadyMs = isQuick ? 60_000 : 90_000;
  const worker = { requestsPerMinute: REQUESTS_PER_MINUTE };
  await using testbed = await startTestbed({ provider: { waitToRespond }, worker, workerCount: 2 });
  await testbed.client.batch("support", createItems(1000), { concurrency: CONCURRENCY });
  const [start, end] = await waitForSteadyState(testbed, steadyMs);
  const { servedAt } = testbed.provider;
  return {
    requestsPerMinute: REQUESTS_PER_MINUTE,
    mostInAnyMinute: Math.max(...servedAt.map((time) => countBetween(servedAt, time, time + 60_000))),
    steadyFractionUsed: getQuotaFraction(countBetween(servedAt, start, end), steadyMs),
  };
}

/** The same batch on one worker, with a quota that only the provider knows. The peer runs as many workflows at a time. */
export async function measureUndeclaredQuota(target: Target, isQuick: boolean): Promise<object> {
  const steadyMs = isQuick ? 15_000 : 40_000;
  await using testbed = await startTestbed({
    target,
    provider: { waitToRespond, requestsPerMinute: REQUESTS_PER_MINUTE },
  });
  const runRepeatedly = async (): Promise<never> => {
    for (;;) await (await testbed.startRun("support", 1)).verify();
  };
  if (target === "perdure") await testbed.client.batch("support", createItems(1000), { concurrency: CONCURRENCY });
  // Each loop rejects when the testbed closes.
  else void Promise.allSettled(Array.from({ length: CONCURRENCY }, runRepeatedly));
  const [start, end] = await waitForSteadyState(testbed, steadyMs);
  const { servedAt, refusedAt } = testbed.provider;
  const servedCount = countBetween(servedAt, start, end);
  return {
    refusedPerServed: refusedAt.length / servedAt.length,
    steadyRefusedPerServed: countBetween(refusedAt, start, end) / servedCount,
    steadyFractionUsed: getQuotaFraction(servedCount, steadyMs),
  };
}

/** Waits until the steady state has lasted `durationMs`, and returns its bounds. */
async function waitForSteadyState({ provider }: Testbed, durationMs: number): Promise<[start: number, end: number]> {
  for (const signal = AbortSignal.timeout(60_000); provider.servedAt.length === 0;)
    await sleep(20, undefined, { signal });
  const start = performance.now() + WARM_UP_MS;
  await sleep(WARM_UP_MS + durationMs);
  return [start, start + durationMs];
}
