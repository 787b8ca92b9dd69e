// The approval rules. They are pure, so the workflow, the tool activity and the client reach the same result.
import { isObject, type Json, type JsonObject, type User } from "./content.js";
import type { LimitCharge } from "./cumulative-limit.js";
import type { ApprovalErrorCode } from "./errors.js";
import type { Doubt } from "./in-doubt-calls.js";
import { isJsonEqual } from "./json.js";
import type { ApprovalStage, Policy } from "./policy.js";
import { toTimestamp } from "./time.js";

/** An approval request for a tool call, or a question. */
export interface Approval {
  id: string;
  runId: string;
  agent: string;
  /** The root run, if the request is a sub-agent's. */
  root?: { runId: string; agent: string };
  callId: string;
  tool: string;
  args: Json;
  /** The newest policy. */
  policy: Policy;
  /** Policies that applied before an edit or a deploy. They still do. */
  earlierPolicies?: Policy[];
  /** Approvals of exactly these arguments. */
  votes: Vote[];
  /** If a policy has `stages`: the one that the request is at, starting at 1, and their number. */
  stage?: { number: number; count: number };
  /** What the policy fetched for approvers to check. */
  evidence?: Json;
  /** Set if the request replaces one with other evidence: that evidence. */
  previousEvidence?: Json;
  /** Set if the request is to exceed a limit. */
  limit?: LimitCharge;
  requestedBy?: User;
  requestedAt: string;
  expiresAt?: string;
  /** When it last escalated. */
  escalatedAt?: string;
  /** Earlier calls of this tool that may have taken effect. */
  doubts?: Doubt[];
  /** The number of in-doubt calls that `doubts` omits. */
  moreDoubts?: number;
  /** The tool's JSON Schema, when the arguments can be edited. */
  schema?: JsonObject;
  /** The id of the request that this one replaces, after an edit or a stricter policy. */
  replaces?: string;
  /** The model's original arguments, if an approver has edited them. */
  proposedArgs?: Json;
  /** Set if the request is a question, from `waitForAnswer` or a workflow's `ask`. */
  question?: { text: string; options?: string[] };
}

/** An approval request without its arguments. An approved call carries it as `grant`. */
export type ApprovalMetadata = Omit<Approval, "args">;

/** The memo key of a run's pending requests. Above `limits.inboxMemo` its value is "in the journal". */
export const INBOX_MEMO = "approvals";
export type InboxMemo = Approval[] | "in the journal";

export interface Vote {
  decision: "approve" | "deny";
  user: User;
  /** When it reached Temporal, by the server's clock. */
  at: string;
  note?: string;
  answer?: string;
}

/** The payload of the vote signal. `at` is from the voter's clock; readers replace it with the server's timestamp. */
export interface VoteSignal extends Vote {
  id: string;
  approvalId: string;
  args?: Json;
}

export interface VoteRejection {
  code: ApprovalErrorCode;
  message: string;
}

export type VoteOutcome =
  { status: "approved" | "denied" | "counted"; approvalId: string } | { refusal: VoteRejection };

const MAX_TIMESTAMP = Date.UTC(9999, 0);

/** The id contains the run id, so that voting needs no visibility query. */
export const createApprovalId = (runId: string, serial: number): string => `${runId}~${serial}`;
export const parseApprovalRunId = (approvalId: string): string => String(approvalId).replace(/~\d+$/, "");

/** Anyone with access to Temporal can send a signal, and a malformed one must neither count nor fail the workflow task. */
export function isVoteSignal(value: unknown): value is VoteSignal {
  if (!isObject(value) || !isObject(value.user)) return false;
  const { id, approvalId, decision, user, note = "", answer = "" } = value;
  const { roles = [] } = user;
  const strings = [id, approvalId, user.id, note, answer, ...(Array.isArray(roles) ? roles : [null])];
  return (decision === "approve" || decision === "deny") && strings.every((text) => typeof text === "string");
}

export const toVote = ({ decision, user, at, note, answer }: Vote): Vote => ({ decision, user, at, note, answer });

export const getPolicies = (approval: ApprovalMetadata): Policy[] => [
  ...(approval.earlierPolicies ?? []),
  approval.policy,
];

const getEscalationTime = (approval: ApprovalMetadata, policy: Policy): number =>
  Date.parse(policy.since ?? approval.requestedAt) + (policy.escalate?.after ?? Infinity);

/** The epoch milliseconds of the next escalation and of expiry; `Infinity` for never. */
export function getDeadlines(approval: ApprovalMetadata): { escalation: number; expiry: number } {
  const { escalatedAt, expiresAt } = approval;
  const times = getPolicies(approval).map((policy) => getEscalationTime(approval, policy));
  return {
    escalation: Math.min(...times.filter((time) => !escalatedAt || time > Date.parse(escalatedAt))),
    expiry: expiresAt ? Date.parse(expiresAt) : Infinity,
  };
}

/** A policy without `stages` is its own only stage. */
export const getStages = (policy: Policy): ApprovalStage[] => policy.stages ?? [policy];

