// Compares a run's journal and in-doubt records with the ledger, and with the votes that the client acknowledged.
import assert from "node:assert/strict";
import type { InDoubtCall, RunEvent } from "perdure";
import { formatReceipt, type LedgerEntry } from "../ledger.js";
import type { AcknowledgedVote } from "./run-driver.js";

export interface RunEvidence {
  events: RunEvent[];
  records: InDoubtCall[];
  /** The ids in `result().inDoubtCalls`. */
  reportedIds: string[];
  ledgerEntries: LedgerEntry[];
  votes: AcknowledgedVote[];
  isDenied: boolean;
}

const WRITE_TOOLS = ["pay", "send_receipt"];
/** A worker that is killed this soon after a write may still have been holding its result through an earlier fault. */
const DELIVERY_WINDOW_MS = 60_000;

/**
 * Throws at the first violated invariant. Otherwise returns this run's contribution to the report's counters.
 * `listedIds` are those of `inDoubtCalls.list()`, and `killTimes` has the time of each SIGKILL by process id.
 */
export function checkInvariants(
  evidence: RunEvidence,
  listedIds: string[],
  killTimes: Map<number, number>,
): Record<string, number> {
  const { events, records, reportedIds, ledgerEntries, votes, isDenied } = evidence;
  assert.equal(events.at(-1)?.type, "run.completed", "The last event is not run.completed.");
  const filterEntries = (name: string): LedgerEntry[] => ledgerEntries.filter((entry) => entry.name === name);
  const [payments, receipts, reservations] = [
    filterEntries("pay"),
    filterEntries("send_receipt"),
    filterEntries("reserve"),
  ];
  assert(payments.length <= 1 && receipts.length <= 1, "A write ran twice.");
  assert(!isDenied || payments.length === 0, "A denied payment was made.");
  assert(new Set(reservations.map((entry) => entry.idempotencyKey)).size <= 1, "An idempotency key changed.");

  const writes = events.flatMap((event) =>
    event.type === "tool.completed" && WRITE_TOOLS.includes(event.name) ? event : [],
  );
  for (const { callId, status, doubtful, content } of writes) {
    const entry = ledgerEntries.find((each) => each.callId === callId);
    const record = records.findLast((each) => each.callId === callId);
    assert(
      doubtful || (entry !== undefined) === (status === "ok"),
      `Call ${callId} is "${status}", which contradicts the ledger.`,
    );
    assert(!doubtful || record, `Call ${callId} is in doubt, but has no record.`);
    if (doubtful && record?.resolution)
      assert.equal(
        record.resolution.outcome === "applied",
        entry !== undefined,
        `The resolution of ${callId} contradicts the ledger.`,
      );
    if (entry && (killTimes.get(entry.pid) ?? Infinity) - entry.at > DELIVERY_WINDOW_MS) {
      const stored = String(doubtful ? record?.resolution?.result : content);
      assert(
        stored.includes(formatReceipt(entry.idempotencyKey)),
        `The result of ${callId} was lost, though its worker lived.`,
      );
    }
  }
  for (const { callId } of [...payments, ...receipts])
    assert(
      writes.some((write) => write.callId === callId),
      `Call ${callId} is in the ledger, but has no tool.completed event.`,
    );
  for (const { id, resolution } of records) {
    assert.equal(listedIds.includes(id), !resolution, `inDoubtCalls.list() is wrong about ${id}.`);
    assert.equal(reportedIds.includes(id), !resolution, `result().inDoubtCalls is wrong about ${id}.`);
  }

  const voteEvents = events.flatMap((event) => (event.type === "approval.voted" ? event : []));
  for (const { approvalId, userId } of votes) {
    const { length } = voteEvents.filter((vote) => vote.approvalId === approvalId && vote.user.id === userId);
    assert.equal(length, 1, `The vote of ${userId} on ${approvalId} was recorded ${length} times; expected 1.`);
  }

  const countRecords = (by?: string): number => records.filter(({ resolution }) => resolution?.by === by).length;
  return {
    "runs completed": 1,
    "writes made, none twice": payments.length + receipts.length,
    "calls in doubt": records.length,
    "  resolved by a late result": countRecords("worker"),
    "  resolved by verify": countRecords("verify"),
    "  resolved by a person": countRecords("person"),
    "  unresolved, all listed": countRecords(undefined),
    "repeats that required approval": events.filter(
      (event) => event.type === "approval.requested" && event.approval.doubts,
    ).length,
    "idempotent calls repeated under one key": Math.max(0, reservations.length - 1),
    "votes acknowledged, none lost": votes.length,
    "  of which before a worker had validated them": votes.filter(({ status }) => status === "unconfirmed").length,
  };
}
