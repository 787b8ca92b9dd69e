// Pending approval requests and the votes sent to them. Reading these needs no worker.
import { type Approval, INBOX_MEMO, type InboxMemo, isVoteSignal, type VoteSignal } from "../protocol/approval.js";
import { type ApprovalRecord, reduceApprovalRecords } from "../protocol/approval-record.js";
import type { Entry } from "../protocol/events.js";
import { getCarriedEntries, type RunInput } from "../protocol/run.js";
import { activityTypes, signals } from "../protocol/stored-names.js";
import { type Execution, readHistoryReverse } from "./history.js";
import type { HistoryEvent } from "./history-event.js";
import { decodeJournalEntries } from "./journal.js";
import { type ExecutionInfo, isOpen, toExecution } from "./runs.js";
import type { Store } from "./store.js";

/** The run's own pending requests, oldest first. */
export async function readPendingApprovals(store: Store, info: ExecutionInfo): Promise<Approval[]> {
  const memo = isOpen(info) ? await store.codec.read<InboxMemo>(info.memo?.fields?.[INBOX_MEMO]) : undefined;
  const approvals =
    typeof memo === "string" ? await readPendingApprovalsFromJournal(store, toExecution(info)) : (memo ?? []);
  return approvals.sort((a, b) => a.id.localeCompare(b.id, "en", { numeric: true }));
}

async function readPendingApprovalsFromJournal(store: Store, execution: Required<Execution>): Promise<Approval[]> {
  const batches: Entry[][] = [];
  // Every request is decided within its turn, which may have begun in an earlier execution.
  for await (const event of readHistoryReverse(store, execution)) {
    if (event.type === "activityScheduled" && event.activityType === activityTypes.callModel) break;
    if (event.type === "started") batches.push(getCarriedEntries((await event.read<RunInput>()) as RunInput));
    if (event.type === "activityCompleted" && event.isLocal) batches.push(await decodeJournalEntries(event));
  }
  const records = new Map<string, ApprovalRecord>();
  for (const entry of batches.reverse().flat()) reduceApprovalRecords(records, entry);
  return [...records.values()].flatMap(({ status, ...approval }) => (status === "pending" ? [approval] : []));
}

/** The vote in `event`, with the server's timestamp instead of the voter's. */
export async function decodeVoteSignal(event: HistoryEvent): Promise<VoteSignal | undefined> {
  const vote = event.type === "signal" && event.name === signals.vote && (await event.read<unknown>());
  return isVoteSignal(vote) ? { ...vote, at: event.at } : undefined;
}
