// The only place that decides retry, backoff, redispatch and whether a call is in doubt.
import { truncateWithEllipsis } from "./content.js";
import { formatExcess } from "./cumulative-limit.js";
import type { Failure } from "./errors.js";
import type { CallResult, ToolCompleted } from "./events.js";
import { FORMAT_1_BACKOFF } from "./format-1.js";
import type { CallOutcome, StoredResolution } from "./in-doubt-record.js";
import { limits } from "./limits.js";
import { formatDuration, getBackoffDelay } from "./time.js";
import type {
  Action,
  Backoff,
  Fact,
  NotStartedReason,
  PendingToolCall,
  RecordAction,
  RetrySettings,
  UnknownOutcome,
} from "./tool-call.js";
import { createNotExecutedResult, TOOL_RESULT_MESSAGES as MESSAGES } from "./tool-result-messages.js";
import { beginWait, endWait, type PendingWait, toWaitOutcome } from "./wait.js";

type FactOf<Type extends Fact["type"]> = Extract<Fact, { type: Type }>;

/**
 * The total delay of `redispatchCount` dispatches to workers that lack the agent. Temporal gives a task to the oldest poll, and
 * a worker has ten, so the first 40 follow each other quickly. The rest make `limits.redispatches` last 5 minutes.
 */
export const getAgentUnknownWaitMs = (redispatchCount: number): number =>
  Math.min(redispatchCount, 40) * 200 + Math.max(redispatchCount - 40, 0) * 5000;

/** A reason that is not listed is dispatched again immediately. */
const REDISPATCH_DELAYS: Partial<Record<NotStartedReason, (redispatchCount: number) => number>> = {
  runUnreadable: (count) => getBackoffDelay(count, 1000, 30_000),
  requestUnreadable: (count) => getBackoffDelay(count, 5000, 30_000),
  agentUnknown: (count) => getAgentUnknownWaitMs(count) - getAgentUnknownWaitMs(count - 1),
};

const UNAVAILABLE: CallResult = { status: "error", code: "unavailable", content: MESSAGES.unavailable };

/**
 * Pure, so that a tool activity and the workflow reach the same answer. The activity performs a `record` action itself,
 * because a result must pass through `afterTool` before it is stored; it reports any other fact to the workflow.
 */
