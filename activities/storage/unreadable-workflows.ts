// A workflow handles cancellation in its own code, which cannot run while one of its payloads is unreadable. So a worker
// monitors the workflows whose payloads it failed to read, and terminates those that were cancelled and remain blocked.
import { setTimeout as sleep } from "node:timers/promises";
import { defaultPayloadConverter } from "@temporalio/common";
import { PayloadDecodeError } from "../../protocol/errors.js";
import { createRunOutcome } from "../../protocol/run.js";
import { activityTypes, workflowTypes } from "../../protocol/stored-names.js";
import { StorageError } from "../../store/blob-store.js";
import { redactStorageError } from "../../store/codec.js";
import { findItemLink } from "../../store/item-link.js";
import { cancelWorkflow } from "../../store/requests.js";
import {
  type Description,
  describeExecution,
  isOpen,
  listExecutions,
  OPEN_CONDITION,
  quoteQueryValue,
  toExecution,
} from "../../store/runs.js";
import type { Store } from "../../store/store.js";
import { RateLimitedLog } from "./storage-log.js";

/** The failure type of an activity that started, and could not read a payload from history. */
export const UNREADABLE_PAYLOAD = "UnreadablePayload";

/** Longer than a workflow task's timeout, so that a worker that can read the payload may cancel the run normally. */
const GRACE_PERIOD_MS = 11_000;
const POLL_INTERVAL_MS = 1000;
/** Bounds the request rate when an outage blocks many workflows. */
const CHECKS_PER_POLL = 25;

const TOOL_ACTIVITY_TYPES = new Set<unknown>([activityTypes.callTool, activityTypes.callFencedTool]);

interface UnreadableWorkflow {
  error: PayloadDecodeError;
  /** When this worker first saw the workflow both cancelled and blocked, on the `performance.now()` clock. */
  cancelledTime?: number;
}

export class UnreadableWorkflowMonitor implements Disposable {
  /** By workflow id, least recently checked first. */
  private readonly workflows = new Map<string, UnreadableWorkflow>();
  private readonly log = new RateLimitedLog();
  /** Shared by the checks of one poll, because a store may limit the rate of puts to one key. */
  private probeResult?: Promise<boolean>;
  private isPolling = false;
  private isDisposed = false;

  constructor(private readonly store: Store) {}

  add(workflowId: string, error: PayloadDecodeError): void {
    this.log.writeLine(
      `Workflow ${JSON.stringify(workflowId)} is blocked until a worker can read it. ${error.message}`,
    );
    this.workflows.getOrInsert(workflowId, { error }).error = error;
    if (!this.isPolling) void this.pollWorkflows();
  }

  [Symbol.dispose](): void {
    this.isDisposed = true;
  }

  private async pollWorkflows(): Promise<void> {
    this.isPolling = true;
    while (this.workflows.size > 0) {
      await sleep(POLL_INTERVAL_MS, undefined, { ref: false });
      if (this.isDisposed) return;
      this.probeResult = undefined;
      const batch = this.workflows.entries().take(CHECKS_PER_POLL).toArray();
      // If a request fails, the workflow is checked again in a later poll.
      const results = await Promise.all(batch.map((entry) => this.checkWorkflow(...entry).catch(() => true)));
      for (const [index, [workflowId, workflow]] of batch.entries()) {
        this.workflows.delete(workflowId);
        if (results[index]) this.workflows.set(workflowId, workflow);
      }
    }
    this.isPolling = false;
  }

