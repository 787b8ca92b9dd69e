import { ServerUnavailableError } from "../../agent/mcp/errors.js";
import type { ResolvedTool } from "../../agent/resolved-tool.js";
import { getErrorMessage, getErrorName, getToolErrorKind } from "../../protocol/errors.js";
import { withTimeout } from "../../protocol/timeout.js";
import type { Fact } from "../../protocol/tool-call.js";
import { getNextAction } from "../../protocol/tool-call-state-machine.js";
import { createNotExecutedResult } from "../../protocol/tool-result-messages.js";
import { toWaitOutcome } from "../../protocol/wait.js";
// biome-ignore lint/style/noRestrictedImports: this override imports nothing of the worker
import { extendFetchTimeouts } from "../../worker/overrides/fetch-timeouts.js";
import { markFailed, withSpan } from "../tracing.js";
import type { Attempt } from "./attempt.js";
import { LOCAL_EXECUTION_MILLIS } from "./dispatch-options.js";
import { type BodyOutcome, callBody, checkWaitSize } from "./result.js";

/** How long a timed-out body gets to obey `ctx.signal`, so that a "not_applied" from `verify` can be trusted. */
const ABORT_GRACE_MS = 1000;

/** Short, because a write sends no heartbeat meanwhile. */
const MAX_QUOTA_WAIT_MS = 2000;

export interface Execution {
  fact: Fact;
  /** After a timeout on the event loop: how the body ends, if it ever does. */
  lateFact?: Promise<Fact>;
}

/** Runs the tool's body or, after a wait, its `resume` once, when it is its turn. A local activity holds no slot. */
export async function executeTool(
  attempt: Attempt,
  tool: ResolvedTool,
  args: unknown,
  mode: "local" | "regular",
): Promise<Execution> {
  if (mode === "local") return executeInSpan(attempt, tool, args);
  const { call, ctx, priority, services } = attempt;
  const { queuedAt = Date.now() } = call;
  const queuedCall = { id: `${ctx.runId}.${call.id}`, priority, queuedAt, tokens: 0, maxWaitMs: MAX_QUOTA_WAIT_MS };
  // After a heartbeat, a lost worker would leave the waiting call in doubt.
  if (tool.rateLimit) attempt.lease?.postponeFirstHeartbeat(MAX_QUOTA_WAIT_MS + 500);
  const admission = await services.quotas.admit(tool.rateLimit?.name, queuedCall, ctx.signal);
  if ("delayMs" in admission)
    return { fact: { type: "notStarted", reason: "deferred", deferral: { ...admission, queuedAt } } };
  return executeInSpan(attempt, tool, args).finally(admission.finish);
}

function executeInSpan(attempt: Attempt, tool: ResolvedTool, args: unknown): Promise<Execution> {
  const attributes = {
    "gen_ai.tool.name": tool.name,
    "gen_ai.tool.call.id": attempt.call.id,
    "gen_ai.tool.type": "function",
    "perdure.run.id": attempt.ctx.runId,
  };
  return withSpan("execute_tool", tool.name, attributes, attempt.scope.trace, async (span) => {
    const startedAt = performance.now();
    const { outcome, bodyEnd } = runBody(attempt, tool, args);
    const fact = toFact(attempt, tool, await outcome);
    const isSlow = performance.now() - startedAt > LOCAL_EXECUTION_MILLIS;
    if (!attempt.call.wait) attempt.services.slowTools[isSlow ? "add" : "delete"](tool);
    const lateFact =
      fact.type === "timedOut" && !tool.thread ? bodyEnd.then((end) => toFact(attempt, tool, end)) : undefined;
    // A terminated thread still finishes its native call, so its end is never known.
    if (fact.type === "timedOut" && lateFact && tool.verify)
      fact.hasBodyEnded = await withTimeout(
        bodyEnd.then(() => true),
        ABORT_GRACE_MS,
        () => false,
      );
    const action = getNextAction(attempt.call, fact);
    const status = action.type === "record" ? action.result.status : action.type === "suspend" ? "unknown" : "retried";
    if (status !== "ok" && fact.type !== "returnedWait") markFailed(span, status);
    return { fact, lateFact };
  });
}

