// A run with no model that undoes another's calls. Its progress is its journal, which each plan reads.
import { hasTakenEffect } from "../../protocol/call-result.js";
import { createSettleRequests } from "../../protocol/claim.js";
import {
  type CompensationPlan,
  type CompensationStep,
  type CompensationTarget,
  toCompensatedCall,
  type Undo,
} from "../../protocol/compensation.js";
import { contentToText, type Json, truncateWithEllipsis } from "../../protocol/content.js";
import type { ToolCompleted } from "../../protocol/events.js";
import type { PendingToolCall } from "../../protocol/tool-call.js";
import { localActivities, retryingActivities } from "../activities.js";
import { waitUntil } from "../suspension/suspension.js";
import { executeToolCalls } from "../tool-call/execute.js";
import type { RunComponents } from "./components.js";
import { RunStoppedError } from "./stop-controller.js";
import { continueRunAsNew } from "./turn-boundary.js";

export async function runCompensation(run: RunComponents, target: CompensationTarget): Promise<Json> {
  const { journal, stop, calls, history } = run;
  const { user, resumes } = run.identity.input;
  const { runId: targetRunId, reason } = target;
  const startedAt = Date.now();
  let current = calls.carried[0]?.undo;
  let steps: CompensationStep[] = [];
  if (resumes?.reason !== "rollover") await journal.record({ type: "compensation.started", targetRunId, reason, user });
  try {
    if (current) await executeUndo(run, calls.carried);
    for (let hasMore = true; hasMore;) {
      current = undefined;
      const plan = await planSteps(run, target, startedAt);
      steps = plan.steps;
      await markKeys(steps, true);
      if (plan.inDoubtIds) await waitForResolutions(run, plan.inDoubtIds);
      else hasMore = Boolean(plan.hasMore);
      for (const step of plan.inDoubtIds ? [] : steps) {
        stop.throwIfStopped();
        current = step.undo;
        await performStep(run, step);
        current = undefined;
        history.markProgress();
        if (history.shouldContinueAsNew()) await continueRunAsNew(run);
      }
    }
  } catch (error) {
    if (error instanceof RunStoppedError && stop.failure) {
      run.state.undoScope = undefined;
      // Nobody may ever continue it. A write whose undoing is in doubt keeps later calls waiting.
      const isInDoubt = ({ undo, isInDoubt }: CompensationStep): boolean =>
        isInDoubt || (undo === current && run.inDoubt.unresolvedIds.length > 0);
      await markKeys(
        steps.filter((step) => !isInDoubt(step)),
        false,
      );
      const call = current && toCompensatedCall(current);
      await journal.record({ type: "compensation.failed", targetRunId, error: stop.failure, call });
    }
    throw error;
  }
  await journal.record({ type: "compensation.completed", targetRunId });
  return null;
}

async function planSteps(
  { journal, stop }: RunComponents,
  target: CompensationTarget,
  since: number,
): Promise<CompensationPlan> {
  stop.throwIfStopped();
  const plan = await stop
    .runInterruptible("failure", () => retryingActivities.planCompensation(target, since))
    .catch((error: unknown) => {
      stop.throwIfStopped();
      throw error;
    });
  stop.throwIfStopped(journal.accept(plan).failure);
  return plan;
}

async function markKeys(steps: CompensationStep[], isCompensating: boolean): Promise<void> {
  const claims = steps.flatMap(({ undo, action }) => (action !== "skip" && undo.claims?.key?.claim) || []);
  if (claims.length > 0)
    await localActivities.sendClaimRequests(claims.map((claim) => ({ type: "mark", claim, isCompensating })));
}

async function waitForResolutions({ inDoubt, status, stop }: RunComponents, ids: string[]): Promise<void> {
  inDoubt.mergeStatuses(Object.fromEntries(ids.map((id) => [id, null])));
  status.setWaitReason("compensation", { type: "resolution" });
  await status.trackBlockedTask(() => waitUntil(() => inDoubt.unresolvedIds.length === 0 || stop.isStopped));
  status.setWaitReason("compensation", undefined);
}

async function performStep(run: RunComponents, { undo, args, scope, action }: CompensationStep): Promise<void> {
  if (action === "skip")
    return run.journal.record({ type: "tool.not_compensated", call: toCompensatedCall(undo), args });
  if (action === "confirm") return confirmUndo(run, undo, args);
  run.state.undoScope = scope;
  return executeUndo(run, [{ ...action, args, undo }]);
}

/** `calls` has one call. It is an array because that is how a carried call is recognized. */
async function executeUndo(run: RunComponents, calls: PendingToolCall[]): Promise<void> {
  const { undo, args } = calls[0] as PendingToolCall & { undo: Undo };
  const [result] = await executeToolCalls(run, calls);
  if (run.calls.carried.length > 0) await continueRunAsNew(run);
  run.state.undoScope = undefined;
  if (result && hasTakenEffect(result)) return confirmUndo(run, undo, args);
  run.stop.throwIfStopped(result && { code: "tool_error", message: formatFailure(undo, result) });
}

function formatFailure({ tool, callId, runId }: Undo, result: ToolCompleted): string {
  const cause = result.error?.message ?? truncateWithEllipsis(contentToText(result.content), 2000);
  const fix = result.doubtful ? "It is in doubt: resolve it, then call" : "Call";
  return `The \`compensate\` of tool "${tool}" ended as ${result.status}, for call ${callId} of run "${runId}": ${cause}\n${fix} compensate() again to continue.`;
}

/** Frees the call's key and limits. */
async function confirmUndo({ journal }: RunComponents, undo: Undo, args: Json): Promise<void> {
  // The limits first, because a call that waits for the key needs them next.
  for (const request of createSettleRequests(undo.claims, "compensated").reverse())
    await localActivities.sendClaimRequests([request]);
  await journal.record({ type: "tool.compensated", call: toCompensatedCall(undo), args });
}
