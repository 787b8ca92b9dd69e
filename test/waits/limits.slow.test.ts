// Long waits and busy keys stay within Temporal's limits, also without `storage`.
import { afterAll, expect, it } from "vitest";
import { createTestEngine } from "../support/engine.js";
import {
  collectOutcomes,
  createCall,
  createEventCall,
  createKey,
  createWaiter,
  listQueuedData,
  waitUntilPassing,
} from "./support.js";

const engine = await createTestEngine({ agents: [createWaiter("waiter")], storage: false });
const { client } = engine;
afterAll(() => engine.stop());

it("polls 10,000 times, with every history far below the limits", { timeout: 1_800_000 }, async () => {
  const run = await client.start("waiter", { turns: [[createCall("poll", { count: 10_000, interval: 0 })]] });
  expect((await run.result()).output).toBe('["10000"]');
  const executions: any[] = await Array.fromAsync(
    client.store.temporal.workflow.list({ query: `WorkflowId = '${run.id}'` }),
  );
  expect(executions.length).toBeGreaterThan(3);
  expect(Math.max(...executions.map(({ historyLength }) => historyLength))).toBeLessThan(6000);
});

it("refuses events for a full queue, loses none that it accepted, and accepts more once it has drained", async () => {
  const key = createKey();
  const sendLargeEvent = (index: number) => client.sendEvent(key, { index, text: "x".repeat(200_000) });
  let count = 0;
  await expect(async () => {
    for (; count < 20; count++) await sendLargeEvent(count);
  }).rejects.toThrow("has reached its limit of 1.5 MB");
  const run = await client.start("waiter", { turns: Array(count).fill([createEventCall(key)]) });
  await run.result().catch(() => {});
  const indexes = (await collectOutcomes(run)).map(({ data }) => data.index);
  expect(indexes).toEqual(Array.from({ length: count }, (_, index) => index));
  await waitUntilPassing(() => sendLargeEvent(count));
  expect(await listQueuedData(client, key)).toMatchObject([{ index: count }]);
});

it("gives 300 parallel waits on one key one event each", async () => {
  const key = createKey();
  const run = await client.start("waiter", { turns: [Array(300).fill(createEventCall(key))] });
  const numbers = Array.from({ length: 300 }, (_, index) => index);
  await Promise.all(numbers.map((number) => client.sendEvent(key, number)));
  expect((await collectOutcomes(run)).map(({ data }) => data).sort((a, b) => a - b)).toEqual(numbers);
});
