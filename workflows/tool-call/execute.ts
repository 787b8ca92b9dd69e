// Performs the state machine's actions for each call of a turn.
import { uuid4 } from "@temporalio/workflow";
import { hasTakenEffect } from "../../protocol/call-result.js";
import type { ToolCompleted } from "../../protocol/events.js";
import { toTimestamp } from "../../protocol/time.js";
import type { PendingToolCall } from "../../protocol/tool-call.js";
import { compensateOnDenial } from "../run/compensation-trigger.js";
import type { RunComponents } from "../run/components.js";
import { suspendCall } from "../suspension/handlers.js";
import { ActiveCall, type NextAction } from "./active-call.js";
import { authorizeCall, completeAuthorization, dispatchCall, runLocalToolCalls } from "./dispatch.js";

/**
 * Gives every call a result, or leaves it in `run.calls.carried` for the next execution. Resolves only when none is in
 * flight, even if the run is stopping.
 */
export async function executeToolCalls(
  run: RunComponents,
  pendingCalls: PendingToolCall[],
): Promise<(ToolCompleted | undefined)[]> {
  const { serial } = run.state;
  const isCarried = pendingCalls === run.calls.carried;
  if (isCarried) run.calls.carried = [];
  else run.calls.clearResumable();
  const calls = pendingCalls.map((state) => new ActiveCall(run, state, pendingCalls.length));
  for (const group of serial ? calls.map((call) => [call]) : [calls]) {
    run.rollover.beginCalls(group.length);
    // A permit carries the in-doubt calls that other sub-agents reported during the model call.
    if (run.identity.input.lineage && group.some(({ state }) => state.plan.effect !== "read" && !isRestored(state)))
      await run.pause.waitUntilRunnable("turn");
    const localCalls = group.filter(
      ({ state, request }) => (state.plan.quick || request.doubted) && !state.delegated && !isRestored(state),
    );
    const record = await runLocalToolCalls(run, localCalls);
    // Consecutive local activities share one workflow task.
    if (serial && record) await run.limiter.reserveBytes(record);
    const getFirstAction = async (call: ActiveCall): Promise<NextAction> => {
      if (isRestored(call.state)) return call.handleFact({ type: "restored", isCarried });
      if (call.state.delegated) return call.handleFact({ type: "needsSubAgent", task: "" });
      if (record?.facts[call.state.id]) return call.handleRecord(record);
      if (localCalls.includes(call)) return completeAuthorization(run, call);
      return call.handleFact({ type: "notStarted", reason: "notLocal" });
    };
    await Promise.all(
      group.map((call) => run.status.trackTask(async () => executeToolCall(run, call, await getFirstAction(call)))),
    );
    if (run.rollover.isCommitted) {
      run.calls.carried = calls.flatMap(({ state, result }) => (result ? [] : [state]));
      break;
    }
  }
  return calls.map((call) => call.result);
}

const isRestored = ({ wait, openRequest, claims }: PendingToolCall): boolean =>
  Boolean(wait ?? openRequest ?? claims?.key?.isPending);

async function executeToolCall(run: RunComponents, call: ActiveCall, firstAction: NextAction): Promise<void> {
  let action = firstAction;
  while (action.type !== "complete") {
    if (action.type === "carry") return;
    if (action.type === "authorize") action = await authorizeCall(run, call);
    else if (action.type === "dispatch") action = await dispatchCall(run, call, action.delay);
    else action = await suspendCall(run, call, action.suspension);
  }
  call.unsubscribeFromReports();
  run.rollover.endCall();
  const { doubt, fatal } = action;
  const recording = doubt ? run.inDoubt.addDoubt(call.state, doubt) : resolveResumedCall(run, call);
  if (fatal) run.stop.request(fatal);
  if (recording) await recording;
  if (call.state.claims) await settleClaims(run, call);
  const isDenied = call.result?.status === "denied" || call.result?.status === "expired";
  if (isDenied && run.journal.compensateOn.includes("denied")) await compensateOnDenial(run);
}

async function settleClaims({ claims, inDoubt }: RunComponents, { state, result }: ActiveCall): Promise<void> {
  if (result && hasTakenEffect(result)) return claims.settleApplied(state.claims, result);
  const isInDoubt = inDoubt.hasRecord(state) || Boolean(result?.doubtful);
  if (state.recordId) await inDoubt.transferClaims(state);
  if (isInDoubt) claims.keepForRetry(state.claims);
  else await claims.settleNotApplied(state.claims);
}

/** A call that was in doubt when its run failed is resolved if `run.retry()` completes it. */
function resolveResumedCall({ inDoubt }: RunComponents, { state, result }: ActiveCall): Promise<void> | undefined {
  if (result?.status !== "ok" || !inDoubt.hasRecord(state)) return undefined;
  const resolution = { id: uuid4(), outcome: "applied", by: "worker", at: toTimestamp() } as const;
  return inDoubt.resolveCall(state, "It was completed by a retry of its run.", resolution);
}
