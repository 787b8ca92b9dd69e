// Measures what a tool's `key` and a shared limit cost: npm run bench:rules -- [--runs N]
import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import type { Client } from "perdure/client";
import { computeStatistics, measureDuration } from "../measure/metrics.js";
import { runBenchmark } from "../waiting-worker/harness.js";

const WARM_UP_ROUNDS = 10;
const ROUNDS = 30;
const CONCURRENCY = 20;
/** Lets the server finish the writes of one run before the next is timed. */
const SETTLE_MS = 200;

await runBenchmark(
  2000,
  async ({ client, runCount }) => {
    const [plainMs, keyedMs]: [number[], number[]] = [[], []];
    for (let round = 0; round < WARM_UP_ROUNDS + ROUNDS; round++) {
      plainMs.push(await measureRun(client, "plain", round));
      keyedMs.push(await measureRun(client, "keyed", round));
    }
    const plainItemsPerSecond = await measureBatch(client, "plain", runCount);
    const limitedItemsPerSecond = await measureBatch(client, "limited", runCount);
    assert.equal((await client.getLimit("daily"))?.used, runCount);
    return {
      plainRunMs: computeStatistics(plainMs.slice(WARM_UP_ROUNDS)),
      keyedRunMs: computeStatistics(keyedMs.slice(WARM_UP_ROUNDS)),
      plainItemsPerSecond,
      limitedItemsPerSecond,
    };
  },
  new URL("./worker.js", import.meta.url),
);

async function measureRun(client: Client, agent: string, round: number): Promise<number> {
  await sleep(SETTLE_MS);
  return measureDuration(async () => {
    const run = await client.start(agent, `INV-${round}`);
    assert.equal((await run.result()).output, "Paid.");
  });
}

async function measureBatch(client: Client, agent: string, itemCount: number): Promise<number> {
  const items = Array.from({ length: itemCount }, (_, index) => ({ input: `INV-${index}` }));
  const durationMs = await measureDuration(async () => {
    const job = await client.batch(agent, items, { concurrency: CONCURRENCY });
    assert.equal((await job.ended()).progress.completed, itemCount);
  });
  return (itemCount * 1000) / durationMs;
}
