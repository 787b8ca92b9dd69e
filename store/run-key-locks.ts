// Temporal allows one open workflow for an id, so starting a key's lock workflow is atomic, and needs no worker.
import { WorkflowExecutionAlreadyStartedError } from "@temporalio/client";
import { isJsonEqual } from "../protocol/json.js";
import type { RunInput } from "../protocol/run.js";
import { getRunKey, type RunKeyLock } from "../protocol/run-key.js";
import { signals, workflowTypes } from "../protocol/stored-names.js";
import { isNotFound } from "./connection.js";
import { type Execution, readExecutionEvents, readStartEvent } from "./history.js";
import { readEndedIndexes } from "./jobs.js";
import { getKeyedId } from "./keyed.js";
import { resolveDelivered } from "./requests.js";
import { getExecutionInfo, isOpen, toExecution } from "./runs.js";
import { startSuccessor } from "./start-successor.js";
import { startWorkflow } from "./start-workflow.js";
import type { Store } from "./store.js";

interface StoredLock extends Required<Execution> {
  lock: RunKeyLock;
  /** The run has started, so if it does not exist, retention has deleted it and it must not start again. */
  isConfirmed: boolean;
}

/** Caches what it reads of jobs, so create one for each operation. */
export class RunKeyLocks {
  private readonly endedIndexes = new Map<string, Promise<Set<number> | undefined>>();

  constructor(private readonly store: Store) {}

  /** Resolves with the lock that holds the key: `lock`, or another. If that has an `input`, its run has started. */
  async acquire(lock: RunKeyLock): Promise<RunKeyLock> {
    const { scope, name, key } = lock.key;
    const id = getKeyedId({ name: "run" }, JSON.stringify([this.store.taskQueue, scope, name, key]));
    for (;;) {
      const execution = await this.create(id, lock);
      if (execution) {
        await this.startRun({ id, execution, lock, isConfirmed: false });
        return lock;
      }
      const current = await this.read({ id });
      if (!current) continue;
      if (await this.holdsKey(current)) return current.lock;
      // By execution, so that a slow caller cannot terminate a newer lock.
      const handle = this.store.temporal.workflow.getHandle(id, current.execution);
      await resolveDelivered(handle.terminate("The run that held the key has ended."));
    }
  }

  async isLive(execution: Execution): Promise<boolean> {
    const stored = await this.read(execution);
    return stored !== undefined && this.holdsKey(stored);
  }

  /** Resolves with the new execution's id, or `undefined` if the key has a lock. */
  private async create(workflowId: string, lock: RunKeyLock): Promise<string | undefined> {
    try {
      const handle = await this.store.temporal.workflow.start(workflowTypes.runKeyLock, {
        workflowId,
        taskQueue: this.store.taskQueue,
        args: [lock],
        // The delay saves workflow tasks. An unconfirmed lock must be checked before retention can delete its run.
        startDelay: lock.input ? "10 minutes" : "1 day",
      });
      return handle.firstExecutionRunId;
    } catch (error) {
      if (error instanceof WorkflowExecutionAlreadyStartedError) return undefined;
      throw error;
    }
  }

  private async read(target: Execution): Promise<StoredLock | undefined> {
    let stored: StoredLock | undefined;
    try {
      for await (const event of readExecutionEvents(this.store, target)) {
        if (event.type === "started") {
          const lock = (await event.read<RunKeyLock>()) as RunKeyLock;
          stored = { id: target.id, execution: target.execution ?? event.execution, lock, isConfirmed: false };
        }
        if (stored && event.type === "signal") return { ...stored, isConfirmed: true };
      }
    } catch (error) {
      if (!isNotFound(error)) throw error;
    }
    return stored;
  }

  /** Whether the lock's run is open or about to start. Once false it stays false, so the lock can then be replaced. */
  private async holdsKey(stored: StoredLock): Promise<boolean> {
    const { runId, predecessor, item, key } = stored.lock;
    await this.startRun(stored);
    let info = await getExecutionInfo(this.store, runId);
    if (item && (info && toExecution(info).execution) === predecessor) {
      if (await this.isItemPending(item)) return true;
      // The job may have started the item and then been terminated.
      info = await getExecutionInfo(this.store, runId);
    }
    if (!isOpen(info)) return false;
    if (key.scope === "batch") return true;
    // A caller's `id` may belong to an unrelated workflow.
    const input = (await readStartEvent<RunInput>(this.store, { id: runId }))?.input;
    return input !== undefined && isJsonEqual(getRunKey(input), key);
  }

  /** Idempotent, so whoever finds an unconfirmed lock completes it. */
  private async startRun({ id, execution, lock, isConfirmed }: StoredLock): Promise<void> {
    const { store } = this;
    const { runId, predecessor, input } = lock;
    if (!input || isConfirmed) return;
    if (predecessor) {
      const info = await getExecutionInfo(store, runId);
      if (info && toExecution(info).execution === predecessor) await startSuccessor(store, info, input);
    } else await startWorkflow(store, workflowTypes.run, runId, input);
    await resolveDelivered(store.temporal.workflow.getHandle(id, execution).signal(signals.confirmLock));
  }

  private async isItemPending({ jobId, index, round }: NonNullable<RunKeyLock["item"]>): Promise<boolean> {
    const ended = await this.endedIndexes.getOrInsertComputed(`${round} ${jobId}`, async () =>
      isOpen(await getExecutionInfo(this.store, jobId)) ? readEndedIndexes(this.store, jobId, round) : undefined,
    );
    return ended !== undefined && !ended.has(index);
  }
}
