// The other system: a file to which every side effect appends a line.
import { appendFileSync, existsSync, readFileSync } from "node:fs";

export interface LedgerEntry {
  runId: string;
  name: string;
  callId: string;
  idempotencyKey: string;
  /** Set by a compensation: the result that it was given. */
  receipt?: string;
  /** The worker process, and the time in epoch milliseconds. */
  pid: number;
  at: number;
}

export function appendToLedger(path: string, entry: Omit<LedgerEntry, "pid" | "at">): void {
  appendFileSync(path, `${JSON.stringify({ ...entry, pid: process.pid, at: Date.now() })}\n`);
}

export const readLedger = (path: string): LedgerEntry[] =>
  // The text after the last newline is empty, or a line that is still being written.
  (existsSync(path) ? readFileSync(path, "utf8").split("\n").slice(0, -1) : []).map((line) => JSON.parse(line));

/** What a write returns, and what the journal or the in-doubt record must then hold. */
export const formatReceipt = (idempotencyKey: string): string => `Receipt ${idempotencyKey}.`;
