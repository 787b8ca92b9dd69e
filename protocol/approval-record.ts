import { type Approval, toVote } from "./approval.js";
import { type ApprovalOutcome, closingTypes, type Entry } from "./events.js";

/** An approval request with its current status. */
export interface ApprovalRecord extends Approval {
  status: "pending" | "replaced" | ApprovalOutcome;
  /** The id of the request that replaced it after an edit. */
  replacedBy?: string;
}

/** Applies one journal entry of its run to a pending request. */
export function reduceApprovalRecord(record: ApprovalRecord, entry: Entry): ApprovalRecord {
  if (entry.type === "approval.requested" && entry.approval.replaces === record.id) {
    return { ...record, status: "replaced", replacedBy: entry.approval.id };
  }
  if (closingTypes.includes(entry.type)) return { ...record, status: "cancelled" };
  if (!("approvalId" in entry) || entry.approvalId !== record.id) return record;
  if (entry.type === "approval.decided") return { ...record, votes: entry.votes, status: entry.outcome };
  if (entry.type !== "approval.voted") return { ...record, ...entry.approval };
  return entry.isUncounted ? record : { ...record, votes: [...record.votes, toVote(entry)] };
}

/** Applies one journal entry to all of a run's requests, which `records` holds by id. */
export function reduceApprovalRecords(records: Map<string, ApprovalRecord>, entry: Entry): void {
  const affectedId =
    entry.type === "approval.requested" ? entry.approval.replaces : "approvalId" in entry && entry.approvalId;
  for (const id of closingTypes.includes(entry.type) ? records.keys() : [affectedId]) {
    const record = id && records.get(id);
    if (record && record.status === "pending") records.set(id, reduceApprovalRecord(record, entry));
  }
  if (entry.type === "approval.requested") records.set(entry.approval.id, { ...entry.approval, status: "pending" });
}
