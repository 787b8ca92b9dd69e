import { type Budget, checkBudget, toStoredBudget } from "../protocol/budget.js";
import { PerdureError } from "../protocol/errors.js";
import { FORMAT_VERSION } from "../protocol/format-version.js";
import { createItemLink } from "../protocol/job.js";
import { type RunInput, withBudget } from "../protocol/run.js";
import { createKeyConflict, getRunKey } from "../protocol/run-key.js";
import { signals, workflowTypes } from "../protocol/stored-names.js";
import { waitForCloseEvent } from "../store/history.js";
import { findItemLink, withUncountedUsage } from "../store/item-link.js";
import { readSnapshot } from "../store/jobs.js";
import { signalWorkflow } from "../store/requests.js";
import { reopenJob } from "../store/restart-job.js";
import { RunKeyLocks } from "../store/run-key-locks.js";
import {
  type ExecutionInfo,
  getExecutionInfo,
  getRetryInput,
  getRunInfo,
  isOpen,
  toExecution,
  toRunSummary,
} from "../store/runs.js";
import { startSuccessor } from "../store/start-successor.js";
import type { Store } from "../store/store.js";

/** Without a worker a job cannot continue as new, so the signals sent to it must be bounded. */
const MAX_ANNOUNCED_ITEMS = 250;

export async function retryRun(store: Store, id: string, budget?: Budget): Promise<void> {
  const raisedBudget = toStoredBudget(budget);
  const info = await getRunInfo(store, id);
  const next = await getRetryInput(store, info);
  if (!next || "ending" in next) {
    const { status } = toRunSummary(info);
    const reason =
      status === "failed"
        ? "was ended in Temporal, and has no stored state to resume from"
        : `is ${status}; only a failed run can be retried`;
    throw new PerdureError("conflict", `Run "${id}" ${reason}.`);
  }
  const { input } = next;
  // Retried alone, it would bypass the shared budget, and could repeat work that its parent has since done another way.
  if (input.lineage) {
    throw new PerdureError("conflict", `Run "${id}" is a sub-agent. Retry its root, "${input.lineage.root.runId}".`);
  }
  const link = await findItemLink(store, toExecution(info));
  const jobInfo = link && (await getExecutionInfo(store, link.parent.id));
  // A terminated or deleted job has no budget, slots or counts left to keep.
  if (!link || jobInfo?.type?.name !== workflowTypes.job || toRunSummary(jobInfo).status === "failed")
    return void (await startRetry(store, info, withBudget(input, raisedBudget)));
  const [jobId, index] = [link.parent.id, Number(link.parent.key)];
  const job = await readSnapshot(store, jobId);
  if (isOpen(jobInfo) && job.cancelled) {
    // Until it closes, the job would cancel the item, which could then never be retried.
    await waitForCloseEvent(store, toExecution(jobInfo));
    return retryRun(store, id, budget);
  }
  if (checkBudget(job.budget, job.usage, 0)) {
    const fix = "Raise it with job.retryFailed({ budget }) or `perdure jobs retry`.";
    throw new PerdureError("conflict", `Run "${id}" is an item of job "${jobId}", whose budget is spent. ${fix}`);
  }
  const parent = { ...createItemLink(jobId, index, job.budget), rejoin: true } as const;
  const itemInput: RunInput = { ...withUncountedUsage(withBudget(input, raisedBudget), link), parent };
  const isStarted = await startRetry(store, info, itemInput);
  if (isStarted && (job.rejoining?.length ?? 0) < MAX_ANNOUNCED_ITEMS) await announceRejoin(store, jobId, index);
}

/** Resolves with `false` if the failed execution `info` has been resumed in another way. */
async function startRetry(store: Store, info: ExecutionInfo, input: RunInput): Promise<boolean> {
  const key = getRunKey(input);
  if (!key) return (await startSuccessor(store, info, input)) !== undefined;
  const { id, execution: predecessor } = toExecution(info);
  const holder = await new RunKeyLocks(store).acquire({ v: FORMAT_VERSION, key, runId: id, predecessor, input });
  if (holder.runId === id) return holder.predecessor === predecessor && !holder.item;
  throw new PerdureError("conflict", `Run "${id}" cannot be retried. ${createKeyConflict(holder.runId).message}`);
}

/** The item rejoins by itself once a worker runs it. This makes `job.ended()` and `job.results()` wait for it before then. */
async function announceRejoin(store: Store, jobId: string, index: number): Promise<void> {
  while (!(await signalWorkflow(store, jobId, signals.expectRejoin, index))) {
    if (!(await reopenJob(store, jobId, index))) return;
  }
}
