import type { WorkflowHandle } from "@temporalio/client";

export type HistoryEvent = NonNullable<Awaited<ReturnType<WorkflowHandle["fetchHistory"]>>["events"]>[number];

/**
 * Counts the billable actions of one execution, by the rules at https://docs.temporal.io/cloud/actions.
 * Heartbeats and queries are billed too, but are not recorded in history, so this is a lower bound.
 */
export function countBillableActions(events: HistoryEvent[]): number {
  // The local activities of one workflow task count as one action.
  const localBatches = new Set(
    events
      .map((event) => event.markerRecordedEventAttributes)
      .filter((marker) => marker?.markerName === "core_local_activity")
      .map((marker) => String(marker?.workflowTaskCompletedEventId)),
  );
  return events.reduce((sum, event) => sum + countEventActions(event), localBatches.size);
}

function countEventActions(event: HistoryEvent): number {
  if (event.activityTaskStartedEventAttributes) return event.activityTaskStartedEventAttributes.attempt ?? 1;
  const upsertedAttributes = Object.keys(
    event.upsertWorkflowSearchAttributesEventAttributes?.searchAttributes?.indexedFields ?? {},
  );
  // A child workflow costs two actions: its initiation here, and its start in its own history.
  const isBillable =
    event.workflowExecutionStartedEventAttributes ||
    event.startChildWorkflowExecutionInitiatedEventAttributes ||
    event.timerStartedEventAttributes ||
    event.workflowExecutionSignaledEventAttributes ||
    event.workflowExecutionUpdateAcceptedEventAttributes ||
    upsertedAttributes.some((name) => name !== "TemporalChangeVersion");
  return isBillable ? 1 : 0;
}
