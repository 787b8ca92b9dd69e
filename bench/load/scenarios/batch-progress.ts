import { setTimeout as sleep } from "node:timers/promises";
import { computeStatistics } from "../../measure/metrics.js";
import { createItems, startTestbed } from "../testbed.js";

const ITEM_COUNT = 2000;
const CONCURRENCY = 1000;
const MODEL_MS = 5000;

/** Reads `job.progress()` twice a second. A reading's lag is the time since the first run that it omits had closed. */
export async function measureBatchProgress(isQuick: boolean): Promise<object> {
  await using testbed = await startTestbed({ provider: { waitToRespond: () => sleep(MODEL_MS) } });
  const { client, provider } = testbed;
  const job = await client.batch("support", createItems(ITEM_COUNT), { concurrency: CONCURRENCY });
  const deadline = Date.now() + (isQuick ? 30_000 : 100_000);
  const readings: { completed: number; readAt: number }[] = [];
  let completed = 0;
  while (completed < ITEM_COUNT && Date.now() < deadline) {
    await sleep(500);
    ({ completed } = await job.progress());
    readings.push({ completed, readAt: Date.now() });
  }
  // Lets visibility catch up with the runs that had closed by the last reading.
  await sleep(3000);
  const closeTimes = await Array.fromAsync(client.runs({ status: "completed" }), (run) =>
    Date.parse(run.endedAt ?? ""),
  );
  closeTimes.sort((a, b) => a - b);
  const lagsMs = readings.map(({ completed, readAt }) => Math.max(0, readAt - (closeTimes[completed] ?? readAt)));
  return { completed, peakInFlightCount: provider.peakInFlightCount, lagMs: computeStatistics(lagsMs) };
}