/** The roles that `stage` of `policy` accepts at the time `at`, or `undefined` if it accepts any user. */
function getStageRoles(
  approval: ApprovalMetadata,
  policy: Policy,
  stage: ApprovalStage,
  at: string,
): string[] | undefined {
  const added = Date.parse(at) >= getEscalationTime(approval, policy) ? (policy.escalate?.roles ?? []) : [];
  return stage.roles && [...stage.roles, ...added];
}

const hasStageRole = (approval: ApprovalMetadata, policy: Policy, stage: ApprovalStage, { user, at }: Vote): boolean =>
  getStageRoles(approval, policy, stage, at)?.some((role) => user.roles?.includes(role)) ?? true;

const isAllowedVoter = (approval: ApprovalMetadata, policy: Policy, { user }: Vote): boolean =>
  policy.allowSelf === true || user.id !== approval.requestedBy?.id;

export interface PolicyProgress {
  /** The first stage that lacks votes, or else the last. */
  stage: ApprovalStage;
  index: number;
  /** The number of additional distinct approvers that `stage` needs. */
  missing: number;
  /** By user id: the index of the stage in which they count. */
  voters: Map<string, number>;
}

/** Counts the request's votes in order, each for the stage that was open when it was cast. */
export function getProgress(approval: ApprovalMetadata, policy: Policy): PolicyProgress {
  const stages = getStages(policy);
  const voters = new Map<string, number>();
  let [index, count] = [0, 0];
  const getStage = (): ApprovalStage => stages[index] as ApprovalStage;
  for (const vote of approval.votes) {
    const isCounted = hasStageRole(approval, policy, getStage(), vote) && isAllowedVoter(approval, policy, vote);
    if (!isCounted || voters.has(vote.user.id)) continue;
    voters.set(vote.user.id, index);
    if (++count >= (getStage().quorum ?? 1) && index < stages.length - 1) [index, count] = [index + 1, 0];
  }
  return { stage: getStage(), index, missing: Math.max(0, (getStage().quorum ?? 1) - count), voters };
}

/** The policy that `approval.stage` refers to: the newest with stages that still needs votes. */
export function findStagedPolicy(approval: ApprovalMetadata): Policy | undefined {
  const staged = getPolicies(approval).filter(({ stages }) => stages);
  return staged.findLast((policy) => countMissingVotes(approval, policy) > 0) ?? staged.at(-1);
}

export function withStage<Request extends ApprovalMetadata>(approval: Request): Request {
  const policy = findStagedPolicy(approval);
  if (!policy) return approval;
  return { ...approval, stage: { number: getProgress(approval, policy).index + 1, count: getStages(policy).length } };
}

/** The roles that the open stage of `policy` accepts at the time `at`, or `undefined` if it accepts any user. */
const getPolicyRoles = (approval: ApprovalMetadata, policy: Policy, at: string): string[] | undefined =>
  getStageRoles(approval, policy, getProgress(approval, policy).stage, at);

/** The roles that may vote at the time `at`, or `undefined` if any user may. */
export function getEligibleRoles(approval: ApprovalMetadata, at: string = toTimestamp()): string[] | undefined {
  const lists = getPolicies(approval).map((policy) => getPolicyRoles(approval, policy, at));
  return lists.includes(undefined) ? undefined : [...new Set(lists.flatMap((roles) => roles ?? []))];
}

/** Every role that one of the request's policies accepts by now, or `undefined` if none names a role. */
export function getApproverRoles(approval: ApprovalMetadata): string[] | undefined {
  const roles = getPolicies(approval).flatMap((policy) =>
    getStages(policy).flatMap((stage) => getStageRoles(approval, policy, stage, toTimestamp()) ?? []),
  );
  return roles.length > 0 ? [...new Set(roles)] : undefined;
}

/** Whether the voter has a role in any stage, which is enough to deny. */
const hasPolicyRole = (approval: ApprovalMetadata, policy: Policy, vote: Vote): boolean =>
  getStages(policy).some((stage) => hasStageRole(approval, policy, stage, vote));

/** Whether the voter counts in the open stage of `policy`, by this vote or by an earlier one. */
function isVoteCounted(approval: ApprovalMetadata, policy: Policy, vote: Vote): boolean {
  const { stage, index, voters } = getProgress(approval, policy);
  const isInOtherStage = (voters.get(vote.user.id) ?? index) !== index;
  return !isInOtherStage && hasStageRole(approval, policy, stage, vote) && isAllowedVoter(approval, policy, vote);
}

/** The number of additional distinct approvers that `policy` needs, in all of its stages. */
export function countMissingVotes(approval: ApprovalMetadata, policy: Policy): number {
  const { index, missing } = getProgress(approval, policy);
  return getStages(policy)
    .slice(index + 1)
    .reduce((sum, { quorum = 1 }) => sum + quorum, missing);
}

/** For the open stage of each unmet policy: the number of missing approvers, and the roles that it accepts. */
export const getUnmetQuorums = (
  approval: ApprovalMetadata,
  at: string = toTimestamp(),
): { missing: number; roles?: string[] }[] =>
  getPolicies(approval)
    .map((policy) => ({ missing: getProgress(approval, policy).missing, roles: getPolicyRoles(approval, policy, at) }))
    .filter(({ missing }) => missing > 0);

