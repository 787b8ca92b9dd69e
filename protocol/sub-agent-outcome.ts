// A child workflow's result is copied into its parent's history before `afterTool` can see it. So a sub-agent keeps its
// output or error message in its own journal, and returns an outcome without them.
import type { Failure } from "./errors.js";
import type { ClosingEntry } from "./events.js";
import type { RunOutcome } from "./run.js";
import type { Fact } from "./tool-call.js";

/** `execution` is the one whose journal has the whole closing entry. */
export const withholdResult = (outcome: RunOutcome, execution: string): RunOutcome => ({
  ...outcome,
  events: [omitText(outcome.events[0])],
  withheldIn: execution,
});

function omitText(entry: ClosingEntry): ClosingEntry {
  if (entry.type === "run.completed") return { ...entry, output: null };
  return entry.type === "run.failed" ? { ...entry, error: { code: entry.error.code, message: "" } } : entry;
}

/** `runFailure` is set if the parent is stopping. */
export function toSubAgentFact(
  { events: [entry], state }: RunOutcome,
  runFailure?: Failure,
): Fact & { type: "returned" | "subAgentFailed" } {
  if (entry.type === "run.completed") {
    const content = typeof entry.output === "string" ? entry.output : JSON.stringify(entry.output);
    return { type: "returned", result: { status: "ok", content } };
  }
  const error: Failure = entry.type === "run.failed" ? entry.error : { code: "cancelled", message: "Cancelled." };
  return { type: "subAgentFailed", error, retryable: state !== undefined, runFailure };
}
