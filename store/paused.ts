// A workflow that an operator has paused in Temporal. It is open, but gets no tasks.
import { setTimeout as sleep } from "node:timers/promises";
import type { temporal } from "@temporalio/proto";
import { getBackoffDelay } from "../protocol/time.js";
import type { Store } from "./store.js";

const PAUSED = 8;

export const isPausedInTemporal = (info?: temporal.api.workflow.v1.IWorkflowExecutionInfo | null): boolean =>
  info?.status === PAUSED;

/** Temporal 1.31 ends a long poll of a paused workflow at once, as if it had closed, so this polls its status. */
export async function waitUntilUnpaused(
  store: Store,
  execution: { workflowId: string; runId?: string },
  signal?: AbortSignal,
): Promise<void> {
  const describeExecution = () => store.service.describeWorkflowExecution({ namespace: store.namespace, execution });
  for (let attempt = 1; ; attempt++) {
    await sleep(getBackoffDelay(attempt, 100, 1000));
    const { workflowExecutionInfo } = await store.longPollWithRetry(describeExecution, signal);
    if (!isPausedInTemporal(workflowExecutionInfo)) return;
  }
}
