// Formats what a suspended call waits for.
import type { SuspendedCall } from "../protocol/wait.js";
import type { ConnectionFlags } from "./flags.js";
import { formatCallRef, formatLocalTime } from "./format.js";
import { sanitizeToSingleLine, toTerminalSafeJson } from "./sanitize.js";
import { formatCommandLine } from "./suggested-commands.js";

export function formatWait({
  type,
  keys = [],
  until,
  holder,
}: Pick<SuspendedCall, "type" | "keys" | "until" | "holder">): string {
  const subject = {
    event: ` for event ${keys.map((key) => toTerminalSafeJson(key)).join(" or ")}`,
    answer: " for an answer",
    key: ` for the key ${toTerminalSafeJson(keys[0])}${holder ? `, held by ${sanitizeToSingleLine(formatCallRef(holder))}` : ""}`,
    time: "",
  }[type];
  return `waits${subject}${until ? ` until ${formatLocalTime(until)}` : ""}`;
}

/** For an event wait, includes a `send-event` command for each key. */
export function formatSuspendedCall(flags: ConnectionFlags, call: SuspendedCall): string {
  const summary = `${sanitizeToSingleLine(call.tool)} ${formatWait(call)}.`;
  if (call.type !== "event" || !call.keys) return summary;
  const commands = call.keys.map((key) => formatCommandLine(flags, "send-event", key));
  return [`${summary} If \`queued-events\` does not list it, send it, with any JSON data appended:`, ...commands].join(
    "\n  ",
  );
}
