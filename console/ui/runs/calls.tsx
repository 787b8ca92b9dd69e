// Renders a turn's tool calls on a shared time scale.

import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { contentToText, isAttachment, toContentBlocks, truncateWithEllipsis } from "../../../protocol/content.js";
import { formatElapsed } from "../../../protocol/format.js";
import { getStatusTone, StatusBadge } from "../components/badges.js";
import { Icon, type IconName } from "../components/icon.js";
import { AttachmentView, ContentBlocks, JsonValue, TruncatedText } from "../components/json-viewer.js";
import { Notice } from "../components/loading-states.js";
import { RecordSummary } from "../in-doubt/record-summary.js";
import { Votes } from "../inbox/votes.js";
import { findOpenWait } from "../lib/call-waits.js";
import { escapeInvisibleCharacters, formatArgumentsPreview, humanizeIdentifier } from "../lib/format.js";
import { useNow } from "../lib/hooks.js";
import { buildHref } from "../lib/route.js";
import type { Span, TimelineCall } from "../lib/run-timeline.js";
import { CallClaims } from "../rules/call-claims.js";
import { WaitList } from "../waits/wait-list.js";

export interface DisplayOptions {
  /** The approver's view: shows each call's result instead of its duration. */
  brief: boolean;
  /** Renders a sub-agent's conversation. It is `undefined` inside one, which limits nesting to one level. */
  renderSubAgent?: (runId: string) => VNode;
}

interface TimeScale {
  start: number;
  durationMs: number;
  now: number;
}

export function Calls({ calls, ...display }: DisplayOptions & { calls: TimelineCall[] }): VNode {
  const spans = calls.flatMap((call) => call.spans);
  const now = useNow(!display.brief && spans.some((span) => span.end === undefined) ? 500 : 0);
  const start = Math.min(...spans.map((span) => span.start));
  const durationMs = Math.max(1, ...spans.map((span) => (span.end ?? now) - start));
  return (
    <div class="calls">
      {calls.map((call) => (
        <CallView key={call.id} call={call} scale={{ start, durationMs, now }} {...display} />
      ))}
    </div>
  );
}

function getCallStatus({ result, approval, spans, waits, inDoubtRecords, keyEvent }: TimelineCall): string {
  if (result?.code === "duplicate") return result.status === "cancelled" ? "withdrawn" : "duplicate";
  if (result) return result.duplicateOf ? "already_done" : result.status;
  if (keyEvent?.type === "key.waiting") return spans.at(-1)?.end === undefined ? "waiting" : "stopped";
  if (approval?.status === "pending" || findOpenWait(waits)) return "waiting";
  if ([...(inDoubtRecords?.values() ?? [])].some(({ resolution }) => !resolution)) return "waiting";
  if (approval && spans.at(-1)?.kind === "wait") return approval.status;
  if (waits.at(-1)?.end?.outcome.type === "stopped") return "stopped";
  return spans.length > 0 ? "running" : "queued";
}

const EXPLANATION_BY_STATUS: Record<string, string> = {
  withdrawn: "Did not run, because it repeats a call that took effect.",
  duplicate: "Did not run, because an identical call came first in the same response.",
};

const ICON_BY_TONE: Record<string, IconName> = { success: "check", error: "cross", warning: "person", info: "spinner" };