  /** Resolves with whether the workflow still needs monitoring. */
  private async checkWorkflow(workflowId: string, workflow: UnreadableWorkflow): Promise<boolean> {
    const description = await describeExecution(this.store, workflowId);
    if (!description || !isBlocked(description)) {
      // The SDK attributes a child's result to the child, although it is the parent that cannot read it.
      const parentId = description
        ? description.workflowExecutionInfo?.parentExecution?.workflowId
        : getParentId(workflowId);
      if (parentId) this.workflows.getOrInsert(parentId, { error: workflow.error });
      return false;
    }
    if (!description.workflowExtendedInfo?.cancelRequested) return true;
    // After an outage of `storage` the workflow can stop normally, so `GRACE_PERIOD_MS` starts again.
    if (workflow.error.cause instanceof StorageError && (await this.isStorageFailing())) {
      workflow.cancelledTime = undefined;
      return true;
    }
    workflow.cancelledTime ??= performance.now();
    if (performance.now() - workflow.cancelledTime < GRACE_PERIOD_MS) return true;
    // Termination would discard the result of a call in flight. No other call starts once a run is cancelled.
    if (description.pendingActivities?.some(({ activityType }) => TOOL_ACTIVITY_TYPES.has(activityType?.name)))
      return true;
    if (await this.isReadable(workflow.error)) return false;
    await this.terminateWorkflow(workflowId, description, redactStorageError(workflow.error));
    return false;
  }

  private isStorageFailing(): Promise<boolean> {
    this.probeResult ??= this.store.codec.blobs.isFailing();
    return this.probeResult;
  }

  /** Temporal backs off between a task's attempts, so a workflow can remain blocked after `storage` has recovered. */
  private async isReadable({ cause }: PayloadDecodeError): Promise<boolean> {
    if (!(cause instanceof StorageError)) return false;
    return this.store.codec.blobs.get(cause.reference).then(
      () => true,
      () => false,
    );
  }

  private async terminateWorkflow(workflowId: string, description: Description, error: Error): Promise<void> {
    const { store } = this;
    const { type, execution } = description.workflowExecutionInfo ?? {};
    // Temporal cancels a run's sub-agents when it closes, but a job's items are detached.
    if (type?.name === workflowTypes.job) await cancelItems(store, workflowId);
    const message = `It was cancelled, and then terminated because no worker could read its data. ${error.message}`;
    const failure = { code: "engine_error", message: `The run could not stop normally. ${message}` } as const;
    await store.service.terminateWorkflowExecution({
      namespace: store.namespace,
      workflowExecution: execution,
      reason: message,
      // Not encoded, because this worker may have the wrong keys. The message holds no user data.
      details: {
        payloads: [defaultPayloadConverter.toPayload(createRunOutcome({ type: "run.failed", error: failure }))],
      },
    });
    console.error(`Workflow ${JSON.stringify(workflowId)} could not stop normally. ${message}`);
  }
}

/** For a child that retention has deleted. The id of a sub-agent or a batch item extends its parent's. */
const getParentId = (childId: string): string => childId.split(".").slice(0, -1).join(".");

/** Whether Temporal is retrying the task of a run or a job, or an activity that could not read a payload. */
function isBlocked({ workflowExecutionInfo, pendingWorkflowTask, pendingActivities }: Description): boolean {
  const type = workflowExecutionInfo?.type?.name;
  if (!isOpen(workflowExecutionInfo ?? undefined) || (type !== workflowTypes.run && type !== workflowTypes.job))
    return false;
  const failureTypes = (pendingActivities ?? []).map(({ lastFailure }) => lastFailure?.applicationFailureInfo?.type);
  return (
    (pendingWorkflowTask?.attempt ?? 0) > 1 ||
    failureTypes.some((type) => type === UNREADABLE_PAYLOAD || type === PayloadDecodeError.name)
  );
}

/** The job's own list of its open items may be the unreadable payload, so this queries visibility. */
async function cancelItems(store: Store, jobId: string): Promise<void> {
  // By id, because an item that was retried by itself has no parent in Temporal.
  const conditions = [OPEN_CONDITION, `WorkflowId STARTS_WITH ${quoteQueryValue(`${jobId}.`)}`];
  for await (const page of listExecutions(store, workflowTypes.run, conditions)) {
    for (const info of page) {
      const run = toExecution(info);
      const parentId =
        info.parentExecution?.workflowId ?? (await findItemLink(store, run).catch(() => undefined))?.parent.id;
      if (parentId === jobId) await cancelWorkflow(store, run.id);
    }
  }
}
