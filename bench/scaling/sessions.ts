// Sessions, which only the library offers.
import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { type Client, connect, createWorker, type Worker } from "perdure";
import { measureDuration } from "../measure/metrics.js";
import { createPrompt, getExpectedOutput } from "../workload/mock-responses.js";
import { agents } from "./app.js";

/** Returns a function that sends a message. Each output is a digest of all tool results, so a lost one is detected. */
export async function openSession(client: Client, turns: number): Promise<() => Promise<void>> {
  const session = client.session("reader", randomUUID());
  const prompt = createPrompt({ turns, calls: 1, bytes: 4096 });
  const expectedOutput = getExpectedOutput(prompt);
  const sendMessage = async (): Promise<void> =>
    assert.equal((await (await session.send(prompt)).result()).output, expectedOutput);
  await sendMessage();
  return sendMessage;
}

/** Times one message to a session of `turns` turns, `rounds` times, each on three new workers with empty caches. */
export async function measureColdMessages(dataDir: string, turns: number, rounds: number): Promise<number[]> {
  const connectionOptions = { dataDir, taskQueue: `cold-${turns}` };
  async function withNewWorkers<T>(operation: () => Promise<T>): Promise<T> {
    const workers: Worker[] = await Promise.all([1, 2, 3].map(() => createWorker({ agents, ...connectionOptions })));
    for (const worker of workers) void worker.run();
    return operation().finally(() => Promise.all(workers.map((worker) => worker.shutdown())));
  }
  const client = await connect(connectionOptions);
  const sendMessage = await withNewWorkers(() => openSession(client, turns));
  const durationsMs: number[] = [];
  while (durationsMs.length < rounds) durationsMs.push(await withNewWorkers(() => measureDuration(sendMessage)));
  await client.close();
  return durationsMs;
}
