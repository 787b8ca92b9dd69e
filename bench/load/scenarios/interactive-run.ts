import { setTimeout as sleep } from "node:timers/promises";
import { computeStatistics, measureDuration, type Statistics } from "../../measure/metrics.js";
import { createItems, startTestbed, type Testbed } from "../testbed.js";

const WARM_UP_RUNS = 10;
const RUNS = 15;

/** A three-turn run with an immediate model: alone, and once the first items of a batch with a slow model have ended. */
export async function measureInteractiveRun(isQuick: boolean): Promise<object> {
  const [concurrency, modelMs] = isQuick ? [100, 10_000] : [600, 20_000];
  await using testbed = await startTestbed({ provider: { waitToRespond: () => sleep(modelMs) } });
  await measureRuns(testbed, WARM_UP_RUNS);
  const aloneMs = await measureRuns(testbed, RUNS);
  await testbed.client.batch("support", createItems(5 * concurrency), { concurrency });
  await sleep(modelMs + 5000);
  const besideMs = await measureRuns(testbed, RUNS);
  const { peakInFlightCount } = testbed.provider;
  return { concurrency, peakInFlightCount, aloneMs, besideMs, ratio: besideMs.median / aloneMs.median };
}

async function measureRuns({ startRun }: Testbed, runCount: number): Promise<Statistics> {
  const durationsMs: number[] = [];
  while (durationsMs.length < runCount) {
    await sleep(300);
    durationsMs.push(await measureDuration(async () => (await startRun("chat", 3)).verify()));
  }
  return computeStatistics(durationsMs);
}
