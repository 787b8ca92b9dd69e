// Converts run events to timeline entries.

import { contentToText, type Json, toContent, truncateWithEllipsis } from "../../protocol/content.js";
import type { RunEvent, ToolStatus } from "../../protocol/events.js";
import { formatElapsed } from "../../protocol/format.js";
import { formatCallRef, formatTimeBetween, formatUsage, joinWithSeparator } from "../format.js";
import { formatContradiction, formatResolution } from "../format-in-doubt.js";
import { formatWait } from "../format-wait.js";
import type { Style } from "../output.js";
import { sanitizeToSingleLine, toTerminalSafeJson } from "../sanitize.js";
import { formatApprovalDetails, formatApprovalRequirements } from "./format-approval.js";
import { formatRuleEvent } from "./format-rule-event.js";

/** The fields are unsanitized; `TerminalWriter` sanitizes them. */
export interface TimelineEntry {
  mark: string;
  style: Style;
  title: string;
  text?: string;
  annotation?: string;
  details?: string[];
}

export interface FormatEventOptions {
  /** The start time of the event's tool call, or else of its run. */
  startedAt: string;
  /** Disables truncation. */
  full: boolean;
}

const TOOL_STATUS_MARKS: Record<ToolStatus, [string, Style]> = {
  ok: ["✓", "green"],
  error: ["✗", "red"],
  timeout: ["✗", "red"],
  unknown: ["!", "red"],
  invalid: ["⊘", "yellow"],
  blocked: ["⊘", "yellow"],
  denied: ["⊘", "yellow"],
  expired: ["⊘", "yellow"],
  cancelled: ["⊘", "yellow"],
};

const WAIT_END_LABELS = {
  elapsed: "wait elapsed",
  timeout: "wait timed out",
  interrupted: "wait interrupted by a message",
};

const formatInput = (input: Json): string => contentToText(toContent(input));

