// Temporal's schedule ids are shared by a namespace, in which two apps may each have a "nightly".
import { hash } from "node:crypto";
import { limits } from "../protocol/limits.js";
import { fitsWorkflowId } from "../protocol/workflow-id.js";
import { isNotFound } from "../store/connection.js";
import type { Store } from "../store/store.js";

/** What Temporal appends to a schedule's id to name the workflow of one start. It derives no longer id. */
const ACTION_ID_SUFFIX = "-workflow-2000-01-01T00:00:00Z";
const QUEUE_HASH_LENGTH = limits.workflowId.characters - limits.idLength - ACTION_ID_SUFFIX.length - "/".length;

const getPrefixes = ({ taskQueue }: Store): [full: string, short: string] => [
  `${taskQueue}/`,
  `${hash("sha256", taskQueue, "base64url").slice(0, QUEUE_HASH_LENGTH)}/`,
];

/** The id in Temporal of this task queue's schedule `id`. One that is too long is kept if 0.1.0 has stored it. */
export async function resolveScheduleId(store: Store, id: string): Promise<string> {
  const [full, short] = getPrefixes(store);
  return fitsWorkflowId(full + id + ACTION_ID_SUFFIX) || (await hasSchedule(store, full + id)) ? full + id : short + id;
}

/** The inverse of `resolveScheduleId`, or `undefined` for a schedule of another task queue. */
export function parseScheduleId(store: Store, scheduleId: string): string | undefined {
  const prefix = getPrefixes(store).find((candidate) => scheduleId.startsWith(candidate));
  return prefix && scheduleId.slice(prefix.length);
}

async function hasSchedule({ service, namespace }: Store, scheduleId: string): Promise<boolean> {
  try {
    await service.describeSchedule({ namespace, scheduleId });
    return true;
  } catch (error) {
    if (isNotFound(error)) return false;
    throw error;
  }
}
