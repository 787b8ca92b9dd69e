// Acts as the operator who looks up each in-doubt call in the ledger.
import { setTimeout as sleep } from "node:timers/promises";
import { ApprovalError, type InDoubtCall } from "perdure";
import { formatReceipt, readLedger } from "../ledger.js";
import { retryOnOutage } from "../retry.js";
import type { WorkloadContext } from "../workload.js";
import { isBodyRunning } from "./body-log.js";
import { TOOL_TIMEOUT_MS } from "./plan.js";

const user = { id: "operator-1", roles: ["finance"] };

/** Resolves in-doubt calls until it is disposed. */
export function startResolver(context: WorkloadContext): AsyncDisposable {
  let isStopped = false;
  const polling = (async () => {
    for (; !isStopped; await sleep(2000))
      await retryOnOutage(async () => {
        if (!isStopped) for await (const call of context.client.inDoubtCalls.list()) await resolveCall(context, call);
      });
  })();
  return {
    [Symbol.asyncDispose](): Promise<void> {
      isStopped = true;
      return polling;
    },
  };
}

async function resolveCall(context: WorkloadContext, { id, at, idempotencyKey }: InDoubtCall): Promise<void> {
  const { client, ledgerPath, incrementCounter } = context;
  // Evaluated before the ledger is read. No body starts after its timeout, but a frozen one can continue.
  const isFinal = Date.now() > Date.parse(at) + TOOL_TIMEOUT_MS && !isBodyRunning(ledgerPath, idempotencyKey);
  const isApplied = readLedger(ledgerPath).some((entry) => entry.idempotencyKey === idempotencyKey);
  if (!isApplied && !isFinal) return;
  const outcome = isApplied ? "applied" : "not_applied";
  try {
    await client.inDoubtCalls.resolve(id, {
      user,
      outcome,
      result: isApplied ? formatReceipt(idempotencyKey) : undefined,
    });
    incrementCounter(`in-doubt calls resolved from the ledger as ${outcome}`);
  } catch (error) {
    // A late result can resolve the call first.
    if (!(error instanceof ApprovalError && error.code === "not_pending")) throw error;
  }
}
