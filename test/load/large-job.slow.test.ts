import { MockActivityEnvironment } from "@temporalio/testing";
import { agent } from "perdure";
import { scriptedModel } from "perdure/testing";
import { afterAll, expect, it, vi } from "vitest";
import { pollItems } from "../../dist/activities/poll-items.js";
import { countOutcomes, createItems, getInputText } from "../batch/support.js";
import { createTestEngine } from "../support/engine.js";
import { temporalClient } from "../support/temporal-client.js";

const [QUICK_COUNT, HELD_COUNT] = [25, 35];

const release = Promise.withResolvers<void>();
const model = scriptedModel([
  async (request) => {
    if (getInputText(request).startsWith("held")) await release.promise;
    return { text: "Done." };
  },
]);
const { client, stop } = await createTestEngine({ agents: [agent({ name: "rows", model })] });
afterAll(stop);

// The tests follow this one job, in order.
const items = [...createItems(QUICK_COUNT, "quick"), ...createItems(HELD_COUNT, "held")];
const job = await client.batch("rows", items, { concurrency: 1000 });
const workflow = temporalClient.workflow.getHandle(job.id);

it("starts every item, with at most 20 starts unconfirmed", async () => {
  await expect
    .poll(() => job.progress(), { interval: 500 })
    .toMatchObject({ completed: QUICK_COUNT, running: HELD_COUNT });
  let unconfirmedCount = 0;
  const unconfirmedCounts = (await workflow.fetchHistory()).events!.map((event) => {
    if (event.startChildWorkflowExecutionInitiatedEventAttributes) unconfirmedCount++;
    if (event.childWorkflowExecutionStartedEventAttributes) unconfirmedCount--;
    return unconfirmedCount;
  });
  expect(Math.max(...unconfirmedCounts)).toBe(20);
});

it("finds the ended items among many without describing every open one", async () => {
  await expect.poll(() => Array.fromAsync(client.runs({ status: "completed" }))).toHaveLength(QUICK_COUNT);
  await expect.poll(() => model.requests.length).toBe(items.length);
  const { store } = client as any;
  const describeSpy = vi.spyOn(store.service, "describeWorkflowExecution");
  const activity = new MockActivityEnvironment({ workflowExecution: { workflowId: job.id, runId: "unused" } });
  const outcomes = await activity.run(pollItems as any, { store }, [...items.keys()], 10_000);
  expect(outcomes).toHaveLength(QUICK_COUNT);
  expect(describeSpy.mock.calls.length).toBeLessThan(items.length);
  describeSpy.mockRestore();
});

it("stores its progress before the task that continues as new, and then collects the remaining items", async () => {
  const { runId } = await workflow.describe();
  // Ignored signals exceed the history's size limit, which the job checks after a signal that it handles.
  for (let count = 0; count < 17; count++) await workflow.signal("padding", new Uint8Array(500_000));
  // Repeated, because the size that a task reports omits the signals that were buffered just before it.
  const signalAndDescribe = () => job.setConcurrency(999).then(() => workflow.describe());
  await expect.poll(signalAndDescribe, { interval: 1000 }).not.toMatchObject({ runId });
  const request = { namespace: "default", execution: { workflowId: job.id, runId }, maximumPageSize: 1 };
  const { history } = await temporalClient.workflowService.getWorkflowExecutionHistoryReverse(request);
  expect(history!.events!.slice(0, 2)).toMatchObject([
    { attributes: "workflowExecutionContinuedAsNewEventAttributes" },
    { attributes: "workflowTaskCompletedEventAttributes" },
  ]);

  release.resolve();
  expect(await countOutcomes(job)).toEqual({ completed: items.length });
});
