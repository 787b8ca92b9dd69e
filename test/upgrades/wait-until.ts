import { setTimeout as sleep } from "node:timers/promises";
import type { Run } from "perdure";

/** Polls `getValue` until it returns a truthy value. A run or job that does not exist yet counts as falsy. */
export async function waitUntil<T>(getValue: () => Promise<T | undefined | false>): Promise<T> {
  for (; ; await sleep(50)) {
    const value = await getValue().catch((error) => (error.code === "not_found" ? undefined : Promise.reject(error)));
    if (value) return value;
  }
}

/** Returns the id of the first pending approval request of `run` or of its sub-agents. */
export const waitForApprovalId = (run: Run) => waitUntil(async () => (await run.describe()).approvals[0]?.id);

/** Waits for a run or a session reply to end, whether it succeeds or fails. */
export const waitUntilSettled = (run: Pick<Run, "result">) => run.result().catch(() => {});
