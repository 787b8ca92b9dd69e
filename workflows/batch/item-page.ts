import { sleep } from "@temporalio/workflow";
import { retryingActivities } from "../activities.js";

/**
 * Holds a page of a job's items, or of a run's unread messages or context window, in its input. It stays open as long as
 * its owner, or until the owner cancels it, so that retention cannot delete it.
 */
export async function perdureItemPage(ownerId: string, _content: unknown): Promise<void> {
  do await sleep("1 day");
  while (await retryingActivities.isJobOpen(ownerId));
}
