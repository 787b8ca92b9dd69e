// How an approval request changes with an edit, a new policy or new evidence.
import { type Approval, type ApprovalMetadata, getDeadlines, getPolicies } from "./approval.js";
import type { Json, JsonObject } from "./content.js";
import { isJsonEqual } from "./json.js";
import type { Policy } from "./policy.js";
import { toTimestamp } from "./time.js";

/** The path of a key that the schema stripped from an edit. A misspelled key must not approve the unedited value. */
export function findStrippedKey(input: unknown, parsed: unknown): string | undefined {
  if (typeof input !== "object" || typeof parsed !== "object" || !input || !parsed) return undefined;
  for (const [key, value] of Object.entries(input)) {
    if (!Object.hasOwn(parsed, key)) return key;
    const inner = findStrippedKey(value, (parsed as JsonObject)[key]);
    if (inner) return `${key}.${inner}`;
  }
  return undefined;
}

/**
 * Starts a new policy's escalation delay at `now`. Otherwise an edit to an old request would bypass the roles that the
 * new arguments require.
 */
function withEscalationStart(approval: ApprovalMetadata, policy: Policy, now: number): Policy {
  if (!policy.escalate) return policy;
  const equivalent = getPolicies(approval).find(({ roles, stages, escalate }) =>
    isJsonEqual([roles, stages, escalate], [policy.roles, policy.stages, policy.escalate]),
  );
  return { ...policy, since: equivalent ? equivalent.since : toTimestamp(now) };
}

/** Adds a policy to a request. Earlier policies still apply, and the deadline can only move earlier. */
function withPolicy(approval: ApprovalMetadata, { evidence, ...added }: Policy, now: number): ApprovalMetadata {
  const policy = withEscalationStart(approval, added, now);
  const isDifferent = (other: Policy): boolean => !isJsonEqual({ ...other, summary: "" }, { ...policy, summary: "" });
  const earlierPolicies = getPolicies(approval).filter(isDifferent);
  const expiry = Math.min(getDeadlines(approval).expiry, now + (policy.expiresIn ?? Infinity));
  return {
    ...approval,
    policy,
    earlierPolicies: earlierPolicies.length > 0 ? earlierPolicies : undefined,
    expiresAt: expiry === Infinity ? undefined : toTimestamp(expiry),
    evidence,
    previousEvidence: isJsonEqual(evidence, approval.evidence) ? undefined : (approval.evidence ?? null),
  };
}

/** Whether approvers have evidence to check that those of the replaced request did not see. */
export const hasNewEvidence = ({ evidence, previousEvidence }: ApprovalMetadata): boolean =>
  evidence !== undefined && previousEvidence !== undefined;

/** Reopens an approved request, with the shortest `expiresIn` of its policies counted from `now`. */
export function reopenApproval(grant: ApprovalMetadata, policy: Policy, now: number): ApprovalMetadata {
  const timeout = Math.min(...getPolicies(grant).map(({ expiresIn = Infinity }) => expiresIn));
  const expiresAt = timeout === Infinity ? undefined : toTimestamp(now + timeout);
  const reopened = withPolicy({ ...grant, expiresAt }, policy, now);
  return reopened.previousEvidence === undefined ? reopened : { ...reopened, votes: [] };
}

/** The request as it would be if it had been made `millis` earlier. */
export function backdateApproval(approval: Approval, millis: number): Approval {
  const backdate = (time?: string): string | undefined => time && toTimestamp(Date.parse(time) - millis);
  const backdatePolicy = (policy: Policy): Policy => ({ ...policy, since: backdate(policy.since) });
  return {
    ...approval,
    policy: backdatePolicy(approval.policy),
    earlierPolicies: approval.earlierPolicies?.map(backdatePolicy),
    requestedAt: backdate(approval.requestedAt) as string,
    expiresAt: backdate(approval.expiresAt),
    escalatedAt: backdate(approval.escalatedAt),
  };
}

/** The request after an edit: the new arguments, their policy, and no votes. Their limits are judged afresh. */
export function withEdit(approval: Approval, args: Json, policy: Policy | undefined, now: number): Approval {
  // The old summary describes the replaced arguments.
  const { summary: _, ...unchanged } = approval.policy;
  const proposedArgs = approval.proposedArgs ?? approval.args;
  return { ...withPolicy(approval, policy ?? unchanged, now), args, proposedArgs, votes: [], limit: undefined };
}