export function getNextAction(call: PendingToolCall, fact: FactOf<"returned" | "subAgentFailed">): RecordAction;
export function getNextAction(call: PendingToolCall, fact: Fact): Action;
export function getNextAction(call: PendingToolCall, fact: Fact): Action {
  switch (fact.type) {
    case "returned":
      return fact.result.status === "error" &&
        fact.result.code !== "unstorable" &&
        call.claims &&
        call.plan.effect !== "read"
        ? handleUnknownOutcome(call, call.plan, {
            result: fact.result,
            reason: "It ran, and returned `isError`.",
            body: "ended",
          })
        : { type: "record", result: fact.result };
    case "returnedWait":
      return { type: "suspend", suspension: { type: "wait" }, update: beginWait(call, fact.request) };
    case "waitEnded":
      return { type: "dispatch", update: endWait(call, fact.end) };
    case "noResume":
      return recordWaitOutcome(call, call.wait as PendingWait);
    case "carried":
      return { type: "carry" };
    case "restored": {
      if (call.wait) return { type: "suspend", suspension: { type: "wait", isCarried: fact.isCarried } };
      if (!call.openRequest) return { type: "suspend", suspension: { type: "key" } };
      const { args, policy } = call.openRequest.approval;
      return { type: "suspend", suspension: { type: "approval", args, policy } };
    }
    case "threw":
      return handleThrow(call, fact);
    case "timedOut": {
      const content = `The tool timed out after ${formatDuration(fact.timeout)}.`;
      const reason = fact.hasBodyEnded ? content : `${content} Its body may have kept running.`;
      const body = fact.hasBodyEnded ? "ended" : "running";
      const retry = fact.cancelled ? undefined : retryIfRepeatable(call, fact.tool, body);
      return retry ?? handleUnknownOutcome(call, fact.tool, { result: { status: "timeout", content }, reason, body });
    }
    case "abandoned":
      return { type: "record", result: { status: "cancelled", content: MESSAGES.abandoned } };
    case "workerSilent":
      return { type: "suspend", suspension: { type: "attemptReport" } };
    case "workerLost": {
      // A sub-agent's activity only authorizes the call.
      const effect = call.plan.subAgent ? "read" : call.plan.effect;
      const retry = retryIfRepeatable(call, { effect, ...(call.plan.backoff ?? FORMAT_1_BACKOFF) }, "lost");
      const result: CallResult = { status: "unknown", content: MESSAGES.lost };
      return retry ?? handleUnknownOutcome(call, call.plan, { result, reason: "Its worker was lost.", body: "lost" });
    }
    case "inDoubt":
      return handleUnknownOutcome(call, call.plan, fact);
    case "resolved":
      return handleResolution(call, fact.resolution);
    case "unresolved":
      return { type: "record", result: fact.result, doubt: fact.reason };
    case "notStarted":
      return handleNotStarted(call, fact);
    case "serverAvailable":
      // The delay matters if the server keeps failing calls, or if only some workers reach it.
      return { type: "dispatch", delay: getBackoffDelay(call.redispatchCount ?? 1, 100, 30_000) };
    case "rejected":
      return handleNotExecuted(call, fact.result);
    case "runStopped":
      return { ...recordNotExecuted(call, createNotExecutedResult("cancelled")), resumeAs: call };
    case "needsApproval":
      return { type: "suspend", suspension: { ...fact, type: "approval" } };
    case "approved":
      return handleApproval(call, fact);
    case "needsKey":
      // An earlier attempt may have taken effect under another idempotency key.
      if (call.uncertain && call.claims?.key?.claim.workflowId !== fact.need.claim.workflowId)
        return handleNotExecuted(call, createNotExecutedResult("blocked"));
      return { type: "suspend", suspension: { type: "key", need: fact.need } };
    case "needsLimits":
      return { type: "suspend", suspension: { type: "limits", needs: fact.needs } };
    case "claimed":
      return { type: "authorize" };
    case "limitExceeded":
      return handleLimitExceeded(call, fact);
    case "needsSubAgent":
      return { type: "suspend", suspension: { type: "subAgent", task: fact.task } };
    case "subAgentFailed":
      return handleSubAgentFailure(call, fact);
    case "recorded": {
      const { doubt, fatal } = fact;
      // `run.retry()` repeats the call that failed the run, under the same key, unless that would repeat a write.
      const isRepeatable = call.plan.effect !== "write" || call.delegated || call.wait;
      return { type: "complete", doubt, fatal, resumeAs: fatal && isRepeatable ? { ...call, attempt: 1 } : undefined };
    }
  }
}

/** What a fact that arrives after the call was recorded as in doubt proves about it, if anything. */
export function getKnownOutcome(call: PendingToolCall, fact: Fact): CallOutcome | undefined {
  // An error result may mean a partial effect, or none.
  if (fact.type === "returned")
    return fact.result.status === "ok" || fact.result.code === "unstorable" ? "applied" : undefined;
  if (call.uncertain) return undefined;
  const hadNoEffect =
    fact.type === "threw"
      ? fact.kind === "tell" || fact.kind === "retry"
      : fact.type === "notStarted" || fact.type === "rejected";
  return hadNoEffect ? "not_applied" : undefined;
}

/** A model can use a truncated result, but the caller of `invoke` cannot. */
export const isResultLost = ({ code }: CallResult): boolean => code === "too_large" || code === "unstorable";

/** An `invoke` fails on these results, and `run.retry()` then repeats the call, so a write then needs approval. */
export function getInvocationDoubt(call: PendingToolCall, result: ToolCompleted): string | undefined {
  if (call.plan.effect !== "write") return undefined;
  if (isResultLost(result)) return "It ran, but its result was lost.";
  const reportedError =
    result.status === "error" && !result.doubtful && result.code !== "unavailable" && result.code !== "not_applied";
  return reportedError ? "It ran, but reported an error." : undefined;
}

function handleApproval(call: PendingToolCall, { args, grant, repeats }: FactOf<"approved">): Action {
  const { plan, claims, limitGrants = [] } = call;
  const type = plan.hasClaims || claims || grant?.evidence !== undefined ? "authorize" : "dispatch";
  const grants = grant?.limit ? { limitGrants: [...limitGrants, grant] } : { grant, limitGrants: undefined };
  return { type, update: { args, repeats, ...grants } };
}

function handleLimitExceeded(call: PendingToolCall, { limit, approval }: FactOf<"limitExceeded">): Action {
  const problem = formatExcess(limit);
  if (!approval) return handleNotExecuted(call, createNotExecutedResult("blocked", problem));
  const policy = { summary: problem, ...approval.policy };
  return { type: "suspend", suspension: { type: "approval", ...approval, policy, limit } };
}

