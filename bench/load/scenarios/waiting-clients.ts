import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { connect } from "perdure/client";
import { computeStatistics, measureDuration, type Statistics } from "../../measure/metrics.js";
import { startTestbed, type Testbed } from "../testbed.js";

const WAITER_COUNT = 1500;
const CONCURRENT_STARTS = 20;
const WARM_UP_ROUNDS = 5;
const ROUNDS = 15;

/** On a stock server, times a vote and `describe()` of an ended run: alone, and while the same client awaits many results. */
export async function measureWaitingClients(isQuick: boolean): Promise<object> {
  await using testbed = await startTestbed({ isStockServer: true });
  const runIds = await startUnservedRuns(testbed.address, isQuick ? 100 : WAITER_COUNT);
  await measureRounds(testbed, WARM_UP_ROUNDS);
  const alone = await measureRounds(testbed, ROUNDS);
  // Each rejects when the client closes.
  const results = Array.from({ length: WAITER_COUNT }, (_, index) =>
    testbed.client.run(runIds[index % runIds.length] ?? "").result(),
  );
  void Promise.allSettled(results);
  await sleep(5000);
  const beside = await measureRounds(testbed, ROUNDS);
  const voteRatio = beside.voteMs.median / alone.voteMs.median;
  return { alone, beside, voteRatio, describeRatio: beside.describeMs.median / alone.describeMs.median };
}

/** No worker polls these runs' task queue, so they stay open. */
async function startUnservedRuns(address: string, runCount: number): Promise<string[]> {
  const client = await connect({ address, taskQueue: "unserved" });
  const runIds: string[] = [];
  const startRun = async (): Promise<number> => runIds.push((await client.start("chat", "Wait.")).id);
  try {
    while (runIds.length < runCount) await Promise.all(Array.from({ length: CONCURRENT_STARTS }, startRun));
    return runIds;
  } finally {
    await client.close();
  }
}

async function measureRounds(
  { client, startRun }: Testbed,
  roundCount: number,
): Promise<Record<"voteMs" | "describeMs", Statistics>> {
  const [voteMs, describeMs]: [number[], number[]] = [[], []];
  while (voteMs.length < roundCount) {
    const { id, verify } = await startRun("gated", 2);
    const run = client.run(id);
    for await (const { type } of run.events()) if (type === "approval.requested") break;
    const [approval] = (await run.describe()).approvals;
    assert(approval, `Run "${id}" has no pending approval.`);
    voteMs.push(
      await measureDuration(() => client.approvals.approve(approval.id, { user: { id: "ana" }, wait: "60s" })),
    );
    await verify();
    describeMs.push(await measureDuration(() => run.describe()));
  }
  return { voteMs: computeStatistics(voteMs), describeMs: computeStatistics(describeMs) };
}
