// A vote is a signal, which has no response, so the voter reads its outcome from the run's journal.
import { randomUUID } from "node:crypto";
import {
  createExpiredRejection,
  isResentVote,
  type VoteOutcome,
  type VoteSignal,
  validateAnswerField,
  validateVote,
  validateVoteAtAnyTime,
} from "../protocol/approval.js";
import { type ApprovalRecord, reduceApprovalRecord } from "../protocol/approval-record.js";
import type { User } from "../protocol/content.js";
import { ApprovalError, PerdureError } from "../protocol/errors.js";
import { toStored, toUser } from "../protocol/input.js";
import { limits } from "../protocol/limits.js";
import { assertKnownOptions, listOptionNames } from "../protocol/options.js";
import { signals } from "../protocol/stored-names.js";
import { type Duration, toMillis, toTimestamp } from "../protocol/time.js";
import { decodeVoteSignal } from "../store/approvals.js";
import { readHistory } from "../store/history.js";
import { decodeJournalEntries } from "../store/journal.js";
import { signalWorkflow } from "../store/requests.js";
import type { ExecutionInfo } from "../store/runs.js";
import { toExecution } from "../store/runs.js";
import type { Store } from "../store/store.js";
import { findApproval } from "./find-approval.js";

export interface VoteOptions {
  user: User;
  note?: string;
  /** Edited arguments, in full. */
  args?: unknown;
  /** The answer to a workflow's `ask`. */
  answer?: string;
  /** How long to wait for a worker to apply the vote before resolving as `unconfirmed`. 5 s by default. */
  wait?: Duration;
}

export interface VoteResult {
  /** `counted`: the quorum is not yet met. `unconfirmed`: stored, but no worker has applied it yet. */
  status: "approved" | "denied" | "counted" | "unconfirmed";
  /** The request that the vote is on. An edit gives it a new id. */
  approvalId: string;
}

const VOTE_OPTIONS = listOptionNames<VoteOptions>({ user: true, note: true, args: true, answer: true, wait: true });

export async function submitVote(
  store: Store,
  approvalId: string,
  decision: VoteSignal["decision"],
  options: VoteOptions,
): Promise<VoteResult> {
  const vote = createVoteSignal(approvalId, decision, options);
  const timeoutMs = toMillis(options.wait ?? "5s", "wait");
  const outcome = await sendVote(store, vote, timeoutMs);
  if ("refusal" in outcome) throw new ApprovalError(outcome.refusal.code, outcome.refusal.message);
  return outcome;
}

function createVoteSignal(approvalId: string, decision: VoteSignal["decision"], options: VoteOptions): VoteSignal {
  assertKnownOptions(options ?? {}, VOTE_OPTIONS, `${decision}()`);
  const user = toUser(options?.user);
  const { note, args, answer } = options;
  for (const [name, text] of Object.entries({ note, answer })) {
    if (text !== undefined && typeof text !== "string")
      throw new PerdureError("invalid", `\`${name}\` must be a string.`);
  }
  toStored({ user, note, answer }, "The vote, with its user, note and answer,", limits.vote);
  const edit = args === undefined ? undefined : toStored(args, "The edit", limits.edit);
  return { id: randomUUID(), approvalId, decision, user, at: toTimestamp(), note, answer, args: edit };
}

async function sendVote(store: Store, vote: VoteSignal, timeoutMs: number): Promise<VoteOutcome | VoteResult> {
  const { approvalId } = vote;
  const found = await findApproval(store, approvalId);
  if (found?.record.status !== "pending") return createNotPendingOutcome(approvalId, found?.record);
  const { record, info } = found;
  // The workflow validates again. Rejecting here keeps invalid votes out of the run's history.
  const refusal = validateVoteAtAnyTime(record, vote) ?? validateAnswerField(record, vote);
  if (refusal) return { refusal };
  // A retrying caller could otherwise fill the history with duplicates.
  if (isResentVote(record, vote)) return { status: "counted", approvalId };
  if (!(await signalWorkflow(store, record.runId, signals.vote, vote))) {
    return createNotPendingOutcome(approvalId, (await findApproval(store, approvalId))?.record);
  }
  // The vote is stored, even if its outcome cannot be read.
  const unconfirmed = { status: "unconfirmed", approvalId } as const;
  return waitForVoteOutcome(store, info, record, vote.id, AbortSignal.timeout(timeoutMs)).catch(() => unconfirmed);
}

async function waitForVoteOutcome(
  store: Store,
  before: ExecutionInfo,
  request: ApprovalRecord,
  voteId: string,
  signal: AbortSignal,
): Promise<VoteOutcome> {
  let record = request;
  const from = toExecution(before);
  for await (const { execution, events } of readHistory(store, from, { follow: true, signal })) {
    for (const event of events) {
      if (execution === from.execution && event.id <= Number(before.historyLength)) continue;
      // The server's timestamp determines whether the vote is too late or too early, even with no worker running.
      const stored = await decodeVoteSignal(event);
      const refusal = stored?.id === voteId && validateVote(request, stored);
      if (refusal) return { refusal };
      for (const entry of await decodeJournalEntries(event)) {
        if (entry.type === "_verdict" && entry.ballotId === voteId) return entry.verdict;
        record = reduceApprovalRecord(record, entry);
        if (record.status !== "pending") return createNotPendingOutcome(record.id, record);
      }
    }
  }
  return createNotPendingOutcome(record.id, record);
}

function createNotPendingOutcome(id: string, record?: ApprovalRecord): VoteOutcome {
  const createRejection = (message: string): VoteOutcome => ({ refusal: { code: "not_pending", message } });
  if (record?.status === "expired") return { refusal: createExpiredRejection(record) };
  if (!record || record.status === "pending")
    return createRejection(`There is no pending request "${id}". Check the id.`);
  const voters = record.votes
    .filter(({ decision }) => (decision === "deny") === (record.status === "denied"))
    .map(({ user }) => user.id);
  const description = {
    approved: `was already approved by ${voters.join(", ")}`,
    denied: `was already denied by ${voters.join(", ")}`,
    cancelled: "was withdrawn, because its run stopped or the call that it repeats was applied",
    replaced: `was edited, and is now "${record.replacedBy}". Look at the new arguments, then vote on that`,
  }[record.status];
  return createRejection(`Request "${id}" ${description}.`);
}
