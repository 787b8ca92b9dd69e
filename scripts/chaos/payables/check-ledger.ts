// The invariants that the ledger alone must satisfy, at every point in its history.
import assert from "node:assert/strict";
import { formatReceipt, type LedgerEntry } from "../ledger.js";
import { LIMITS } from "./plan.js";
import type { RunOutcome } from "./run-driver.js";

export interface LedgerBalance {
  /** By invoice id: the run whose payment has not been compensated. */
  payerIds: Map<string, string>;
  /** By `formatLimitId`. */
  limitSums: Map<string, number>;
}

export const formatLimitId = (name: string, key: string): string => `${name} of ${key}`;
export const isPayment = ({ name }: { name: string }): boolean => name.startsWith("pay");
export const isCompensation = ({ name }: LedgerEntry): boolean => name.endsWith(".compensate");

/** Throws if an invoice ever had two uncompensated payments, or a sum was ever over its limit. */
export function checkPayments(entries: LedgerEntry[], runs: Map<string, RunOutcome>): LedgerBalance {
  const payerIds = new Map<string, string>();
  const limitSums = new Map<string, number>();
  for (const entry of entries.filter(isPayment)) {
    const { invoice } = runs.get(entry.runId) ?? assert.fail(`The ledger has an unknown run, ${entry.runId}.`);
    const payerId = payerIds.get(invoice.id);
    if (isCompensation(entry)) {
      assert.equal(
        payerId,
        entry.runId,
        `${entry.runId} compensated a payment of ${invoice.id} that it does not have.`,
      );
      payerIds.delete(invoice.id);
    } else {
      assert(!payerId, `${invoice.id} was paid twice, by ${payerId} and ${entry.runId}.`);
      payerIds.set(invoice.id, entry.runId);
    }
    for (const { name, key, amount, max } of LIMITS) {
      const limitId = formatLimitId(name, key(invoice));
      const sum = (limitSums.get(limitId) ?? 0) + amount(invoice) * (isCompensation(entry) ? -1 : 1);
      assert(sum <= max, `${entry.runId} took ${limitId} to ${sum}; its max is ${max}.`);
      limitSums.set(limitId, sum);
    }
  }
  return { payerIds, limitSums };
}

/** Throws unless each write was made at most once, and compensated exactly once if its run was. `entries` are that run's. */
export function checkRun({ id, events, isCompensated }: RunOutcome, entries: LedgerEntry[]): void {
  const writes = entries.filter((entry) => !isCompensation(entry));
  const compensations = entries.filter(isCompensation);
  assert.equal(
    new Set(entries.map(({ name }) => name)).size,
    entries.length,
    `${id} repeated a write or a compensation.`,
  );
  assert.deepEqual(
    compensations.map(({ name, receipt }) => `${name} ${receipt}`).sort(),
    isCompensated
      ? writes.map(({ name, idempotencyKey }) => `${name}.compensate ${formatReceipt(idempotencyKey)}`).sort()
      : [],
    `The compensations of ${id} do not match its writes and their results.`,
  );
  assert.deepEqual(entries, [...writes, ...compensations], `${id} made a write after a compensation.`);
  // The two earlier steps are concurrent, so only the payment's position is defined.
  assert(compensations.findIndex(isPayment) <= 0, `${id} compensated an earlier step before its payment.`);
  const isDenied = events.some((event) => event.type === "approval.decided" && event.outcome === "denied");
  assert(!(isDenied && writes.some(isPayment)), `${id} made a denied payment.`);
}
