// A test engine's `advanceTime`. It signals each open workflow, whose `Clock` moves its deadlines.
import { setTimeout as sleep } from "node:timers/promises";
import { signals, workflowTypes } from "../protocol/stored-names.js";
import { type Duration, toMillis } from "../protocol/time.js";
import { isNotFound } from "../store/connection.js";
import { readHistoryReverse } from "../store/history.js";
import { toIsoTime } from "../store/history-event.js";
import { signalWorkflow } from "../store/requests.js";
import {
  type Description,
  describeExecution,
  isOpen,
  listExecutions,
  OPEN_CONDITION,
  toExecution,
} from "../store/runs.js";
import { workflowStarts } from "../store/start-workflow.js";
import type { Store } from "../store/store.js";

const POLL_INTERVAL_MS = 20;

/** A test may be holding a tool open on purpose, or polling without end, so the wait for an idle engine is bounded. */
const IDLE_TIMEOUT_MS = { withoutProgress: 5000, total: 60_000 };

const LISTED_TYPES = [workflowTypes.run, workflowTypes.job, workflowTypes.keyed, workflowTypes.scheduled];
const CLOCKED_TYPES: unknown[] = [workflowTypes.run, workflowTypes.keyed];

interface OpenWorkflow {
  id: string;
  description: Description;
  /** Changes whenever its history does. */
  version: string;
  isBusy: boolean;
}

export class TimeAdvancer implements Disposable {
  /** No workflow acts on an advance before this, or a wait that it causes could be moved by the same advance. */
  signalling: Promise<unknown> = Promise.resolve();
  /** The workflows that may be open. Temporal's lists lag, so these also come from starts and from parents. */
  private readonly ids = new Set<string>();
  private lastAdvance: Promise<unknown> = Promise.resolve();

  constructor(private readonly store: Store) {
    workflowStarts.subscribe(this.trackStart);
  }

  [Symbol.dispose](): void {
    workflowStarts.unsubscribe(this.trackStart);
  }

  async advanceTime(duration: Duration): Promise<void> {
    const millis = toMillis(duration, "The duration of advanceTime()");
    const advancing = this.lastAdvance.then(async () => {
      const workflows = await this.waitUntilIdle();
      this.signalling = Promise.all(workflows.map((workflow) => this.advanceWorkflow(workflow, millis)));
      await this.signalling;
      await this.waitUntilIdle();
    });
    this.lastAdvance = advancing.catch(() => {});
    await advancing;
  }

  private readonly trackStart = (message: unknown): void => {
    const { taskQueue, id } = message as { taskQueue: string; id: string };
    if (taskQueue === this.store.taskQueue) this.ids.add(id);
  };

  private async advanceWorkflow({ id, description }: OpenWorkflow, millis: number): Promise<void> {
    const { store } = this;
    if (CLOCKED_TYPES.includes(description.workflowExecutionInfo?.type?.name))
      await signalWorkflow(store, id, signals.advanceTime, millis);
    // The server times the retries of model calls and handlers. Resetting an activity starts its next attempt now.
    for (const { activityId, nextAttemptScheduleTime } of description.pendingActivities ?? []) {
      if (!nextAttemptScheduleTime || Date.parse(toIsoTime(nextAttemptScheduleTime)) > Date.now() + millis) continue;
      await store.service
        .resetActivity({ namespace: store.namespace, execution: { workflowId: id }, id: activityId })
        .catch((error: unknown) => (isNotFound(error) ? undefined : Promise.reject(error)));
    }
  }

  /** Resolves once two consecutive reads find the same workflows, with the same histories, and none at work. */
  private async waitUntilIdle(): Promise<OpenWorkflow[]> {
    const startedAt = performance.now();
    for (let previous = { versions: "", wasIdle: false, at: startedAt }; ;) {
      const workflows = await this.readOpenWorkflows();
      const versions = workflows
        .map(({ version }) => version)
        .sort()
        .join();
      const [isIdle, isUnchanged, now] = [
        !workflows.some(({ isBusy }) => isBusy),
        versions === previous.versions,
        performance.now(),
      ];
      const isStalled = isUnchanged && now - previous.at > IDLE_TIMEOUT_MS.withoutProgress;
      if ((isIdle && previous.wasIdle && isUnchanged) || isStalled || now - startedAt > IDLE_TIMEOUT_MS.total)
        return workflows;
      previous = { versions, wasIdle: isIdle, at: isUnchanged ? previous.at : now };
      if (!isIdle) await sleep(POLL_INTERVAL_MS);
    }
  }

  private async readOpenWorkflows(): Promise<OpenWorkflow[]> {
    for await (const page of listExecutions(this.store, LISTED_TYPES, [OPEN_CONDITION]))
      for (const info of page) this.ids.add(toExecution(info).id);
    const workflows: OpenWorkflow[] = [];
    const readIds = new Set<string>();
    for (let ids = [...this.ids]; ids.length > 0; ids = [...this.ids.difference(readIds)]) {
      for (const id of ids) readIds.add(id);
      workflows.push(...(await Promise.all(ids.map((id) => this.readWorkflow(id)))).flat());
    }
    return workflows;
  }

  private async readWorkflow(id: string): Promise<OpenWorkflow[]> {
    // Deleted first, so that a start during the read is not forgotten.
    this.ids.delete(id);
    const description = await describeExecution(this.store, id);
    const info = description?.workflowExecutionInfo;
    if (!info || !isOpen(info)) return [];
    this.ids.add(id);
    const { pendingWorkflowTask, pendingActivities, pendingChildren } = description;
    for (const child of pendingChildren ?? []) this.ids.add(child.workflowId ?? id);
    const isBusy =
      Boolean(pendingWorkflowTask) ||
      Boolean(pendingActivities?.some(({ nextAttemptScheduleTime }) => !nextAttemptScheduleTime)) ||
      (await this.hasUnconfirmedCommand(toExecution(info)));
    return [{ id, description, version: `${info.execution?.runId}.${info.historyLength}`, isBusy }];
  }

  /** Whether the latest workflow task has sent a signal or started a child, which the server has yet to confirm. */
  private async hasUnconfirmedCommand(execution: { id: string; execution: string }): Promise<boolean> {
    for await (const { type } of readHistoryReverse(this.store, execution)) {
      if (type === "taskCompleted") break;
      if (type === "commandInitiated") return true;
    }
    return false;
  }
}
