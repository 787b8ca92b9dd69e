import assert from "node:assert/strict";
import { agent, type ModelEntry, startEngine, tool } from "perdure";
import { recordTool } from "../../workload/agent.js";
import { fetchRecord } from "../../workload/mock-responses.js";
import { createItems, startTestbed } from "../testbed.js";

const TURN_COUNT = 3;
/** In dollars per million tokens. */
const PRICING = { input: 2, output: 10 };

interface BatchServer extends Disposable {
  entry: Pick<ModelEntry, "model" | "batchApi">;
  batches: { requests: unknown[] }[];
  directBodies: unknown[];
}

/** The tests' loopback server for OpenAI's batch API. It is not compiled with the benchmark, and `tsx` loads it. */
async function startBatchServer(): Promise<BatchServer> {
  const helpers = await import(
    new URL("../test/support/provider/batch-server.ts", import.meta.resolve("perdure")).href
  );
  const reply = ({ messages }: { messages: { role: string }[] }): object => {
    const turn = messages.filter(({ role }) => role === "tool").length + 1;
    const call = { id: `call_${turn}`, name: recordTool.name, arguments: JSON.stringify({ id: "R-1", bytes: 500 }) };
    return turn < TURN_COUNT ? { calls: [call] } : { text: "Done." };
  };
  return helpers.startBatchServer("openai-responses", { reply });
}

/** The same batch of three-turn items, with and without `batchApi`: the job's dollars, and what the provider received. */
export async function measureBatchCost(isQuick: boolean): Promise<object> {
  const itemCount = isQuick ? 10 : 50;
  await using testbed = await startTestbed({ workerCount: 0 });
  const direct = await runBatch(testbed.address, itemCount, false);
  const pooled = await runBatch(testbed.address, itemCount, true);
  return { itemCount, direct, pooled, ratio: pooled.usd / direct.usd };
}

async function runBatch(
  address: string,
  itemCount: number,
  batchApi: boolean,
): Promise<{ usd: number } & Record<string, number>> {
  using server = await startBatchServer();
  const tools = [tool({ ...recordTool, effect: "read", run: fetchRecord })];
  const support = agent({ name: "support", model: { ...server.entry, pricing: PRICING }, tools });
  const engine = await startEngine({ agents: [support], address, taskQueue: `batch-api-${batchApi}` });
  try {
    const job = await engine.client.batch(support, createItems(itemCount, TURN_COUNT), { batchApi });
    const { progress, usage } = await job.ended();
    assert.equal(progress.completed, itemCount);
    return {
      usd: usage.usd ?? Number.NaN,
      directRequestCount: server.directBodies.length,
      batchedRequestCount: server.batches.flatMap(({ requests }) => requests).length,
      batchCount: server.batches.length,
    };
  } finally {
    await engine.stop();
  }
}
