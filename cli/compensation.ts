// Waits for a run's compensation, and reports what it has undone.
import { setTimeout as sleep } from "node:timers/promises";
import type { Client, Compensation } from "../client/index.js";
import type { CompensatedCall } from "../protocol/compensation.js";
import { RunError } from "../protocol/errors.js";
import { COMPENSATION_REASONS, NOT_UNDONE_REASONS } from "../protocol/format-rules.js";
import type { ConnectionFlags } from "./flags.js";
import { formatCallRef, joinWithSeparator, statusStyles } from "./format.js";
import { formatInDoubtWarning } from "./format-in-doubt.js";
import { formatSuspendedCall } from "./format-wait.js";
import { colorize, printStderr } from "./output.js";
import { sanitizeToSingleLine } from "./sanitize.js";
import { formatCommandLine } from "./suggested-commands.js";

/** No event marks the start of a wait for an in-doubt call, so the status is polled. */
const POLL_INTERVAL_MS = 1000;

/** Resolves with the compensation once it has ended or `signal` has aborted. Prints what it waits for to stderr. */
export async function waitForCompensation(
  client: Client,
  compensation: Compensation,
  flags: ConnectionFlags,
  signal: AbortSignal,
): Promise<Compensation> {
  const run = client.run(compensation.runId);
  const target = client.run((await run.describe()).compensatedRunId ?? run.id);
  const reportedIds = new Set<string>();

  async function reportWaits(): Promise<void> {
    const { status, waits, inDoubtCalls } = await run.describe();
    if (status !== "waiting") return;
    const isNew = (id: string): boolean => !reportedIds.has(id) && Boolean(reportedIds.add(id));
    const calls = [...(await target.describe()).inDoubtCalls, ...inDoubtCalls].filter(({ id }) => isNew(id));
    if (calls.length > 0)
      printStderr(`The compensation waits until these are resolved.\n${formatInDoubtWarning(flags, calls)}`);
    for (const call of waits) if (isNew(call.callId)) printStderr(formatSuspendedCall(flags, call));
  }

  const ended = run.result({ signal }).catch((error: unknown) => {
    if (!(error instanceof RunError || signal.aborted)) throw error;
  });
  const hasEnded = ended.then(() => true);
  // The loop reports a rejection, but not while it awaits `reportWaits`.
  hasEnded.catch(() => {});
  while (!(await Promise.race([hasEnded, sleep(POLL_INTERVAL_MS, false)]))) await reportWaits();
  return (await target.describe()).compensation ?? compensation;
}

export function formatCompensation(flags: ConnectionFlags, compensation: Compensation): string {
  const { runId, status, reason, user, undone, notUndone, error } = compensation;
  const origin = joinWithSeparator(COMPENSATION_REASONS[reason], user && `by ${user.id}`, `run ${runId}`);
  const formatCall = (call: CompensatedCall): string => sanitizeToSingleLine(`${call.tool}, ${formatCallRef(call)}`);
  const lines = [
    `Compensation ${colorize(statusStyles[status], status)}  ${colorize("dim", sanitizeToSingleLine(origin))}`,
    ...undone.map((call) => `  ${colorize("green", "✓ undone:")} ${formatCall(call)}`),
    ...notUndone.map(
      (call) => `  ${colorize("red", "✗ NOT undone:")} ${formatCall(call)}: ${NOT_UNDONE_REASONS[call.reason]}`,
    ),
  ];
  if (status === "completed" && lines.length === 1) lines.push("  There was nothing to undo.");
  if (error) lines.push(`  ${sanitizeToSingleLine(`${error.code}: ${error.message}`)}`);
  if (status !== "completed") {
    const heading = status === "failed" || status === "cancelled" ? "To continue it:" : "To wait for it:";
    lines.push(heading, `  ${formatCommandLine(flags, "compensate", runId)}`);
  }
  return lines.join("\n");
}
