import type { ParentLink } from "../../protocol/run.js";
import { signals } from "../../protocol/stored-names.js";
import { retryingActivities } from "../activities.js";
import { signalWorkflow } from "../children.js";

/**
 * Returns an item that `run.retry()` resumed to its job, which is restarted if it is closed. The item sends this itself,
 * so the job receives it exactly once, and before any report. Without a job, the item continues alone.
 */
export async function rejoinJob({ id, key }: ParentLink): Promise<void> {
  const index = Number(key);
  while (!(await signalWorkflow(id, signals.rejoin, index))) {
    if (!(await retryingActivities.reopenJob(id, index))) return;
  }
}
