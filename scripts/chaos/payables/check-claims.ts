// Compares the engine's keys and limits with the ledger.
import assert from "node:assert/strict";
import type { Client } from "perdure";
import { formatLimitId, type LedgerBalance } from "./check-ledger.js";
import { LIMITS, type RunPlan } from "./plan.js";

/** Throws if a key or a reservation is still held, or if what is used differs from `balance`. */
export async function checkClaims(client: Client, plans: RunPlan[], balance: LedgerBalance): Promise<void> {
  for (const [id, paymentTool] of new Map(plans.map(({ invoice, paymentTool }) => [invoice.id, paymentTool]))) {
    const { status, holder, waiters } = await client.getKey(paymentTool, id);
    const runId = balance.payerIds.get(id);
    assert.deepEqual(
      { id, status, runId: holder?.runId, waiters },
      { id, status: runId ? "used" : "free", runId, waiters: [] },
    );
  }
  for (const { name, key: getKey } of LIMITS)
    for (const key of new Set(plans.map(({ invoice }) => getKey(invoice)))) {
      const { used = 0, reservations = [] } = (await client.getLimit(name, key)) ?? {};
      const id = formatLimitId(name, key);
      assert.deepEqual({ id, used, reservations }, { id, used: balance.limitSums.get(id) ?? 0, reservations: [] });
    }
  assert.deepEqual(await Array.fromAsync(client.inDoubtCalls.list()), []);
}
