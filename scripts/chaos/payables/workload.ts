// Five runs for each invoice, which compete for its key and for two limits. About half are compensated.
import { setTimeout as sleep } from "node:timers/promises";
import { readLedger } from "../ledger.js";
import type { Workload, WorkloadContext } from "../workload.js";
import { checkClaims } from "./check-claims.js";
import { checkPayments, checkRun, isCompensation, isPayment, type LedgerBalance } from "./check-ledger.js";
import { planRuns } from "./plan.js";
import { startResolver } from "./resolver.js";
import { driveRun, type RunOutcome } from "./run-driver.js";

/** The claims of a terminated run are inspected after a minute, and then with backoff. */
const CLAIM_TIMEOUT_MS = 300_000;

export function createPayablesWorkload(context: WorkloadContext): Workload {
  const { client, ledgerPath, incrementCounter } = context;
  const plans = planRuns(context.runCount, context.getSeededRandom);
  const outcomes = new Map<string, RunOutcome>();
  context.resources.use(startResolver(context));

  async function executeRun(index: number): Promise<void> {
    const plan = plans[index];
    if (plan) outcomes.set(plan.id, await driveRun(context, plan));
  }

  async function waitForClaims(balance: LedgerBalance): Promise<void> {
    for (const deadline = Date.now() + CLAIM_TIMEOUT_MS; ; await sleep(3000)) {
      try {
        return await checkClaims(client, plans, balance);
      } catch (error) {
        if (Date.now() > deadline) throw error;
      }
    }
  }

  async function checkOutcome(): Promise<void> {
    await waitForClaims(checkPayments(readLedger(ledgerPath), outcomes));
    // A worker that shuts down first finishes every body that it has, so the ledger is then final.
    await context.restartWorkers();
    const entries = readLedger(ledgerPath);
    const balance = checkPayments(entries, outcomes);
    await checkClaims(client, plans, balance);
    const entriesByRun = Map.groupBy(entries, ({ runId }) => runId);
    for (const outcome of outcomes.values()) checkRun(outcome, entriesByRun.get(outcome.id) ?? []);

    const events = [...outcomes.values()].flatMap((outcome) => outcome.events);
    const countEvents = (type: string): number => events.filter((event) => event.type === type).length;
    const decisions = events.flatMap((event) => (event.type === "approval.decided" ? event.outcome : []));
    const counts = {
      invoices: new Set(plans.map(({ invoice }) => invoice.id)).size,
      "  paid at the end": balance.payerIds.size,
      "payments, never two at once for an invoice": entries.filter(
        (entry) => isPayment(entry) && !isCompensation(entry),
      ).length,
      "  compensated": entries.filter(isPayment).filter(isCompensation).length,
      "calls that waited for a key": countEvents("key.waiting"),
      "calls answered as duplicates": events.filter((event) => event.type === "tool.completed" && event.duplicateOf)
        .length,
      "calls blocked by a limit": countEvents("limit.exceeded"),
      "staged approvals granted": decisions.filter((decision) => decision === "approved").length,
      "staged approvals denied": decisions.filter((decision) => decision === "denied").length,
      "writes compensated, none twice": entries.filter(isCompensation).length,
    };
    for (const [name, amount] of Object.entries(counts)) incrementCounter(name, amount);
  }

  return { executeRun, checkOutcome };
}