function recordWaitOutcome(call: PendingToolCall, wait: PendingWait): Action {
  const result: CallResult = { status: "ok", content: JSON.stringify(toWaitOutcome(wait)), json: true };
  if (wait.end?.type !== "timeout" || call.plan.effect === "read") return { type: "record", result };
  const reason = "It ran, and then its wait timed out.";
  return handleUnknownOutcome(call, call.plan, { result: { ...result, status: "timeout" }, reason, body: "running" });
}

function handleThrow(call: PendingToolCall, fact: FactOf<"threw">): Action {
  const { kind, tool, cancelled, error: { type, message } = { type: "Error", message: "" } } = fact;
  const error = { type, message: truncateWithEllipsis(message, 2000) };
  const result: CallResult = { status: "error", content: MESSAGES.threw, error };
  switch (kind) {
    case "tell": {
      const told: CallResult = { status: "error", content: message };
      // A key, a limit or a compensation would conclude that no attempt had an effect.
      return call.uncertain && !call.wait && (call.claims || call.plan.hasCompensate)
        ? handleUnknownOutcome(call, tool, { result: told, reason: MESSAGES.earlierAttempt, body: "ended" })
        : { type: "record", result: told };
    }
    case "safepoint":
      return handleNotExecuted(call, { status: "cancelled", content: MESSAGES.safepoint });
    case "retry": {
      const retry = cancelled ? undefined : retryIfAttemptsRemain(call, tool, false);
      return retry ?? handleNotExecuted(call, { ...UNAVAILABLE, error });
    }
    case "fail":
    case "crash": {
      const fatal: Failure = { code: kind === "fail" ? "tool_error" : "engine_error", message: error.message };
      // The model is not told what a write did before it failed the run, so a person must check after a retry.
      const earlierDoubt = call.uncertain ? MESSAGES.earlierAttempt : undefined;
      const doubt =
        tool.effect === "write" || (call.wait && call.uncertain)
          ? `It threw ${type}, which failed the run.`
          : earlierDoubt;
      return { type: "record", result, fatal, doubt };
    }
    default: {
      const outcome: UnknownOutcome = cancelled
        ? {
            result: { status: "unknown", content: MESSAGES.interrupted, error },
            reason: MESSAGES.interrupted,
            body: "ended",
          }
        : { result, reason: `It threw ${type}.`, body: "ended" };
      return (
        (cancelled ? undefined : retryIfRepeatable(call, tool, "ended")) ?? handleUnknownOutcome(call, tool, outcome)
      );
    }
  }
}

function handleNotStarted(
  call: PendingToolCall,
  { reason, plan, problem = "", deferral }: FactOf<"notStarted">,
): Action {
  if (deferral) return { type: "dispatch", delay: deferral.delayMs, update: { queuedAt: deferral.queuedAt } };
  // A deploy has made the tool a write, so it is no longer safe to repeat.
  if (call.uncertain && plan?.effect === "write") return handleNotExecuted(call, createNotExecutedResult("blocked"));
  // 0.1.0 did not count, and its histories must replay.
  const isCounted = reason !== "notLocal" && call.plan.backoff !== undefined;
  const redispatchCount = isCounted ? (call.redispatchCount ?? 0) + 1 : call.redispatchCount;
  if (isCounted && (call.redispatchCount ?? 0) >= limits.redispatches) {
    const message = `No worker started the call in ${limits.redispatches} dispatches. The last reason was "${reason}".`;
    return handleNotExecuted(call, { ...UNAVAILABLE, error: { type: "NotStarted", message } });
  }
  if (reason === "serverUnavailable")
    return { type: "suspend", suspension: { type: "toolServer", problem }, update: { redispatchCount } };
  const delay = REDISPATCH_DELAYS[reason]?.(redispatchCount ?? 1);
  return { type: "dispatch", delay, update: { ...(plan && { plan }), redispatchCount } };
}

function handleUnknownOutcome(
  call: PendingToolCall,
  tool: Pick<RetrySettings, "effect">,
  { result, reason, body }: UnknownOutcome,
): Action {
  if (call.wait && call.uncertain && call.plan.effect === "read")
    return { type: "record", result, doubt: `Its \`resume\` failed after its wait had consumed an event. ${reason}` };
  const isResolvedFirst = tool.effect !== "read" && (call.plan.verify || call.plan.inDoubt?.wait);
  if (!isResolvedFirst) return recordInDoubt(tool, result, reason);
  // What a waiting call has started elsewhere can still take effect, as a running body can.
  const leastCertainBody = call.wait ? "running" : (combineBodies(call, body) ?? "ended");
  return { type: "suspend", suspension: { type: "resolution", result, reason, body: leastCertainBody } };
}

