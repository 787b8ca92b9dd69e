// The steps of one attempt: authorize, execute, finalize.

import type { CallResult, Entry } from "../../protocol/events.js";
import { formatResult, type StoredResolution } from "../../protocol/in-doubt-record.js";
import { toTimestamp } from "../../protocol/time.js";
import { type Action, createToolStartedEntry, type Fact } from "../../protocol/tool-call.js";
import { getKnownOutcome, getNextAction } from "../../protocol/tool-call-state-machine.js";
import type { Attempt } from "./attempt.js";
import { authorizeToolCall } from "./authorize.js";
import { type LateOutcome, sendLateOutcome } from "./deliver.js";
import { canRunLocally } from "./dispatch-options.js";
import { executeTool } from "./execute.js";
import {
  appendErrorMessage,
  createRecordedResult,
  finalizeResult,
  prepareResult,
  type RecordedResult,
} from "./finalize.js";
import { resumeTool } from "./resume.js";
import { createResolution, runVerify } from "./verify.js";

/** One call's part of a `ToolCallRecord`. */
export interface AttemptResult {
  callId: string;
  fact: Fact;
  started?: Entry;
  completed?: RecordedResult["completed"] & { at?: string };
  /** For when the result arrives after the run has given the attempt up. */
  getLateOutcome?(): Promise<LateOutcome | undefined>;
}

/** An attempt in progress. `result` is set once `done` resolves. */
export interface RunningAttempt {
  attempt: Attempt;
  done: Promise<AttemptResult>;
  result?: AttemptResult;
}

/** In "local" mode only a read that is known to be fast is executed. */
export function startAttempt(attempt: Attempt, mode: "local" | "regular"): RunningAttempt {
  const running: RunningAttempt = {
    attempt,
    done: runAttempt(attempt, mode).then((result) => {
      running.result = { callId: attempt.call.id, ...result };
      return running.result;
    }),
  };
  return running;
}

async function runAttempt(attempt: Attempt, mode: "local" | "regular"): Promise<Omit<AttemptResult, "callId">> {
  const { call, services } = attempt;
  if (call.wait) {
    const { fact, args } = await resumeTool(attempt, mode);
    // The workflow repeats a local attempt that did not start as a regular one.
    return fact.type === "notStarted" ? { fact } : toReport(attempt, args, fact, getNextAction(call, fact));
  }
  const authorization = await authorizeToolCall(attempt);
  // Another run's result, which this agent's `afterTool` has not seen.
  if (authorization.type === "duplicate") {
    const fact = { type: "returned", result: authorization.result } as const;
    return toReport(attempt, authorization.args, fact, getNextAction(call, fact));
  }
  if (authorization.type !== "authorized") {
    const action = getNextAction(call, authorization);
    const getLateOutcome = () => toLateOutcome(attempt, call.args, authorization);
    return {
      ...(action.type === "record" ? createRecordedResult(call, action) : { fact: authorization }),
      getLateOutcome,
    };
  }
  const { tool, args } = authorization;
  if (mode === "local" && !canRunLocally(services, tool)) return { fact: { type: "notStarted", reason: "notLocal" } };
  const started = { ...createToolStartedEntry(call), at: toTimestamp() };
  const { fact, lateFact } = await executeTool(attempt, tool, args, mode);
  const action = getNextAction(call, fact);
  const report = await toReport(attempt, args, fact, action);
  if (attempt.lease && lateFact) {
    services.timedOutBodies.addBody(lateFact, call.plan.timeout, async (late) => {
      // Once the call has been retried, only a result of this attempt still says anything about it.
      if (action.type === "dispatch" && late.type !== "returned") return;
      await sendLateOutcome(services, attempt.ctx.runId, call, await toLateOutcome(attempt, args, late));
    });
  }
  return { started, ...report, getLateOutcome: () => toLateOutcome(attempt, args, fact, report.completed) };
}

/** Whatever leaves the worker has passed through `afterTool`. */
async function toReport(
  attempt: Attempt,
  args: unknown,
  fact: Fact,
  action: Action,
): Promise<Pick<AttemptResult, "fact" | "completed">> {
  if (action.type === "record") {
    const recorded = await finalizeResult(attempt, args, action);
    return { fact: recorded.fact, completed: { ...recorded.completed, at: toTimestamp() } };
  }
  if (action.type === "suspend" && action.suspension.type === "resolution") {
    const { reason, body } = action.suspension;
    const result = await prepareResult(attempt, args, action.suspension.result);
    return { fact: { type: "inDoubt", result, reason: appendErrorMessage(attempt, reason, result), body } };
  }
  return { fact: fact.type === "threw" ? { ...fact, error: undefined } : fact };
}

/** What `fact` tells an in-doubt record. If it proves only that the body has ended, `verify` is asked. */
async function toLateOutcome(
  attempt: Attempt,
  args: unknown,
  fact: Fact,
  prepared?: CallResult,
): Promise<LateOutcome | undefined> {
  const outcome = getKnownOutcome(attempt.call, fact);
  if (outcome === "not_applied") return createResolution(outcome, "worker");
  const verifyCall = async (): Promise<StoredResolution | undefined> => {
    const resolution = await runVerify(attempt);
    return resolution?.outcome === "not_applied" && attempt.call.earlierBody ? undefined : resolution;
  };
  if (fact.type !== "returned") return fact.type === "threw" ? ((await verifyCall()) ?? fact.error?.type) : undefined;
  const { status, code, content, json, ui, error, note, isApplied, hookEffect, editNote } =
    prepared ?? (await prepareResult(attempt, args, fact.result));
  const result = { status, code, content, json, ui, error, note, isApplied, hookEffect, editNote };
  return outcome ? createResolution(outcome, "worker", result) : ((await verifyCall()) ?? formatResult(result));
}
