import { activityInfo } from "@temporalio/activity";

/** The workflow execution that the current activity belongs to. */
export function getCurrentExecution(): { id: string; execution: string } {
  const { workflowId = "", runId = "" } = activityInfo().workflowExecution ?? {};
  return { id: workflowId, execution: runId };
}
