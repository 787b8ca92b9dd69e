import { randomUUID } from "node:crypto";
import { Context } from "@temporalio/activity";
import { Client, Connection } from "@temporalio/client";
import { bundleWorkflowCode, DefaultLogger, NativeConnection, Runtime, Worker } from "@temporalio/worker";
import { afterAll, describe, expect, it } from "vitest";
import { withHeartbeat } from "../../dist/activities/heartbeat.js";
import { OptimizedWorker } from "../../dist/worker/overrides/optimized-worker.js";
import { waitUntil } from "../production/support.js";
import { address } from "../support/engine.js";
import { getFixturePath } from "./support.js";

const logger = new DefaultLogger("ERROR", () => {});
Runtime.install({ logger, shutdownSignals: [] });
const workflowBundle = await bundleWorkflowCode({ workflowsPath: getFixturePath("workflows.js"), logger });
const connection = await NativeConnection.connect({ address });
const client = new Client({ connection: await Connection.connect({ address }) });
afterAll(() => Promise.all([connection.close(), client.connection.close()]));

const startedWorkflowIds = new Set<string | undefined>();
const activities = {
  waitForCancellation: () =>
    withHeartbeat(() => {
      const { info, cancelled } = Context.current();
      startedWorkflowIds.add(info.workflowExecution?.workflowId);
      return cancelled;
    }),
};

/** Runs `test` while a new worker of `workerClass` executes one workflow. */
async function withWorkflow(workerClass: typeof Worker, workflowType: string, args: unknown[], test) {
  const taskQueue = randomUUID();
  const sinkCalls: string[] = [];
  const sinks = { test: { record: { fn: ({ workflowId }) => void sinkCalls.push(workflowId) } } };
  const options = { connection, taskQueue, workflowBundle, sinks, activities, maxHeartbeatThrottleInterval: 100 };
  const worker = await workerClass.create(options);
  const startOptions = { taskQueue, workflowId: taskQueue, args, workflowTaskTimeout: "2 minutes" } as const;
  await worker.runUntil(async () => test(await client.workflow.start(workflowType, startOptions), sinkCalls));
}

const waitForHistory = (handle, text: string) =>
  waitUntil(async () => expect(JSON.stringify(await handle.fetchHistory())).toContain(text), 200);

describe.concurrent("a workflow that blocks for longer than the SDK's 5 s deadlock timeout", () => {
  it("fails its task on the SDK's worker", () =>
    withWorkflow(Worker, "blockThread", [6000], async (handle) => {
      await waitForHistory(handle, "TMPRL1101");
      await handle.terminate();
    }));

  it("completes on OptimizedWorker", () =>
    withWorkflow(OptimizedWorker, "blockThread", [6000], async (handle) => {
      await waitForHistory(handle, "workflowExecutionCompletedEventAttributes");
      expect(JSON.stringify(await handle.fetchHistory())).not.toContain("TMPRL1101");
    }));
});

describe("a sink call", () => {
  it("is delivered after its own activation by the SDK's worker", () =>
    withWorkflow(Worker, "callSinkThenWait", [], async (handle, sinkCalls) => {
      await waitForHistory(handle, "workflowTaskCompletedEventAttributes");
      expect(sinkCalls).toEqual([handle.workflowId]);
      await handle.terminate();
    }));

  it.for([
    ["COMPLETED", (handle) => handle.signal("close", "complete")],
    ["FAILED", (handle) => handle.signal("close", "fail")],
    ["CANCELLED", (handle) => handle.cancel()],
  ] as const)("is buffered by OptimizedWorker until the workflow closes as %s", ([status, closeWorkflow]) =>
    withWorkflow(OptimizedWorker, "callSinkThenWait", [], async (handle, sinkCalls) => {
      await waitForHistory(handle, "workflowTaskCompletedEventAttributes");
      expect(sinkCalls).toEqual([]);
      await closeWorkflow(handle);
      await handle.result().catch(() => {});
      expect((await handle.describe()).status.name).toBe(status);
      expect(sinkCalls).toEqual([handle.workflowId]);
    }),
  );
});

it("delivers a cancellation to OptimizedWorker's own activity before its next regular heartbeat", () =>
  withWorkflow(OptimizedWorker, "runActivityUntilCancelled", [], async (handle) => {
    await waitUntil(() => expect(startedWorkflowIds).toContain(handle.workflowId));
    await handle.cancel();
    await waitForHistory(handle, "activityTaskCanceledEventAttributes");
  }));

describe("OptimizedWorker's workflow thread", () => {
  it("keeps each workflow's globals separate", () =>
    withWorkflow(OptimizedWorker, "readOwnGlobal", ["first"], async (first) => {
      await waitForHistory(first, "workflowTaskCompletedEventAttributes");
      const options = { taskQueue: first.workflowId, workflowId: randomUUID(), args: ["second"] };
      const second = await client.workflow.start("readOwnGlobal", options);
      await waitForHistory(second, "workflowTaskCompletedEventAttributes");
      await first.signal("close");
      expect(await first.result()).toEqual([null, "first"]);
      await second.signal("close");
      expect(await second.result()).toEqual([null, "second"]);
    }));

  it("fails the task of the workflow that has an unhandled rejection", () =>
    withWorkflow(OptimizedWorker, "rejectWithoutHandler", [], async (handle) => {
      await waitForHistory(handle, "Rejected without a handler.");
      await handle.terminate();
    }));
});
