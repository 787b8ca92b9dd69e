import type { StoredResolution } from "../../protocol/in-doubt-record.js";
import { retryingActivities } from "../activities.js";
import type { RunComponents } from "../run/components.js";
import type { ActiveCall } from "../tool-call/active-call.js";
import { handleLateRecord, waitForLateRecord } from "./attempt-report.js";
import { type SuspensionHandler, waitUntil } from "./suspension.js";

/** Resolves an in-doubt call before its result is recorded: first by `verify`, then, with `inDoubt.wait`, by its record. */
export const waitForResolution: SuspensionHandler<"resolution"> = async (run, call, { result, reason, body }) => {
  const { plan } = call.state;
  const verifyCall = async (): Promise<StoredResolution | undefined> => {
    await run.limiter.reserveBytes([run.identity.scope, call.state]);
    return retryingActivities.verifyCall(run.identity.scope, call.request);
  };
  const bodyDeadline = Date.now() + plan.timeout;
  let resolution = plan.verify && (await verifyCall());
  // A body that may still be running can take effect after `verify` has found nothing.
  if (resolution?.outcome === "not_applied" && body !== "ended") {
    resolution = undefined;
    if (body === "lost") {
      const record = await waitForLateRecord(call, bodyDeadline, () => run.stop.isStopped);
      if (record) return handleLateRecord(run, call, record);
      if (!run.stop.isStopped) resolution = await verifyCall();
    }
  }
  if (resolution) await run.inDoubt.resolveCall(call.state, reason, resolution);
  else if (plan.inDoubt?.wait && !run.stop.isStopped) resolution = await waitForRecord(run, call, reason);
  return call.handleFact(resolution ? { type: "resolved", resolution } : { type: "unresolved", result, reason, body });
};

async function waitForRecord(
  { inDoubt, status, stop }: RunComponents,
  { state }: ActiveCall,
  reason: string,
): Promise<StoredResolution | undefined> {
  const recordId = inDoubt.assignRecordId(state);
  const resolutions = inDoubt.resolutions.subscribe(recordId);
  status.setWaitReason(state.id, { type: "resolution" });
  await inDoubt.addDoubt(state, reason);
  await status.trackBlockedTask(() => waitUntil(() => resolutions.length > 0 || stop.isStopped));
  status.setWaitReason(state.id, undefined);
  inDoubt.resolutions.unsubscribe(recordId);
  return resolutions.at(-1);
}
