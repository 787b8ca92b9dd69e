import type { VoteResult } from "perdure/client";
import type { Approval } from "../../../protocol/approval.js";
import type { Json } from "../../../protocol/content.js";
import { encodePath, sendJson } from "../lib/api.js";
import type { Decision } from "./vote-eligibility.js";

export const submitVote = (
  { id }: Approval,
  decision: Decision,
  body: { note?: string; answer?: string; args?: Json },
): Promise<VoteResult> => sendJson(encodePath`approvals/${id}/${decision}`, body);

export const VOTE_STATUS_LABELS: Record<VoteResult["status"], string> = {
  approved: "Approved",
  denied: "Denied",
  counted: "Your approval is counted; more are needed",
  unconfirmed: "Your vote is stored, and will be validated when a worker is up",
};
