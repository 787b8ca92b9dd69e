// Schedules the tool activities, and turns their results and failures into facts.

import {
  ActivityFailure,
  ApplicationFailure,
  isCancellation,
  patched,
  TemporalFailure,
  TimeoutFailure,
  workflowInfo,
} from "@temporalio/workflow";
import type { ToolCallRecord } from "../../protocol/activities.js";
import { PayloadDecodeError } from "../../protocol/errors.js";
import type { Heartbeat } from "../../protocol/events.js";
import { isFormat1DecodeFailure, upgradeToolCallRecord } from "../../protocol/format-1.js";
import { limits } from "../../protocol/limits.js";
import { patches } from "../../protocol/stored-names.js";
import {
  createToolStartedEntry,
  DEFAULT_BACKOFF,
  type Fact,
  isFenced,
  isStartOfAttempt,
  type PendingToolCall,
} from "../../protocol/tool-call.js";
import { callToolsLocally, createToolActivity, retryingActivities } from "../activities.js";
import type { RunParts } from "../run/components.js";
import type { ActiveCall, NextAction } from "./active-call.js";

type Run = RunParts<"identity" | "journal" | "limiter" | "pause" | "stop" | "clock">;

/** Authorizes `calls`, and executes the fast reads, inside the workflow task. That costs the server only a marker. */
export async function runLocalToolCalls(run: Run, calls: ActiveCall[]): Promise<ToolCallRecord | undefined> {
  if (calls.length > 0) await run.pause.waitUntilRunnable("call");
  if (calls.length === 0 || run.stop.isStopped) return undefined;
  const requests = calls.map((call) => call.request);
  try {
    return acceptRecord(run, await callToolsLocally(run.identity.scope, requests));
  } catch (error) {
    // The SDK does not wrap a local activity's failure in an `ActivityFailure`.
    if (error instanceof TemporalFailure) return undefined;
    throw error;
  }
}

/** A write that may need approval must not be reported as started, or as in doubt, however slow its policy is. */
export async function completeAuthorization(run: Run, call: ActiveCall): Promise<NextAction> {
  if (call.state.plan.effect === "read") return call.handleFact({ type: "notStarted", reason: "notLocal" });
  await waitUntilDispatchable(run, call);
  if (run.stop.isStopped) return call.handleFact({ type: "runStopped" });
  return call.handleRecord(acceptRecord(run, await retryingActivities.authorizeCall(run.identity.scope, call.request)));
}

/** Authorizes one call again, after it has waited. */
export async function authorizeCall(run: Run, call: ActiveCall): Promise<NextAction> {
  await run.limiter.reserveBytes([run.identity.scope, call.state]);
  const record = await runLocalToolCalls(run, [call]);
  return record?.facts[call.state.id] ? call.handleRecord(record) : completeAuthorization(run, call);
}

/** Each deferral adds to the history, and Temporal terminates a run whose history is full. */
export function stopIfHistoryIsFull({ stop }: RunParts<"stop">, { name, queuedAt }: PendingToolCall): void {
  const { historyLength, historySize } = workflowInfo();
  if (!queuedAt || (historyLength < limits.deferral.events && historySize < limits.deferral.bytes)) return;
  const message = `Calls of "${name}" have waited so long for their turn that the run's history is full. Retry the run to continue.`;
  stop.request({ code: "engine_error", message });
}

export async function dispatchCall(run: Run, call: ActiveCall, delay?: number): Promise<NextAction> {
  const { identity, journal, stop, clock } = run;
  stopIfHistoryIsFull(run, call.state);
  const dueAt = clock.now + (delay ?? 0);
  for (let remaining = delay ?? 0; remaining > 0 && !stop.isStopped;) {
    const { advancedMillis } = clock;
    await stop.runInterruptible("failure", () => clock.sleepUntilAdvanced(remaining)).catch(() => {});
    remaining = advancedMillis === clock.advancedMillis ? 0 : dueAt - clock.now;
  }
  await waitUntilDispatchable(run, call);
  if (stop.isStopped) return call.handleFact({ type: "runStopped" });
  const { state } = call;
  if (!state.plan.backoff && patched(patches.fencedDispatch)) state.plan = { ...state.plan, backoff: DEFAULT_BACKOFF };
  if (isFenced(state.plan)) call.beginFencedDispatch();
  const { request } = call;
  if (isStartOfAttempt(state)) journal.notifyHandlers([createToolStartedEntry(state)]);
  try {
    const record = await stop.runInterruptible("cancel", () => createToolActivity(state)(identity.scope, request));
    return call.handleRecord(acceptRecord(run, record));
  } catch (error) {
    // A started write reports cancellation as a result, so this activity never started, or is a read.
    if (isCancellation(error)) return call.handleFact({ type: "runStopped" });
    if (!(error instanceof ActivityFailure)) throw error;
    return handleActivityFailure(call, error);
  }
}

export const acceptRecord = ({ journal }: RunParts<"journal">, record: ToolCallRecord): ToolCallRecord =>
  upgradeToolCallRecord(journal.accept(record));

async function handleActivityFailure(call: ActiveCall, { cause }: ActivityFailure): Promise<NextAction> {
  return call.handleFact(toFailureFact(call.state, cause));
}

/** The SDK's failure type on a worker that does not have the activity, such as one of 0.1.0. */
const ACTIVITY_NOT_REGISTERED = "NotFoundError";

export function toFailureFact({ plan, wait }: PendingToolCall, cause?: Error): Fact {
  if (cause instanceof TimeoutFailure && isFenced(plan) && !wait) {
    // The body starts only after the server has stored a heartbeat, and the server stores none after a timeout.
    const hasNoHeartbeat = !(cause.lastHeartbeatDetails as Heartbeat | undefined)?.mayHaveStarted;
    return hasNoHeartbeat ? { type: "notStarted", reason: "noLease" } : { type: "workerSilent" };
  }
  const isUnreadable =
    cause instanceof ApplicationFailure &&
    (cause.type === PayloadDecodeError.name ||
      cause.type === ACTIVITY_NOT_REGISTERED ||
      isFormat1DecodeFailure(cause.message));
  return isUnreadable ? { type: "notStarted", reason: "requestUnreadable" } : { type: "workerLost" };
}

/** Resolves once the run is runnable and the call's input fits in the workflow task. */
async function waitUntilDispatchable(run: Run, call: ActiveCall): Promise<void> {
  await run.pause.waitUntilRunnable("call");
  await run.limiter.reserveBytes([run.identity.scope, call.state]);
  if (run.pause.isBlocking) await waitUntilDispatchable(run, call);
}
