// Converts the events of tool keys, limits and compensation to timeline entries.
import type { RunEvent } from "../../protocol/events.js";
import {
  COMPENSATION_REASONS,
  formatKeyRelease,
  formatLimitCharge,
  NOT_UNDONE_REASONS,
} from "../../protocol/format-rules.js";
import { formatCallRef } from "../format.js";
import { formatWait } from "../format-wait.js";
import { toTerminalSafeJson } from "../sanitize.js";
import type { TimelineEntry } from "./format-event.js";

export function formatRuleEvent(event: RunEvent): TimelineEntry | undefined {
  switch (event.type) {
    case "key.waiting": {
      const text = formatWait({ type: "key", keys: [event.key], holder: event.holder });
      return { mark: "…", style: "yellow", title: event.name, text };
    }
    case "key.claimed": {
      const { name: title, key, release } = event;
      const details = release && [`earlier write: ${formatCallRef(release)}, ${formatKeyRelease(release)}`];
      return { mark: "·", style: "blue", title, text: `holds the key ${toTerminalSafeJson(key)}`, details };
    }
    case "limit.reserved":
      return { mark: "·", style: "blue", title: event.name, text: `reserves ${formatLimitCharge(event.limit)}` };
    case "limit.exceeded": {
      const text = `is over a limit: it needs ${formatLimitCharge(event.limit)}`;
      return { mark: "·", style: "yellow", title: event.name, text };
    }
    case "compensation.started": {
      const text = `of run ${event.targetRunId}, ${COMPENSATION_REASONS[event.reason]}`;
      return { mark: "↶", style: "cyan", title: "compensation", text, annotation: event.user && `by ${event.user.id}` };
    }
    case "tool.compensated":
      return {
        mark: "↶",
        style: "green",
        title: event.call.tool,
        text: "undone",
        annotation: formatCallRef(event.call),
      };
    case "tool.not_compensated":
    case "compensation.failed": {
      // The `run.failed` event that follows has the error.
      if (!event.call) return undefined;
      const reason = NOT_UNDONE_REASONS[event.type === "compensation.failed" ? "failed" : "unsupported"];
      const { call } = event;
      return {
        mark: "✗",
        style: "red",
        title: call.tool,
        text: `NOT undone: ${reason}`,
        annotation: formatCallRef(call),
      };
    }
    default:
      return undefined;
  }
}
