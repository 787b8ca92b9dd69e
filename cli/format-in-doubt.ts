// Formats in-doubt calls for the terminal. Arguments are never truncated.
import type { InDoubtCall, Resolution } from "../client/index.js";
import { formatCount, formatNumber } from "../protocol/format.js";
import { CONTRADICTION_ADVICE } from "../protocol/in-doubt-record.js";
import type { RunStatus } from "../protocol/run.js";
import type { ConnectionFlags } from "./flags.js";
import { formatLocalTime, formatTimeBetween, joinWithSeparator, statusStyles } from "./format.js";
import { colorize } from "./output.js";
import { sanitizeToSingleLine, toTerminalSafeJson } from "./sanitize.js";
import { formatCommandLine, formatResolveCommands } from "./suggested-commands.js";
import type { Cell } from "./table.js";

const MAX_LISTED_CALLS = 10;

const RESOLVER_LABELS: Record<Resolution["by"], string> = {
  verify: "the tool's verify",
  worker: "the worker that ran it",
  person: "a person",
};

/** The result is unsanitized. */
export const formatResolution = ({ outcome, by, user }: Resolution): string =>
  `resolved as ${outcome === "applied" ? "applied" : "not applied"} by ${user?.id ?? RESOLVER_LABELS[by]}`;

/** The result is unsanitized. */
export const formatContradiction = ({ outcome, contradicts }: Resolution): string[] =>
  contradicts
    ? [`CONTRADICTED: it was earlier ${formatResolution(contradicts)}. ${CONTRADICTION_ADVICE[outcome]}`]
    : [];

/** For `joinWithSeparator`: `false` if `callCount` is 0 or `undefined`. */
export const formatInDoubtCount = (callCount = 0): string | false =>
  callCount > 0 && `${formatNumber(callCount)} in doubt`;

export const formatStatusCell = (status: RunStatus, inDoubtCount?: number): Cell => ({
  text: joinWithSeparator(status, formatInDoubtCount(inDoubtCount)),
  style: inDoubtCount ? "red" : statusStyles[status],
});

export function formatInDoubtCall(call: InDoubtCall): string {
  const { id, tool, agent, runId, at, args, reason, idempotencyKey, roles, resolution } = call;
  const origin = joinWithSeparator(agent, `run ${runId}`, `${formatTimeBetween(at)} ago`);
  const heading = [
    colorize("bold", sanitizeToSingleLine(id)),
    sanitizeToSingleLine(tool),
    colorize("dim", sanitizeToSingleLine(origin)),
  ];
  const details = [
    `arguments: ${toTerminalSafeJson(args)}`,
    sanitizeToSingleLine(`reason: ${reason}`),
    sanitizeToSingleLine(`idempotency key: ${idempotencyKey}`),
    !resolution && roles && sanitizeToSingleLine(`needs a resolution from ${roles.join(" or ")}`),
    resolution && sanitizeToSingleLine(`${formatResolution(resolution)} at ${formatLocalTime(resolution.at)}`),
    resolution?.result !== undefined && `result: ${toTerminalSafeJson(resolution.result)}`,
    resolution?.note && sanitizeToSingleLine(`note: ${resolution.note}`),
    ...(resolution ? formatContradiction(resolution) : []).map((line) => colorize("red", sanitizeToSingleLine(line))),
  ];
  return [heading.join("  "), ...details.filter(Boolean)].join("\n  ");
}

export const formatResolveInstructions = (flags: ConnectionFlags, call: Pick<InDoubtCall, "id" | "roles">): string =>
  ["Check the other system, then run one of:", ...formatResolveCommands(flags, call)].join("\n  ");

export const formatSuspensionNotice = ({ tool }: InDoubtCall): string =>
  sanitizeToSingleLine(`Waiting for a person to record whether the call of ${tool} took effect.`);

export const formatInDoubtHint = (flags: ConnectionFlags): string =>
  `An in-doubt call may or may not have taken effect. To list them all:\n  ${formatCommandLine(flags, "in-doubt")}`;

/** The closing lines for unresolved `calls`, with the commands that resolve the first `MAX_LISTED_CALLS`. */
export const formatInDoubtWarning = (flags: ConnectionFlags, calls: InDoubtCall[]): string =>
  [
    colorize(["bold", "red"], `IN DOUBT: ${formatCount(calls.length, "call")} may or may not have taken effect.`),
    ...calls
      .slice(0, MAX_LISTED_CALLS)
      .map((call) => `${formatInDoubtCall(call)}\n${formatResolveInstructions(flags, call)}`),
    ...(calls.length > MAX_LISTED_CALLS
      ? [
          `To list the other ${formatNumber(calls.length - MAX_LISTED_CALLS)}:\n  ${formatCommandLine(flags, "in-doubt")}`,
        ]
      : []),
  ].join("\n\n");
