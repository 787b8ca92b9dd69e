// What the command line and the console show of an approval request's stages and evidence.
import { type Approval, findStagedPolicy, getProgress, getStages, type Vote } from "./approval.js";
import { diffJson, type JsonChange } from "./json-diff.js";
import type { ApprovalStage } from "./policy.js";

/** The stage in which `vote` counts, starting at 1. */
export function getVoteStage(approval: Approval, { decision, user }: Vote): number | undefined {
  const policy = decision === "approve" ? findStagedPolicy(approval) : undefined;
  const index = policy && getProgress(approval, policy).voters.get(user.id);
  return index === undefined ? undefined : index + 1;
}

/** The stages after the open one. */
export function getLaterStages(approval: Approval): (ApprovalStage & { number: number })[] {
  const policy = findStagedPolicy(approval);
  if (!policy) return [];
  const stages = getStages(policy).map((stage, index) => ({ ...stage, number: index + 1 }));
  return stages.slice(getProgress(approval, policy).index + 1);
}

export const formatStage = ({ number, count }: NonNullable<Approval["stage"]>): string => `stage ${number} of ${count}`;

/** How the evidence differs from that of the request that this one replaces. */
export const getEvidenceChanges = ({ previousEvidence, evidence }: Approval): JsonChange[] =>
  previousEvidence === undefined ? [] : diffJson(previousEvidence, evidence);
