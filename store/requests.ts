// Signals and cancellation, for which a closed workflow is an expected answer.
import { WorkflowNotFoundError } from "@temporalio/client";
import type { Store } from "./store.js";

/** Resolves with `false` if the workflow is closed or does not exist. */
export const signalWorkflow = (store: Store, id: string, signal: string, ...args: unknown[]): Promise<boolean> =>
  resolveDelivered(store.temporal.workflow.getHandle(id).signal(signal, ...args));

export const cancelWorkflow = (store: Store, id: string): Promise<boolean> =>
  resolveDelivered(store.temporal.workflow.getHandle(id).cancel());

export const terminateWorkflow = (store: Store, id: string, reason: string): Promise<boolean> =>
  resolveDelivered(store.temporal.workflow.getHandle(id).terminate(reason));

export async function resolveDelivered(request: Promise<unknown>): Promise<boolean> {
  try {
    await request;
    return true;
  } catch (error) {
    if (error instanceof WorkflowNotFoundError) return false;
    throw error;
  }
}
