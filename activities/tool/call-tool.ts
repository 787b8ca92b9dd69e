// The tool activities. Each reports a fact about every call that it is given.

import { CompleteAsyncError } from "@temporalio/activity";
import type {
  ActivityScope,
  CallRequest,
  EditValidation,
  SubAgentOutcome,
  ToolCallRecord,
} from "../../protocol/activities.js";
import { getErrorMessage } from "../../protocol/errors.js";
import { getJsonByteLength } from "../../protocol/json.js";
import { limits } from "../../protocol/limits.js";
import { withTimeout } from "../../protocol/timeout.js";
import type { PendingToolCall } from "../../protocol/tool-call.js";
import { TOOL_RESULT_MESSAGES } from "../../protocol/tool-result-messages.js";
import { getCurrentExecution } from "../execution.js";
import { type ActivityLink, withHeartbeat } from "../heartbeat.js";
import { createJournalRecord, type Services } from "../services.js";
import { createUnknownAgentFailure, deferIfAgentUnknown } from "../unknown-agent.js";
import { normalizeArguments, validateArguments } from "./arguments.js";
import { Attempt, createAttempt } from "./attempt.js";
import { resolvePolicy } from "./authorize.js";
import { sendLateOutcome } from "./deliver.js";
import { LOCAL_EXECUTION_MILLIS } from "./dispatch-options.js";
import { createRecordedResult, finalizeResult } from "./finalize.js";
import { AttemptLease } from "./lease.js";
import { type AttemptResult, startAttempt } from "./run-attempt.js";

/** One attempt at one call. */
export const callTool = (services: Services, scope: ActivityScope, request: CallRequest): Promise<ToolCallRecord> =>
  withHeartbeat(async (heartbeat) => toRecord(services, scope, [await runCall(services, scope, request, heartbeat)]));

export const resumeTool = callTool;

/** One attempt at a call that has an effect. Its body starts only under a lease, and its result outlives the activity. */
export async function callFencedTool(
  services: Services,
  scope: ActivityScope,
  request: CallRequest,
): Promise<ToolCallRecord> {
  using lease = new AttemptLease(services, request.call);
  const result = await runCall(services, scope, request, lease);
  const record = toRecord(services, scope, [result]);
  const delivery = await lease.deliver(record);
  if (!delivery) return record;
  // The run may already have recorded the call as in doubt.
  if (delivery === "signal")
    await sendLateOutcome(services, getCurrentExecution().id, request.call, await result.getLateOutcome?.());
  throw new CompleteAsyncError();
}

/** Claims the attempt that `callToolsLocally` left running on this worker, if there is one. */
async function runCall(
  services: Services,
  scope: ActivityScope,
  request: CallRequest,
  link: ActivityLink,
): Promise<AttemptResult> {
  const { call } = request;
  const metadata = await services.conversationCache.getRunMetadata().catch(() => undefined);
  // Nothing has run, so the activity must not fail, which would mean a lost worker.
  if (!metadata) return { callId: call.id, fact: { type: "notStarted", reason: "runUnreadable" } };
  const claimed = services.inFlightAttempts.claim(call);
  const claimedResult = claimed && (await claimed.attempt.attach(link, claimed.done));
  // The activity's scheduled event is the call's start, so a claimed result must not keep an earlier timestamp.
  if (claimedResult && claimedResult.fact.type !== "notStarted")
    return {
      ...claimedResult,
      started: undefined,
      completed: claimedResult.completed && { ...claimedResult.completed, at: undefined },
    };
  const attempt = new Attempt(services, scope, metadata, request, link instanceof AttemptLease ? link : undefined);
  return { ...(await attempt.attach(link, startAttempt(attempt, "regular").done)), started: undefined };
}

/** Reports on the calls that finish within `LOCAL_EXECUTION_MILLIS`. The others keep running until an activity claims them. */
export async function callToolsLocally(
  services: Services,
  scope: ActivityScope,
  requests: CallRequest[],
): Promise<ToolCallRecord> {
  const { inFlightAttempts, conversationCache } = services;
  const metadata = await conversationCache.getRunMetadata();
  const attempts = requests.map(
    (request) =>
      inFlightAttempts.claim(request.call) ?? startAttempt(new Attempt(services, scope, metadata, request), "local"),
  );
  await withTimeout(Promise.all(attempts.map(({ done }) => done)), LOCAL_EXECUTION_MILLIS, () => []);
  const results: AttemptResult[] = [];
  let remainingBytes: number = limits.perTask;
  for (const running of attempts) {
    const { result } = running;
    const bytes = result ? getJsonByteLength(result) : Infinity;
    if (result && bytes <= remainingBytes) {
      results.push(result);
      remainingBytes -= bytes;
    } else inFlightAttempts.register(running);
  }
  return toRecord(services, scope, results);
}

export function authorizeCall(services: Services, scope: ActivityScope, request: CallRequest): Promise<ToolCallRecord> {
  return withHeartbeat(async (heartbeat) => {
    const { attempt, done } =
      services.inFlightAttempts.claim(request.call) ??
      startAttempt(await createAttempt(services, scope, request), "local");
    return toRecord(services, scope, [await attempt.attach(heartbeat, done)]);
  });
}

export function validateEdit(services: Services, scope: ActivityScope, call: PendingToolCall): Promise<EditValidation> {
  deferIfAgentUnknown(services, scope);
  return withHeartbeat(async () => {
    const { tool, ctx } = await createAttempt(services, scope, { call, among: 1 });
    if (!tool) return { problem: `The tool "${call.name}" is no longer deployed.` };
    // It would be sent under the same idempotency key, and under limits that were reserved for the old arguments.
    if (call.uncertain)
      return {
        problem:
          "An earlier attempt at this call may have taken effect, so it cannot be edited. Approve it as it is, or deny it.",
      };
    try {
      const parsed = await validateArguments(tool, call.args);
      if ("problem" in parsed) return { problem: `The edited arguments do not fit the tool: ${parsed.problem}` };
      const args = await normalizeArguments(tool, call.args, parsed.value);
      return { args, policy: await resolvePolicy(tool, parsed.value, ctx) };
    } catch (error) {
      return { problem: `The edited arguments could not be checked: ${getErrorMessage(error)}` };
    }
  });
}

export function recordSubAgentResult(
  services: Services,
  scope: ActivityScope,
  request: CallRequest,
  outcome: SubAgentOutcome,
): Promise<ToolCallRecord> {
  deferIfAgentUnknown(services, scope);
  const { id: callId, args } = request.call;
  return withHeartbeat(async () => {
    const attempt = await createAttempt(services, scope, request);
    // Without the agent there is no `afterTool`, so the run fails, and `run.retry()` reads the result again.
    const { fact, completed } = attempt.agent
      ? await finalizeResult(attempt, args, outcome)
      : createRecordedResult(request.call, {
          result: { status: "error", content: TOOL_RESULT_MESSAGES.withheld },
          fatal: createUnknownAgentFailure(services, scope.agent),
        });
    return toRecord(services, scope, [{ callId, fact, completed: { ...completed, usage: outcome.usage } }]);
  });
}

function toRecord(services: Services, scope: ActivityScope, results: AttemptResult[]): ToolCallRecord {
  const entries = [...results.map(({ started }) => started), ...results.map(({ completed }) => completed)];
  return {
    ...createJournalRecord(
      services,
      scope,
      entries.filter((entry) => entry !== undefined),
    ),
    facts: Object.fromEntries(results.map(({ callId, fact }) => [callId, fact])),
  };
}
