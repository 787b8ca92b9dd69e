import { channel } from "node:diagnostics_channel";
import { WorkflowExecutionAlreadyStartedError } from "@temporalio/client";
import { type Priority, toTemporalPriority } from "../protocol/priority.js";
import { buildSearchAttributes } from "../protocol/stored-names.js";
import type { Store } from "./store.js";

/** Tells a test engine of the workflows that this process starts, which Temporal's lists show only after a delay. */
export const workflowStarts = channel("perdure:workflow-start");

export const publishWorkflowStart = ({ taskQueue }: Store, id: string): void =>
  workflowStarts.publish({ taskQueue, id });

/** Starts the first execution of a run or a job. Resolves with `false` if `id` is already in use. */
export async function startWorkflow(
  store: Store,
  type: string,
  id: string,
  input: { agent: string; priority?: Priority },
): Promise<boolean> {
  publishWorkflowStart(store, id);
  try {
    await (store.eager ?? store.temporal).workflow.start(type, {
      workflowId: id,
      taskQueue: store.taskQueue,
      args: [input],
      workflowIdReusePolicy: "REJECT_DUPLICATE",
      typedSearchAttributes: buildSearchAttributes(input.agent),
      priority: toTemporalPriority(input.priority),
      requestEagerStart: store.eager !== undefined,
    });
    return true;
  } catch (error) {
    if (error instanceof WorkflowExecutionAlreadyStartedError) return false;
    throw error;
  }
}
