import { sleep } from "@temporalio/workflow";
import { assertSupportedFormat } from "../protocol/format-version.js";
import type { RunKeyLock } from "../protocol/run-key.js";
import { retryingActivities } from "./activities.js";

/** Holds a key's lock in its input. It stays open as long as the lock's run, so that retention cannot delete it. */
export async function perdureRunKeyLock(lock: RunKeyLock): Promise<void> {
  assertSupportedFormat(lock);
  while (await retryingActivities.isRunKeyLockLive()) await sleep("1 day");
}
