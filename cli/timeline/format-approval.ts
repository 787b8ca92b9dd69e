// Formats an approval request for the terminal.

import { type Approval, getUnmetQuorums, type Vote } from "../../protocol/approval.js";
import { formatStage, getEvidenceChanges, getLaterStages, getVoteStage } from "../../protocol/approval-view.js";
import type { Json } from "../../protocol/content.js";
import { formatCount } from "../../protocol/format.js";
import { formatLimitCharge } from "../../protocol/format-rules.js";
import type { Doubt } from "../../protocol/in-doubt-calls.js";
import type { JsonChange } from "../../protocol/json-diff.js";
import { formatLocalTime, joinWithSeparator } from "../format.js";
import { toTerminalSafeJson } from "../sanitize.js";

/** Formats the votes that `approval` still needs, the votes it has, and its expiry time. */
export function formatApprovalRequirements(approval: Approval): string {
  const formatQuorum = (count: number, roles?: string[]): string =>
    `${formatCount(count, approval.question ? "answer" : "approval")}${roles ? ` from ${roles.join(" or ")}` : ""}`;
  const formatVoter = (vote: Vote): string => {
    const stage = getVoteStage(approval, vote);
    return stage ? `${vote.user.id} (stage ${stage})` : vote.user.id;
  };
  const quorums = getUnmetQuorums(approval).map(({ missing, roles }) => formatQuorum(missing, roles));
  const stageLabel = approval.stage ? ` in ${formatStage(approval.stage)}` : "";
  return joinWithSeparator(
    quorums.length > 0 ? [...new Set(quorums)].join(" and ") + stageLabel : "nothing more",
    ...getLaterStages(approval).map(({ quorum = 1, roles }) => `then ${formatQuorum(quorum, roles)}`),
    approval.votes.length > 0 && `has ${approval.votes.map(formatVoter).join(", ")}`,
    approval.expiresAt && `expires ${formatLocalTime(approval.expiresAt)}`,
  );
}

const formatDoubt = ({ id, args, reason, applied }: Doubt): string[] => [
  applied
    ? `ALREADY APPLIED: an earlier call, ${toTerminalSafeJson(args)}, took effect. Approving repeats that effect.`
    : `CHECK FIRST: an earlier call, ${toTerminalSafeJson(args)}, may have run. ${reason}`,
  ...(id ? [`in-doubt call: ${id}`] : []),
];

function formatEvidenceChange({ path, before, after }: JsonChange): string {
  const formatValue = (value?: Json): string => (value === undefined ? "(not set)" : toTerminalSafeJson(value));
  return `EVIDENCE CHANGED: ${path && `${path}: `}${formatValue(before)} → ${formatValue(after)}`;
}

/** Returns the lines that an approver must see. Arguments and evidence are never truncated. */
export function formatApprovalDetails(approval: Approval): string[] {
  const { question, policy, args, proposedArgs, evidence, limit, doubts = [], moreDoubts } = approval;
  if (question) return [question.text, ...(question.options ? [`options: ${question.options.join(", ")}`] : [])];
  return [
    ...(policy.summary ? [policy.summary.replace(/\s+/g, " ")] : []),
    `arguments: ${toTerminalSafeJson(args)}`,
    ...(proposedArgs === undefined ? [] : [`edited from: ${toTerminalSafeJson(proposedArgs)}`]),
    ...(evidence === undefined ? [] : [`evidence: ${toTerminalSafeJson(evidence)}`]),
    ...getEvidenceChanges(approval).map(formatEvidenceChange),
    ...(limit ? [`OVER LIMIT: it needs ${formatLimitCharge(limit)}`] : []),
    ...doubts.flatMap(formatDoubt),
    ...(moreDoubts ? [`CHECK FIRST: ${formatCount(moreDoubts, "more call")} may have run.`] : []),
  ];
}
