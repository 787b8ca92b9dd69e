import { type Approval, type ApprovalMetadata, isApproved } from "../../protocol/approval.js";
import { reopenApproval } from "../../protocol/approval-changes.js";
import type { Json } from "../../protocol/content.js";
import type { ToolCall } from "../../protocol/events.js";
import { type Doubt, isSameCall } from "../../protocol/in-doubt-calls.js";
import { isJsonEqual } from "../../protocol/json.js";
import { limits } from "../../protocol/limits.js";
import type { Policy } from "../../protocol/policy.js";
import type { Question } from "../../protocol/question.js";
import { toTimestamp } from "../../protocol/time.js";
import type { PendingToolCall, Suspension } from "../../protocol/tool-call.js";
import { ALREADY_APPLIED, createNotExecutedResult } from "../../protocol/tool-result-messages.js";
import { retryingActivities } from "../activities.js";
import type { RunParts } from "../run/components.js";
import type { SuspensionHandler } from "./suspension.js";
import { allocateApprovalId, collectVotes } from "./vote-collector.js";

/** Suspends a call until approvers decide. An approved call is dispatched again, and so authorized again. */
export const waitForApproval: SuspensionHandler<"approval"> = async (run, call, suspension) => {
  const { state } = call;
  const { openRequest } = state;
  if (run.stop.isStopped && !openRequest) return call.handleFact({ type: "runStopped" });
  // A request can wait for days, during which its amounts must not block other calls.
  if (state.claims?.limits && !state.uncertain) await run.claims.releaseLimits(state.claims);
  const doubts = openRequest?.doubts ?? run.calls.getBlockingDoubts(state);
  const request = openRequest?.approval ?? createCallRequest(run, state, suspension, doubts);
  // A sibling's approval can resolve the in-doubt call that blocked this one while it was being authorized.
  if (isApproved(request))
    return call.handleFact({ type: "approved", args: state.args, grant: state.grant, repeats: state.repeats });
  const getRepeatedIds = (args: Json): string[] =>
    doubts.flatMap((doubt) => (doubt.id && !doubt.applied && isSameCall(doubt, args) ? [doubt.id] : []));
  run.rollover.beginSuspension("approval");
  const { outcome, approval } = await collectVotes(run, request, {
    call: state,
    validateEdit: (args) =>
      retryingActivities.validateEdit(run.identity.scope, { ...state, args, grant: undefined, openRequest: undefined }),
    isObsolete: ({ args }) =>
      state.claims?.key?.reply?.status === "used" || getRepeatedIds(args).some((id) => run.calls.doubts[id]?.applied),
  });
  run.rollover.endSuspension();
  if (state.openRequest) state.openRequest.doubts = doubts;
  if (outcome === "carried") return call.handleFact({ type: "carried" });
  if (outcome === "cancelled")
    return call.handleFact(run.stop.isStopped ? { type: "runStopped" } : { type: "rejected", result: ALREADY_APPLIED });
  if (outcome !== "approved") {
    const note = outcome === "denied" && approval.votes.at(-1)?.note;
    const result = createNotExecutedResult(outcome, note ? `Their note: ${note}` : undefined);
    return call.handleFact({ type: "rejected", result });
  }
  if (state.claims?.key) state.claims.key.isStale = true;
  run.calls.acknowledgeDoubts(doubts, approval.args);
  const { args, schema: _schema, doubts: _doubts, ...grant } = approval;
  const repeats = [...(state.repeats ?? []), ...getRepeatedIds(args)];
  return call.handleFact({ type: "approved", args, grant, repeats: repeats.length > 0 ? repeats : undefined });
};

function createCallRequest(
  run: RunParts<"identity" | "state">,
  call: PendingToolCall,
  { args, policy, schema, limit }: Suspension & { type: "approval" },
  doubts: Doubt[],
): Approval {
  // A request to exceed a limit is separate from the tool's own.
  const grant = limit ? undefined : call.grant;
  const request = grant
    ? { ...reopenApproval(grant, policy, Date.now()), id: allocateApprovalId(run), replaces: grant.id }
    : createApprovalRequest(run, call, policy);
  return {
    ...requireDoubtRoles(request, call, doubts),
    args,
    // Earlier votes count only if approvers have no new information.
    votes: doubts.length === 0 && isJsonEqual(call.args, args) ? request.votes : [],
    schema,
    limit,
    doubts: doubts.length > 0 ? doubts.slice(0, limits.shownDoubts) : undefined,
    moreDoubts: Math.max(0, doubts.length - limits.shownDoubts) || undefined,
  };
}

/** `inDoubt.roles` apply on top of the tool's policy. Without either, the roles of the in-doubt call's approvers apply. */
function requireDoubtRoles(request: ApprovalMetadata, { plan }: PendingToolCall, doubts: Doubt[]): ApprovalMetadata {
  const { policy } = request;
  const inheritedRoles = policy.roles || policy.stages ? undefined : doubts.find((doubt) => doubt.roles)?.roles;
  const roles = doubts.length > 0 ? (plan.inDoubt?.roles ?? inheritedRoles) : undefined;
  if (!roles || isJsonEqual(roles, policy.roles)) return request;
  if (isJsonEqual(policy, {})) return { ...request, policy: { roles } };
  const { editable, allowSelf } = policy;
  return { ...request, earlierPolicies: [...(request.earlierPolicies ?? []), { roles, editable, allowSelf }] };
}

export function createQuestionRequest(
  run: RunParts<"identity" | "state">,
  { id, name }: Omit<ToolCall, "args">,
  { text, options, policy }: Question,
): Approval {
  const request = createApprovalRequest(run, { id, name, args: { question: text } }, { ...policy, summary: text });
  return { ...request, question: { text, options } };
}

function createApprovalRequest(
  run: RunParts<"identity" | "state">,
  call: ToolCall,
  { evidence, ...policy }: Policy,
): Approval {
  const { id: runId, input, actor } = run.identity;
  return {
    id: allocateApprovalId(run),
    runId,
    agent: input.agent,
    root: input.lineage?.root,
    callId: call.id,
    tool: call.name,
    args: call.args,
    policy,
    votes: [],
    evidence,
    requestedBy: actor.user,
    requestedAt: toTimestamp(),
    expiresAt: policy.expiresIn ? toTimestamp(Date.now() + policy.expiresIn) : undefined,
  };
}