function CallView({
  call,
  scale,
  brief,
  renderSubAgent,
}: DisplayOptions & { call: TimelineCall; scale: TimeScale }): VNode {
  const [isExpanded, setIsExpanded] = useState(false);
  const { result, approval, question, waits, progress, subRunId, inDoubtRecords } = call;
  const pendingRequest = [approval, question].find((request) => request?.status === "pending");
  const isWaitingForTimeOrEvent =
    !pendingRequest && (findOpenWait(waits) || (!result && call.keyEvent?.type === "key.waiting"));
  const status = getCallStatus(call);
  const tone = getStatusTone(status);
  const attachments = toContentBlocks(result?.content ?? []).filter(isAttachment);
  return (
    <div class={`call ${tone}`}>
      {/* Each expanded sub-agent holds a connection. A shared `name` lets only one be expanded at a time. */}
      <details
        name={subRunId && renderSubAgent ? "sub-agent" : undefined}
        onToggle={(e) => setIsExpanded(e.currentTarget.open)}
      >
        <summary>
          <span class={`dot ${tone}`} role="img" aria-label={status}>
            <Icon name={isWaitingForTimeOrEvent ? "schedules" : (ICON_BY_TONE[tone] ?? "dash")} />
          </span>
          {brief ? (
            <b>{escapeInvisibleCharacters(humanizeIdentifier(call.name))}</b>
          ) : (
            <code>{escapeInvisibleCharacters(call.name)}</code>
          )}
          <small>
            {brief && result
              ? escapeInvisibleCharacters(truncateWithEllipsis(contentToText(result.content), 200))
              : formatArgumentsPreview(call.args, !brief)}
          </small>
          {subRunId && <span class="badge">Sub-agent</span>}
          {call.attempt > 1 && <span class="badge warning">{call.attempt} attempts</span>}
          {result?.doubtful && !inDoubtRecords && <span class="badge error">May have run</span>}
          {status !== "ok" && status !== "running" && <StatusBadge status={status} />}
          {!brief && <TimeBar call={call} scale={scale} />}
        </summary>
        {isExpanded && <CallDetails call={call} renderSubAgent={renderSubAgent} />}
      </details>
      {EXPLANATION_BY_STATUS[status] && <small class="call-section">{EXPLANATION_BY_STATUS[status]}</small>}
      {[...(inDoubtRecords?.values() ?? [])].map((record) => (
        <RecordSummary key={record.id} record={record} />
      ))}
      {!brief && <CallClaims call={call} />}
      {!brief && waits.length > 0 && <WaitList waits={waits} />}
      {status === "waiting" && !brief && pendingRequest?.question && (
        <p class="call-section">
          <TruncatedText text={pendingRequest.question.text} />
        </p>
      )}
      {status === "waiting" && !brief && pendingRequest && (
        <div class="call-section pending-decision">
          <Votes approval={pendingRequest} isPending />
          <a class="button primary" href={buildHref("inbox", pendingRequest.id)}>
            Review
          </a>
        </div>
      )}
      {!result && progress !== undefined && (
        <div class="call-section">
          <JsonValue value={progress} />
        </div>
      )}
      {(result?.ui !== undefined || attachments.length > 0) && (
        <div class="call-section blocks">
          {result?.ui !== undefined && <JsonValue value={result.ui} />}
          {attachments.map((attachment) => (
            <AttachmentView key={attachment} attachment={attachment} />
          ))}
        </div>
      )}
    </div>
  );
}

const SPAN_LABELS: Record<Span["kind"], string> = { attempt: "Ran", wait: "Waited for approval", suspension: "Waited" };

function TimeBar({
  call: { spans },
  scale: { start, durationMs, now },
}: {
  call: TimelineCall;
  scale: TimeScale;
}): VNode {
  const toPercentage = (millis: number): string => `${(100 * Math.max(0, millis)) / durationMs}%`;
  return (
    <>
      <span class="time-bar">
        {spans.map((span, index) => (
          <i
            key={span}
            class={span.kind === "attempt" && spans[index + 1]?.kind === "attempt" ? "failed" : span.kind}
            style={{ "--start": toPercentage(span.start - start), width: toPercentage((span.end ?? now) - span.start) }}
            title={`${SPAN_LABELS[span.kind]} ${formatElapsed((span.end ?? now) - span.start)}`}
          />
        ))}
      </span>
      <span class="call-duration">{spans[0] && formatElapsed((spans.at(-1)?.end ?? now) - spans[0].start)}</span>
    </>
  );
}

function CallDetails({
  call: { args, approval, question, result, subRunId },
  renderSubAgent,
}: {
  call: TimelineCall;
  renderSubAgent?: DisplayOptions["renderSubAgent"];
}): VNode {
  return (
    <div class="call-section call-details">
      <h3>Arguments</h3>
      <JsonValue value={args} before={approval?.proposedArgs} />
      {approval?.evidence !== undefined && (
        <>
          <h3>Evidence</h3>
          <JsonValue value={approval.evidence} before={approval.previousEvidence} />
        </>
      )}
      {approval && approval.status !== "pending" && <Votes approval={approval} isPending={false} />}
      {question?.question && question.status !== "pending" && (
        <>
          <h3>Question</h3>
          <TruncatedText text={question.question.text} />
          <Votes approval={question} isPending={false} />
        </>
      )}
      {subRunId && (
        <h3>
          Sub-agent <a href={buildHref("runs", subRunId)}>Open its run</a>
        </h3>
      )}
      {subRunId && renderSubAgent?.(subRunId)}
      {result && <h3>What the model was told</h3>}
      {result?.note && <TruncatedText text={result.note} />}
      {result && <ContentBlocks content={contentToText(result.content)} />}
      {result?.error && (
        <Notice tone="error">
          <TruncatedText text={`${result.error.type}: ${result.error.message}`} />
        </Notice>
      )}
    </div>
  );
}