/** `outcome` resolves at the end of the body, or earlier if the worker stops waiting for it. */
function runBody(
  attempt: Attempt,
  tool: ResolvedTool,
  args: unknown,
): Record<"outcome" | "bodyEnd", Promise<BodyOutcome>> {
  const { promise: outcome, resolve } = Promise.withResolvers<BodyOutcome>();
  const abandoned = new AbortController();
  let timer: NodeJS.Timeout | undefined;
  const abandonBody = (reason: BodyOutcome): void => {
    resolve(reason);
    abandoned.abort();
  };
  const startTimer = (): void => {
    timer = setTimeout(() => {
      abandonBody("timeout");
      attempt.interrupt("timeout");
    }, tool.timeout);
  };
  // A cancelled read's result is not needed. Any other call is awaited, so that its real outcome is recorded.
  if (tool.effect === "read") attempt.ctx.signal.addEventListener("abort", () => abandonBody("abandoned"));
  const bodyEnd = invokeBody(attempt, tool, args, abandoned.signal, startTimer).catch((error: unknown) => ({ error }));
  void bodyEnd.then(resolve);
  return { outcome: outcome.finally(() => clearTimeout(timer)), bodyEnd };
}

async function invokeBody(
  { ctx, call, lease, services }: Attempt,
  tool: ResolvedTool,
  args: unknown,
  abandoned: AbortSignal,
  onStart: () => void,
): Promise<BodyOutcome> {
  const startBody = async (): Promise<BodyOutcome | undefined> => {
    if (ctx.signal.aborted) return "cancelled";
    // The fence. Nothing is awaited between this check and the body.
    if (lease && !lease.clock.mayStart) return undefined;
    if (tool.thread && !call.wait)
      return services.threadPool.run(tool, call.args, ctx, abandoned, onStart, lease?.clock);
    onStart();
    const invoke = (): unknown =>
      call.wait ? tool.resume?.(args, toWaitOutcome(call.wait), ctx) : tool.run(args, ctx);
    return callBody(() => extendFetchTimeouts(tool.timeout, invoke));
  };
  while (!lease || (await lease.acquire())) {
    const outcome = await services.bodyScheduler.run(startBody);
    if (outcome) return outcome;
  }
  return "noLease";
}

function toFact(
  { interruption, services, request }: Attempt,
  { effect, retry, timeout, resume }: ResolvedTool,
  outcome: BodyOutcome,
): Fact {
  if (outcome === "threadPoolBusy" || outcome === "noLease") return { type: "notStarted", reason: outcome };
  if (outcome === "abandoned" || outcome === "cancelled") {
    if (interruption === "shutdown") return { type: "notStarted", reason: "workerShutdown" };
    return outcome === "abandoned"
      ? { type: "abandoned" }
      : { type: "rejected", result: createNotExecutedResult("cancelled") };
  }
  const tool = { effect, delay: retry.delay, maxDelay: retry.maxDelay };
  const cancelled = interruption === "cancel" || undefined;
  if (outcome === "timeout") return { type: "timedOut", timeout, tool, cancelled };
  if ("result" in outcome) return { type: "returned", result: outcome.result };
  if ("wait" in outcome) {
    const error = checkWaitSize(outcome.wait, services.store.codec.hasStorage, request.among);
    return error
      ? { type: "threw", error, tool, cancelled }
      : { type: "returnedWait", request: { ...outcome.wait, hasResume: resume && true } };
  }
  const error = { type: getErrorName(outcome.error), message: getErrorMessage(outcome.error) };
  if (outcome.error instanceof ServerUnavailableError)
    return { type: "notStarted", reason: "serverUnavailable", problem: error.message };
  return { type: "threw", kind: getToolErrorKind(outcome.error), error, tool, cancelled };
}