export const isApproved = (approval: ApprovalMetadata): boolean => getUnmetQuorums(approval).length === 0;

export const isEditable = (approval: ApprovalMetadata): boolean =>
  getPolicies(approval).every((policy) => policy.editable);

export const isEdit = (approval: Approval, vote: VoteSignal): vote is VoteSignal & { args: Json } =>
  vote.decision === "approve" && vote.args !== undefined && !isJsonEqual(vote.args, approval.args);

/** Whether the same user's earlier vote already counts for every policy that this one would. */
export const isDuplicateVote = (approval: ApprovalMetadata, vote: Vote): boolean =>
  getPolicies(approval).every(
    (policy) => !isVoteCounted(approval, policy, vote) || getProgress(approval, policy).voters.has(vote.user.id),
  );

export const createExpiredRejection = ({ expiresAt }: ApprovalMetadata): VoteRejection => ({
  code: "expired",
  message: `The request expired at ${expiresAt}.`,
});

/** Returns the reason to reject `vote`, or `undefined` if it is valid. */
export function validateVote(approval: Approval, vote: VoteSignal): VoteRejection | undefined {
  const policies = getPolicies(approval);
  // After an outage the signal and the expiry timer arrive in one activation, so compare the vote's own timestamp.
  if (!(Date.parse(vote.at) < getDeadlines(approval).expiry)) return createExpiredRejection(approval);
  if (!policies.some((policy) => hasPolicyRole(approval, policy, vote))) {
    const roles = getEligibleRoles(approval, vote.at)?.join(", ");
    return { code: "forbidden", message: `${vote.user.id} has none of the roles that may vote: ${roles}.` };
  }
  if (vote.decision === "deny") return undefined;
  if (!policies.some((policy) => isVoteCounted(approval, policy, vote)) && !isRepeatOfEarlierStage(approval, vote)) {
    return { code: "forbidden", message: explainUncountedVote(approval, vote) };
  }
  if (isEdit(approval, vote) && !isEditable(approval)) {
    return {
      code: "forbidden",
      message: "The arguments of this request cannot be edited. Approve it as it is, or deny it.",
    };
  }
  const options = approval.question?.options;
  if (options && !options.includes(vote.answer ?? "")) {
    return { code: "invalid_args", message: `Give an answer, one of: ${options.join(", ")}.` };
  }
  return undefined;
}

/** A voter with a role in the open stage too is refused instead, so that they do not think that they have approved it. */
const isRepeatOfEarlierStage = (approval: Approval, vote: VoteSignal): boolean =>
  !isEdit(approval, vote) &&
  getPolicies(approval).some((policy) => {
    const { stage, voters } = getProgress(approval, policy);
    return policy.stages && voters.has(vote.user.id) && !hasStageRole(approval, policy, stage, vote);
  });

function explainUncountedVote(approval: Approval, vote: Vote): string {
  const { id } = vote.user;
  const policy = getPolicies(approval).findLast(
    (candidate) => hasPolicyRole(approval, candidate, vote) && isAllowedVoter(approval, candidate, vote),
  );
  if (!policy) return `${id} started this run, so someone else must approve.`;
  const { index, voters } = getProgress(approval, policy);
  const roles = getPolicyRoles(approval, policy, vote.at)?.join(" or ") ?? "anyone";
  const state = `The request is at stage ${index + 1} of ${getStages(policy).length}, which needs ${roles}`;
  const earlierIndex = voters.get(id);
  return earlierIndex === undefined
    ? `${state}, so ${id} cannot approve it now.`
    : `${state}. ${id} has approved in stage ${earlierIndex + 1}, and one person counts in one stage only.`;
}

/** An approver who sends `answer: "no"` does not mean to run the tool. */
export const validateAnswerField = (approval: Approval, vote: Vote): VoteRejection | undefined =>
  vote.decision === "approve" && vote.answer !== undefined && !approval.question
    ? {
        code: "invalid_args",
        message: `Request "${approval.id}" is for a call of ${approval.tool}, not a question, so it takes no \`answer\`. Approve it without one, or deny it.`,
      }
    : undefined;

/** Escalation only adds roles, so a vote satisfies the most policies just before expiry. */
const withLatestValidTime = (approval: ApprovalMetadata, vote: VoteSignal): VoteSignal => ({
  ...vote,
  at: toTimestamp(Math.min(getDeadlines(approval).expiry - 1, MAX_TIMESTAMP)),
});

/** A rejection that holds whatever the skew of the voter's clock. */
export function validateVoteAtAnyTime(approval: Approval, vote: VoteSignal): VoteRejection | undefined {
  const rejection = validateVote(approval, withLatestValidTime(approval, vote));
  return rejection && (validateVote(approval, vote) ?? rejection);
}

/** Whether `vote` repeats an approval that has been counted, and would change nothing at any time. */
export const isResentVote = (approval: Approval, vote: VoteSignal): boolean =>
  vote.decision === "approve" &&
  !isEdit(approval, vote) &&
  !validateVote(approval, vote) &&
  isDuplicateVote(approval, withLatestValidTime(approval, vote));
