// Client-side checks of who may vote, used to disable buttons. The workflow validates every vote again.

import * as rules from "../../../protocol/approval.js";
import { getEvidenceChanges } from "../../../protocol/approval-view.js";
import type { User } from "../../../protocol/content.js";
import { toTimestamp } from "../../../protocol/time.js";
import { requiresOperatorToApprove } from "../../api/permissions.js";
import type { ConsoleStatus } from "../../api/types.js";
import { escapeInvisibleCharacters, humanizeIdentifier } from "../lib/format.js";

export type Decision = rules.Vote["decision"];

export const getApprovalTitle = ({ question, policy, tool }: rules.Approval): string =>
  escapeInvisibleCharacters(question?.text ?? policy.summary ?? humanizeIdentifier(tool));

export const hasInDoubtCalls = ({ doubts }: rules.Approval): boolean => Boolean(doubts?.length);

export const hasChangedEvidence = (approval: rules.Approval): boolean => getEvidenceChanges(approval).length > 0;

export const getMissingVoteCount = (approval: rules.Approval): number =>
  Math.max(...rules.getPolicies(approval).map((policy) => rules.countMissingVotes(approval, policy)));

const createVoteSignal = (approval: rules.Approval, user: User, decision: Decision): rules.VoteSignal => ({
  id: "",
  approvalId: approval.id,
  decision,
  user,
  at: toTimestamp(),
  answer: approval.question?.options?.[0],
});

/** Returns the reason that a vote by `caller` would be rejected, or `undefined` if it would be accepted. */
export function getVoteRejectionMessage(
  approval: rules.Approval,
  caller: ConsoleStatus | undefined,
  decision: Decision,
): string | undefined {
  if (!caller) return undefined;
  if (decision === "approve" && !caller.operator && requiresOperatorToApprove(approval))
    return "Only an operator may approve a possible repeat of an in-doubt call.";
  return rules.validateVote(approval, createVoteSignal(approval, caller.user, decision))?.message;
}

export const hasApproved = (approval: rules.Approval, user?: User): boolean =>
  !!user &&
  approval.votes.some((vote) => vote.user.id === user.id) &&
  rules.isDuplicateVote(approval, createVoteSignal(approval, user, "approve"));

export const needsApprovalFrom = (approval: rules.Approval, caller?: ConsoleStatus): boolean =>
  !getVoteRejectionMessage(approval, caller, "approve") && !hasApproved(approval, caller?.user);

/** Bulk approval excludes what needs an answer, a confirmation, or a look at a warning. */
export const requiresIndividualReview = (approval: rules.Approval): boolean =>
  hasInDoubtCalls(approval) || hasChangedEvidence(approval) || !!approval.limit || !!approval.question;
