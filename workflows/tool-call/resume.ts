// Schedules the activity that turns a wait's outcome into the call's result, or into another wait.
import { ActivityFailure, isCancellation, TemporalFailure } from "@temporalio/workflow";
import type { ToolCallRecord } from "../../protocol/activities.js";
import { callToolsLocally, createToolActivity } from "../activities.js";
import type { RunParts } from "../run/components.js";
import { waitUntil } from "../suspension/suspension.js";
import type { ActiveCall, NextAction } from "./active-call.js";
import { acceptRecord, stopIfHistoryIsFull, toFailureFact } from "./dispatch.js";

type Run = RunParts<"identity" | "journal" | "limiter" | "pause" | "stop" | "clock">;

/** The first attempt is made even if the run has since been paused or stopped, because its event has left the queue. */
export async function dispatchResume(run: Run, call: ActiveCall, delay?: number): Promise<NextAction> {
  const { identity, limiter, stop } = run;
  const { state, request } = call;
  const isRedispatch = Boolean(state.redispatchCount || state.queuedAt);
  if (state.attempt > 1 || isRedispatch) {
    stopIfHistoryIsFull(run, state);
    await waitForRetry(run, delay ?? 0);
    if (stop.isStopped) return call.handleFact({ type: "runStopped" });
  }
  await limiter.reserveBytes([identity.scope, state]);
  const localRecord = isRedispatch ? undefined : await resumeLocally(run, call);
  if (localRecord) return call.handleRecord(localRecord);
  const resume = (): Promise<ToolCallRecord> => createToolActivity(state)(identity.scope, request);
  try {
    const record = await (state.wait?.end?.type === "event" ? resume() : stop.runInterruptible("cancel", resume));
    return call.handleRecord(acceptRecord(run, record));
  } catch (error) {
    if (isCancellation(error)) return call.handleFact({ type: "runStopped" });
    if (!(error instanceof ActivityFailure)) throw error;
    return call.handleFact(toFailureFact(state, error.cause));
  }
}

async function waitForRetry({ clock, stop, pause }: Run, delay: number): Promise<void> {
  const dueAt = clock.now + delay;
  while (clock.now < dueAt && !stop.isStopped)
    await stop.runInterruptible("failure", () => clock.sleepUntilAdvanced(dueAt - clock.now)).catch(() => {});
  await waitUntil(() => !pause.isBlocking);
}

/** Resolves with `undefined` if the call needs a regular activity. */
async function resumeLocally(run: Run, { request, state }: ActiveCall): Promise<ToolCallRecord | undefined> {
  try {
    const record = acceptRecord(run, await callToolsLocally(run.identity.scope, [request]));
    const fact = record.facts[state.id];
    return fact && fact.type !== "notStarted" ? record : undefined;
  } catch (error) {
    if (error instanceof TemporalFailure) return undefined;
    throw error;
  }
}