function handleResolution(call: PendingToolCall, { outcome, by, result }: StoredResolution): Action {
  if (outcome === "applied")
    return { type: "record", result: result ?? { status: "ok", code: "empty", content: MESSAGES.applied } };
  // A person who says that nothing happened has not asked for another attempt; the model decides.
  const backoff = call.plan.backoff ?? FORMAT_1_BACKOFF;
  const retry =
    by === "person" || call.wait ? undefined : retryIfAttemptsRemain({ ...call, uncertain: false }, backoff, false);
  if (!retry) return { type: "record", result: { status: "error", code: "not_applied", content: MESSAGES.notApplied } };
  // A late result can still change the record to applied before the next attempt starts.
  const repeats = [...(call.repeats ?? []), ...(call.recordId ? [call.recordId] : [])];
  return { ...retry, update: { ...retry.update, repeats, earlierBody: undefined } };
}

function handleSubAgentFailure(call: PendingToolCall, fact: FactOf<"subAgentFailed">): RecordAction {
  const { code, message } = fact.error;
  const content = `The sub-agent stopped before it finished (${code}). It may have done part of the task.`;
  const result: CallResult = { status: "error", content, error: { type: code, message } };
  if (fact.runFailure) return { type: "record", result, fatal: fact.runFailure };
  // These two codes stop the whole tree. After any other failure the model decides what to do.
  if (code === "budget_exceeded" || code === "tool_error")
    return { type: "record", result, fatal: { code, message: `Sub-agent "${call.name}" stopped: ${message}` } };
  // The cause, such as an expired API key, may also fail this run's next turn. A retry then resumes both runs.
  const resumeAs = fact.retryable ? call : undefined;
  return { ...recordInDoubt(call.plan, result, `The sub-agent stopped part-way (${code}).`), resumeAs };
}

/** For an attempt that may have taken effect. */
function retryIfRepeatable(
  call: PendingToolCall,
  tool: RetrySettings,
  body: UnknownOutcome["body"],
): Action | undefined {
  // `resume` must be safe to repeat.
  if (call.wait) return retryIfAttemptsRemain(call, tool, false);
  if (tool.effect !== "idempotent")
    return tool.effect === "read" ? retryIfAttemptsRemain(call, tool, false) : undefined;
  const retry = retryIfAttemptsRemain(call, tool, true);
  return retry && { ...retry, update: { ...retry.update, earlierBody: combineBodies(call, body) } };
}

/** The least certain state among the call's bodies, or `undefined` if all have ended. */
const combineBodies = (
  { earlierBody }: PendingToolCall,
  body: UnknownOutcome["body"],
): PendingToolCall["earlierBody"] =>
  (["running", "lost"] as const).find((state) => state === body || state === earlierBody);

function retryIfAttemptsRemain(call: PendingToolCall, backoff: Backoff, uncertain: boolean): Action | undefined {
  if (call.attempt >= call.plan.attempts) return undefined;
  const delay = getBackoffDelay(call.attempt, backoff.delay, backoff.maxDelay);
  return { type: "dispatch", delay, update: { attempt: call.attempt + 1, uncertain: call.uncertain || uncertain } };
}

/** A read has no effect, so it is never in doubt. */
const recordInDoubt = (tool: Pick<RetrySettings, "effect">, result: CallResult, reason: string): RecordAction => ({
  type: "record",
  result,
  doubt: tool.effect === "read" ? undefined : reason,
});

function handleNotExecuted(call: PendingToolCall, notExecuted: CallResult): Action {
  const { result, doubt } = recordNotExecuted(call, notExecuted);
  return doubt
    ? handleUnknownOutcome(call, call.plan, { result, reason: doubt, body: "ended" })
    : { type: "record", result };
}

/** `result` says that nothing ran, which is false if an earlier attempt may have. */
function recordNotExecuted(call: PendingToolCall, result: CallResult): RecordAction {
  if (!call.uncertain) return { type: "record", result };
  const content = call.wait ? MESSAGES.unfinishedWait : MESSAGES.earlierAttempt;
  return { type: "record", result: { status: "unknown", content, error: result.error }, doubt: content };
}
