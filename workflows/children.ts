import {
  ApplicationFailure,
  ChildWorkflowFailure,
  type ChildWorkflowHandle,
  type ChildWorkflowOptions,
  getExternalWorkflowHandle,
  isCancellation,
  startChild,
  type Workflow,
} from "@temporalio/workflow";
import { isObject } from "../protocol/content.js";
import { toTemporalPriority } from "../protocol/priority.js";
import { createExternalFailureOutcome, createRunOutcome, type RunInput, type RunOutcome } from "../protocol/run.js";
import { buildSearchAttributes, workflowTypes } from "../protocol/stored-names.js";

export function startChildRun(
  id: string,
  input: RunInput,
  options: ChildWorkflowOptions,
): Promise<ChildWorkflowHandle<Workflow>> {
  return startChild(workflowTypes.run, {
    workflowId: id,
    args: [input],
    // Starting a finished run again would repeat its writes.
    workflowIdReusePolicy: input.resumes ? "ALLOW_DUPLICATE_FAILED_ONLY" : "REJECT_DUPLICATE",
    typedSearchAttributes: buildSearchAttributes(input.agent),
    // Without one, the run inherits that of a custom workflow.
    priority: input.priority && toTemporalPriority(input.priority),
    ...options,
  });
}

/** Never rejects: a failure, a cancellation and a termination are all outcomes. */
export async function waitForChildOutcome(child: Promise<ChildWorkflowHandle<Workflow>>): Promise<RunOutcome> {
  try {
    return await (await child).result();
  } catch (error) {
    if (isCancellation(error)) return createRunOutcome({ type: "run.cancelled" });
    if (!(error instanceof ChildWorkflowFailure))
      return createExternalFailureOutcome("rejected, because its id is already in use,");
    const [details] = error.cause instanceof ApplicationFailure ? (error.cause.details ?? []) : [];
    return isObject(details) ? (details as unknown as RunOutcome) : createExternalFailureOutcome("terminated");
  }
}

/** Resolves with `false` if the workflow is closed. */
export const signalWorkflow = (id: string, signal: string, payload: unknown): Promise<boolean> =>
  resolveDelivered(getExternalWorkflowHandle(id).signal(signal, payload));

export const cancelWorkflow = (id: string): Promise<boolean> =>
  resolveDelivered(getExternalWorkflowHandle(id).cancel());

const resolveDelivered = (request: Promise<void>): Promise<boolean> =>
  request.then(
    () => true,
    () => false,
  );
