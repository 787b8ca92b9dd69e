// The only place that decodes Temporal's history events.
import type { Payload } from "@temporalio/common";
import type { temporal } from "@temporalio/proto";
import { assertSupportedFormat } from "../protocol/format-version.js";
import { toTimestamp } from "../protocol/time.js";
import type { Codec } from "./codec.js";

type RawEvent = temporal.api.history.v1.IHistoryEvent;

interface Payloads {
  /** Decodes the payload at `index`. Lazy, because that may read a blob. Throws on a newer format version. */
  read<T>(index?: number): Promise<T | undefined>;
}

export type CloseStatus = "completed" | "failed" | "cancelled" | "terminated" | "timed out";

type EventBody =
  | ({ type: "started"; workflowType: string; execution: string } & Payloads)
  | ({ type: "activityScheduled"; activityType: string; activityId: string } & Payloads)
  | ({ type: "activityCompleted"; isLocal: boolean } & Payloads)
  | ({ type: "signal"; name: string } & Payloads)
  | { type: "cancelRequested" }
  | { type: "paused" }
  | { type: "continuedAsNew"; execution: string }
  /** The payloads are the result or, after a failure or a termination, its details. */
  | ({ type: "closed"; status: CloseStatus } & Payloads)
  /** A signal, a cancellation or a child's start, which a later event confirms. */
  | { type: "commandInitiated" }
  | { type: "taskCompleted" }
  | { type: "other" };

export type HistoryEvent = EventBody & { id: number; at: string };

export const toIsoTime = (time?: { seconds?: unknown; nanos?: number | null } | null): string =>
  toTimestamp(Number(time?.seconds ?? 0) * 1000 + Math.floor((time?.nanos ?? 0) / 1e6));

export const decodeHistoryEvent = (codec: Codec, raw: RawEvent): HistoryEvent => ({
  id: Number(raw.eventId),
  at: toIsoTime(raw.eventTime),
  ...decodeBody(codec, raw),
});

function decodeBody(codec: Codec, raw: RawEvent): EventBody {
  const wrapPayloads = (list?: { payloads?: Payload[] | null } | null, isVersioned = true): Payloads => ({
    async read<T>(index = 0) {
      const value = await codec.read<T>(list?.payloads?.[index]);
      return isVersioned ? assertSupportedFormat(value) : value;
    },
  });
  const {
    workflowExecutionStartedEventAttributes: started,
    activityTaskScheduledEventAttributes: scheduled,
    activityTaskCompletedEventAttributes: activity,
    markerRecordedEventAttributes: marker,
    workflowExecutionSignaledEventAttributes: signal,
    workflowExecutionContinuedAsNewEventAttributes: continued,
    workflowExecutionCompletedEventAttributes: completed,
    workflowExecutionFailedEventAttributes: failed,
    workflowExecutionTerminatedEventAttributes: terminated,
  } = raw;
  if (started) {
    const [workflowType, execution] = [started.workflowType?.name ?? "", started.originalExecutionRunId ?? ""];
    return { type: "started", workflowType, execution, ...wrapPayloads(started.input) };
  }
  if (scheduled) {
    const [activityType, activityId] = [scheduled.activityType?.name ?? "", scheduled.activityId ?? ""];
    return { type: "activityScheduled", activityType, activityId, ...wrapPayloads(scheduled.input) };
  }
  if (activity) return { type: "activityCompleted", isLocal: false, ...wrapPayloads(activity.result) };
  if (marker) return { type: "activityCompleted", isLocal: true, ...wrapPayloads(marker.details?.result) };
  // Any client can send a signal with any payload, so a `v` in one must not stop readers.
  if (signal) return { type: "signal", name: signal.signalName ?? "", ...wrapPayloads(signal.input, false) };
  if (continued) return { type: "continuedAsNew", execution: continued.newExecutionRunId ?? "" };
  if (completed) return { type: "closed", status: "completed", ...wrapPayloads(completed.result) };
  if (failed)
    return { type: "closed", status: "failed", ...wrapPayloads(failed.failure?.applicationFailureInfo?.details) };
  if (raw.workflowExecutionCanceledEventAttributes) return { type: "closed", status: "cancelled", ...wrapPayloads() };
  if (terminated) return { type: "closed", status: "terminated", ...wrapPayloads(terminated.details) };
  if (raw.workflowExecutionTimedOutEventAttributes) return { type: "closed", status: "timed out", ...wrapPayloads() };
  if (raw.workflowExecutionPausedEventAttributes) return { type: "paused" };
  if (raw.workflowTaskCompletedEventAttributes) return { type: "taskCompleted" };
  if (
    raw.signalExternalWorkflowExecutionInitiatedEventAttributes ??
    raw.requestCancelExternalWorkflowExecutionInitiatedEventAttributes ??
    raw.startChildWorkflowExecutionInitiatedEventAttributes
  )
    return { type: "commandInitiated" };
  return { type: raw.workflowExecutionCancelRequestedEventAttributes ? "cancelRequested" : "other" };
}
