import { CancellationScope, condition, continueAsNew, patched, workflowInfo } from "@temporalio/workflow";
import { isDeferral } from "../../protocol/activities.js";
import { assertSupportedFormat } from "../../protocol/format-version.js";
import { getFullRange, type JobState } from "../../protocol/job.js";
import { limits } from "../../protocol/limits.js";
import { patches } from "../../protocol/stored-names.js";
import { localActivities, retryingActivities } from "../activities.js";
import { startDelivery } from "../notify.js";
import { JobScheduler } from "./job-scheduler.js";
import { pollDetachedItems } from "./poll-detached-items.js";

/** Temporal allows 2,000, and one step of a job starts up to two pages of items. */
const MAX_OPEN_CHILDREN = 1400;

/** Runs a batch's items with bounded concurrency. Their runs report by workflow id, so they outlive a continue-as-new. */
export function perdureJob(state: JobState): Promise<JobState> {
  assertSupportedFormat(state);
  const cancelRequested = CancellationScope.current().cancelRequested;
  return CancellationScope.nonCancellable(async () => {
    state.startedAt ??= workflowInfo().startTime.toISOString();
    const job = new JobScheduler(state, cancelRequested);
    await initializeJob(job);
    pollDetachedItems(job);
    do {
      for (;;) {
        await job.advance();
        if (job.isFinished) break;
        if (shouldContinueAsNew(job)) return continueJobAsNew(job);
        await condition(() => job.hasPendingEvents);
      }
      if (state.batch && state.hasOnEnd && !state.skipsOnEnd && !job.isEndDeliveryStarted) {
        await startDelivery({ batch: state.batch, jobId: job.id });
        job.isEndDeliveryStarted = true;
      }
      if (job.pool) await job.pool.waitForCancelledBatches();
    } while (job.hasPendingEvents); // a retry may have arrived meanwhile
    return job.exportState();
  });
}

async function initializeJob(job: JobScheduler): Promise<void> {
  const { state } = job;
  if (state.batch && !state.manifest) {
    const collected = await job.collection
      .run(() => retryingActivities.collectItems(state.batch ?? ""))
      .catch(() => undefined);
    // The job's own options override the declared batch's.
    const { concurrency, itemPriority, batchApiMillis, budget } = state;
    Object.assign(state, collected);
    Object.assign(state, { concurrency: concurrency ?? state.concurrency, budget: { ...state.budget, ...budget } });
    state.itemPriority = itemPriority ?? state.itemPriority;
    state.batchApiMillis = batchApiMillis ?? state.batchApiMillis;
    state.fresh = getFullRange(state.manifest);
    job.newManifest = state.manifest;
  }
  if (state.manifest && !state.failure && (!state.predecessor || state.retryWanted)) {
    const usesBatchApi = Boolean(state.batchApiMillis);
    let result = await localActivities.validateJob(state.agent, state.budget, usesBatchApi);
    if (isDeferral(result))
      result = await job.collection
        .run(() => retryingActivities.validateJob(state.agent, state.budget, usesBatchApi))
        .catch(() => undefined);
    state.failure = isDeferral(result) ? undefined : result;
  }
}

function shouldContinueAsNew(job: JobScheduler): boolean {
  const { historyLength, historySize } = workflowInfo();
  const { events, historyBytes } = limits.rollover;
  return historyLength > events || historySize > historyBytes || job.children.size > MAX_OPEN_CHILDREN;
}

async function continueJobAsNew(job: JobScheduler): Promise<never> {
  // Every known outcome must be in this history, and every command must be confirmed.
  do {
    await condition(() => job.unconfirmedCount === 0);
    await job.publish();
    // Temporal discards a task that continues as new if an item ends meanwhile, and would discard the record with it. Any
    // regular activity ends the task, so the record is stored, and the next attempt waits for a task with no outcomes.
    if (patched(patches.publishBeforeRollover)) await retryingActivities.isJobOpen(job.id);
  } while (job.unconfirmedCount > 0 || job.hasUnpublished);
  return continueAsNew<typeof perdureJob>({ ...job.exportState(), predecessor: workflowInfo().runId });
}