export function formatEvent(event: RunEvent, { startedAt, full }: FormatEventOptions): TimelineEntry | undefined {
  const truncate = (text: string, maxLength = 160): string =>
    full ? text : truncateWithEllipsis(sanitizeToSingleLine(truncateWithEllipsis(text, 4 * maxLength)), maxLength);
  const createNotice = (title: string, text?: string): TimelineEntry => ({ mark: "·", style: "yellow", title, text });
  const duration = formatTimeBetween(startedAt, event.at);
  switch (event.type) {
    case "run.started": {
      const annotation = joinWithSeparator(
        `run ${event.runId}`,
        event.key && `key ${event.key}`,
        event.user && `for ${event.user.id}`,
      );
      const details = event.input === undefined ? [] : [truncate(formatInput(event.input), 600)];
      return { mark: "●", style: "cyan", title: event.agent, annotation, details };
    }
    case "message.received":
      return {
        mark: "›",
        style: "cyan",
        title: event.user?.id ?? "message",
        text: truncate(contentToText(event.content), 600),
      };
    case "tool.started": {
      const annotation = joinWithSeparator(event.attempt > 1 && `attempt ${event.attempt}`);
      return {
        mark: "→",
        style: "blue",
        title: event.name,
        text: truncate(toTerminalSafeJson(event.args)),
        annotation,
      };
    }
    case "tool.suspended":
      // A question and its answer are rendered from the approval events.
      if (event.wait.type === "answer") return undefined;
      return { mark: "…", style: "yellow", title: event.name, text: formatWait(event.wait) };
    case "tool.resumed": {
      const { outcome } = event;
      if (outcome.type === "answer" || outcome.type === "declined") return undefined;
      const text =
        outcome.type === "event"
          ? `received event ${toTerminalSafeJson(outcome.key)}: ${truncate(toTerminalSafeJson(outcome.data))}`
          : WAIT_END_LABELS[outcome.type];
      return { mark: "←", style: "blue", title: event.name, text };
    }
    case "tool.completed": {
      const [mark, style] = TOOL_STATUS_MARKS[event.doubtful ? "unknown" : event.status];
      const label = event.code === "duplicate" ? event.code : event.status;
      const text = `${event.status === "ok" ? "" : `${label}: `}${truncate(contentToText(event.content), event.status === "ok" ? 160 : 400)}`;
      const details = [
        ...(event.duplicateOf ? [`did not run: duplicate of ${formatCallRef(event.duplicateOf)}`] : []),
        ...(event.note && (full || !event.duplicateOf) ? [`note: ${truncate(event.note, 400)}`] : []),
        ...(event.error ? [truncate(`${event.error.type}: ${event.error.message}`, 600)] : []),
        ...(full && event.ui !== undefined ? [`ui: ${toTerminalSafeJson(event.ui)}`] : []),
      ];
      const hasRun = mark !== "⊘" && !event.duplicateOf;
      return { mark, style, title: event.name, text, annotation: hasRun ? duration : undefined, details };
    }
    case "tool.in_doubt": {
      const [mark, style] = TOOL_STATUS_MARKS.unknown;
      const text = `in doubt: ${truncate(event.reason, 400)}`;
      return { mark, style, title: event.name, text, details: [`id: ${event.id}`] };
    }
    case "tool.resolved": {
      const [mark, style] = TOOL_STATUS_MARKS[event.outcome === "applied" ? "ok" : "cancelled"];
      const text = joinWithSeparator(formatResolution(event), event.note && truncate(event.note, 400));
      const details = event.result === undefined ? [] : [`result: ${truncate(toTerminalSafeJson(event.result))}`];
      return {
        mark,
        style,
        title: event.name,
        text,
        annotation: event.id,
        details: [...details, ...formatContradiction(event)],
      };
    }
    case "approval.requested": {
      const { approval } = event;
      const title = approval.question ? "question" : approval.tool;
      const text = `needs ${formatApprovalRequirements(approval)}`;
      return {
        mark: "?",
        style: "yellow",
        title,
        text,
        details: [...formatApprovalDetails(approval), `id: ${approval.id}`],
      };
    }
    case "approval.voted": {
      if (event.isUncounted) {
        const text = joinWithSeparator("edited, which does not count as an approval", event.note);
        return { ...createNotice(event.user.id, text), annotation: event.approvalId };
      }
      const verb = event.decision === "deny" ? "denied" : event.edited ? "edited and approved" : "approved";
      const action = event.answer === undefined ? verb : `answered ${event.answer}`;
      const text = joinWithSeparator(event.stage ? `${action} in stage ${event.stage}` : action, event.note);
      const [mark, style] = event.decision === "deny" ? TOOL_STATUS_MARKS.error : TOOL_STATUS_MARKS.ok;
      return { mark, style, title: event.user.id, text, annotation: event.approvalId };
    }
    case "approval.escalated":
    case "approval.advanced":
      return {
        ...createNotice(event.type.replace("approval.", ""), `needs ${formatApprovalRequirements(event.approval)}`),
        annotation: event.approvalId,
      };
    case "approval.decided":
      if (event.outcome !== "cancelled") return undefined;
      return { ...createNotice("approval request withdrawn"), annotation: event.approvalId };
    case "model.completed":
      return event.warnings && createNotice("warning", truncate(event.warnings.join(" "), 400));
    case "model.retrying":
      return createNotice(`model retry in ${formatElapsed(event.delay)}`, truncate(event.message, 400));
    case "model.corrected":
      return createNotice(
        "model corrected",
        truncate(event.error ? `${event.error.type}: ${event.error.message}` : event.problem, 400),
      );
    case "context.compacted":
      return createNotice("context summarised", full ? event.summary : undefined);
    case "run.blocked":
      return createNotice("waiting:", event.reason);
    case "history.cut":
      return createNotice("history cut", "Retention has deleted the start of this run.");
    case "run.paused":
    case "run.resumed":
    case "run.retried":
      return createNotice(event.type.replace("run.", ""));
    case "run.completed":
      return {
        mark: "■",
        style: "green",
        title: "completed",
        annotation: joinWithSeparator(formatUsage(event.usage), duration),
      };
    case "run.failed":
    case "answer.failed":
      return { mark: "■", style: "red", title: "failed", text: `${event.error.code}: ${event.error.message}` };
    case "run.cancelled":
      return { mark: "■", style: "yellow", title: "cancelled" };
    default:
      return formatRuleEvent(event);
  }
}
