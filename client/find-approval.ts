import { type Approval, getDeadlines, parseApprovalRunId, validateVote } from "../protocol/approval.js";
import { type ApprovalRecord, reduceApprovalRecords } from "../protocol/approval-record.js";
import { workflowTypes } from "../protocol/stored-names.js";
import { decodeVoteSignal, readPendingApprovals } from "../store/approvals.js";
import { readHistoryReverse } from "../store/history.js";
import { readJournal } from "../store/journal.js";
import { type ExecutionInfo, getExecutionInfo, toExecution } from "../store/runs.js";
import type { Store } from "../store/store.js";

/** An approval request's latest stored state, and its run's `info` from just before that was read. */
export async function findApproval(
  store: Store,
  id: string,
): Promise<{ record: ApprovalRecord; info: ExecutionInfo } | undefined> {
  const runId = parseApprovalRunId(id);
  const info = runId ? await getExecutionInfo(store, runId) : undefined;
  if (info?.type?.name !== workflowTypes.run) return undefined;
  const pending = (await readPendingApprovals(store, info)).find((approval) => approval.id === id);
  if (pending) return { record: { ...pending, status: "pending" }, info };
  const records = new Map<string, ApprovalRecord>();
  for await (const { entries } of readJournal(store, runId)) {
    for (const { entry } of entries) reduceApprovalRecords(records, entry);
    if ((records.get(id)?.status ?? "pending") !== "pending") break;
  }
  const record = records.get(id);
  return record && { record, info };
}

/** Whether a pending request is past its deadline, and has no timely vote that a worker has yet to apply. */
export async function isCertainToExpire(store: Store, info: ExecutionInfo, approval: Approval): Promise<boolean> {
  if (Date.now() < getDeadlines(approval).expiry) return false;
  for await (const event of readHistoryReverse(store, toExecution(info))) {
    const vote = await decodeVoteSignal(event);
    if (vote?.approvalId !== approval.id || validateVote(approval, vote)) continue;
    if (!approval.votes.some(({ at, user }) => at === vote.at && user.id === vote.user.id)) return false;
  }
  return true;
}
