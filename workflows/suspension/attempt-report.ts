import type { ToolCallRecord } from "../../protocol/activities.js";
import { assertSupportedFormat } from "../../protocol/format-version.js";
import { REPORT_GRACE_MS } from "../../protocol/liveness.js";
import type { RunParts } from "../run/components.js";
import type { ActiveCall, NextAction } from "../tool-call/active-call.js";
import { hasPassed, type SuspensionHandler, waitUntil } from "./suspension.js";

/** A silent worker may be alive. Even a run that is stopping waits for it, so that the real outcome is recorded. */
export const waitForAttemptReport: SuspensionHandler<"attemptReport"> = async (run, call) => {
  const record = await waitForLateRecord(call, Date.now() + REPORT_GRACE_MS);
  return record ? handleLateRecord(run, call, record) : call.handleFact({ type: "workerLost" });
};

/** Resolves with the worker's result, or with `undefined` at `deadline`, which each "still running" report extends. */
export async function waitForLateRecord(
  { attemptReports }: ActiveCall,
  deadline: number,
  isInterrupted = (): boolean => false,
): Promise<ToolCallRecord | undefined> {
  for (;;) {
    for (const report of attemptReports.splice(0)) {
      if ("record" in report) return assertSupportedFormat(report.record);
      deadline = Math.max(deadline, Date.now() + report.runningForMs);
    }
    if (hasPassed(deadline) || isInterrupted()) return undefined;
    await waitUntil(() => attemptReports.length > 0 || isInterrupted(), deadline);
  }
}

/** Readers do not decode signals as journal entries, so the record's entries are stored again. */
export async function handleLateRecord(
  { journal }: RunParts<"journal">,
  call: ActiveCall,
  record: ToolCallRecord,
): Promise<NextAction> {
  if (record.events.length > 0) await journal.record(...record.events);
  return call.handleRecord(record);
}
