// Records which tool bodies are executing, so that a call is not resolved as not applied while its body can still write.
import type { ToolContext } from "perdure";
import { appendToLedger, readLedger } from "../ledger.js";

const getLogPath = (ledgerPath: string): string => `${ledgerPath}.bodies`;

/** Logs the start of a body now, and its end on disposal. */
export function logBody(ledgerPath: string, { runId, callId, idempotencyKey }: ToolContext): Disposable {
  const appendEntry = (name: string): void =>
    appendToLedger(getLogPath(ledgerPath), { runId, name, callId, idempotencyKey });
  appendEntry("started");
  return { [Symbol.dispose]: () => appendEntry("ended") };
}

export function isBodyRunning(ledgerPath: string, idempotencyKey: string): boolean {
  const entries = readLedger(getLogPath(ledgerPath)).filter(
    (entry) => entry.idempotencyKey === idempotencyKey && isProcessAlive(entry.pid),
  );
  return entries.filter(({ name }) => name === "started").length * 2 > entries.length;
}

function isProcessAlive(pid: number): boolean {
  try {
    return process.kill(pid, 0);
  } catch {
    return false;
  }
}
