import { activityInfo, log } from "@temporalio/activity";
import { findBatchEntry } from "../agent/model-list.js";
import type { JobActivities } from "../protocol/activities.js";
import { formatMissingBatchApiMessage, toBatchApiMillis } from "../protocol/batch-api.js";
import { formatMissingPricingMessage, type StoredBudget, toStoredBudget } from "../protocol/budget.js";
import { getErrorMessage, getErrorName, PerdureError } from "../protocol/errors.js";
import { FORMAT_VERSION } from "../protocol/format-version.js";
import {
  getItemRunId,
  isFinalOutcome,
  type JobRecord,
  type LoadedItem,
  type Manifest,
  type Range,
  toConcurrency,
  toRanges,
} from "../protocol/job.js";
import { dequeueUpToBytes } from "../protocol/json.js";
import { limits } from "../protocol/limits.js";
import { StorageError } from "../store/blob-store.js";
import { lockFormat1ItemKeys, lockItemKeys } from "../store/item-keys.js";
import { findItemLink, withUncountedUsage } from "../store/item-link.js";
import { readItemPage, uploadItems } from "../store/items.js";
import { readOutcomes } from "../store/jobs.js";
import * as restart from "../store/restart-job.js";
import { getExecutionInfo, getRetryInput, isFailed, isOpen, toExecution } from "../store/runs.js";
import { getCurrentExecution } from "./execution.js";
import { withHeartbeat } from "./heartbeat.js";
import type { Services } from "./services.js";
import {
  createUnknownAgentFailure,
  deferActivity,
  deferLocalOrRegularActivity,
  describeAgent,
  getDeferralCount,
} from "./unknown-agent.js";

const MAX_COLLECT_ATTEMPTS = 5;

export function collectItems(services: Services, name: string): ReturnType<JobActivities["collectItems"]> {
  const { registry, store, deps } = services;
  const createFailure = (cause: string) => ({
    failure: { code: "engine_error", message: `Batch "${name}" has no items: ${cause}` } as const,
  });
  return withHeartbeat(async ({ signal }) => {
    const batch = registry.batches.get(name);
    if (!batch) {
      deferActivity(services, `batch named ${JSON.stringify(name)}`);
      return createFailure("the worker does not have it. Add it to `batches`.");
    }
    const jobId = getCurrentExecution().id;
    // A visibility outage must not stop the batch.
    await lockFormat1ItemKeys(store, name, batch.agent.name).catch((error: unknown) =>
      log.warn(`Batch "${name}" could not read the open jobs that 0.1.0 started: ${getErrorName(error)}.`),
    );
    try {
      const manifest = await uploadItems(store, await batch.items({ jobId, deps, signal }), jobId, name);
      const [concurrency, budget] = [toConcurrency(batch.concurrency), toStoredBudget(batch.budget)];
      return {
        agent: batch.agent.name,
        concurrency,
        itemPriority: batch.priority,
        batchApiMillis: toBatchApiMillis(batch.batchApi),
        budget,
        manifest,
        hasOnEnd: batch.onEnd !== undefined,
      };
    } catch (error) {
      if (error instanceof StorageError) throw error;
      const isInvalid = error instanceof PerdureError && error.code === "invalid";
      const attempt = activityInfo().attempt - getDeferralCount();
      if (signal.aborted || (!isInvalid && attempt < MAX_COLLECT_ATTEMPTS)) throw error;
      return { ...createFailure(getErrorMessage(error)), hasOnEnd: batch.onEnd !== undefined };
    }
  });
}

export async function validateJob(
  services: Services,
  name: string,
  budget: StoredBudget,
  usesBatchApi?: boolean,
): ReturnType<JobActivities["validateJob"]> {
  const agent = services.registry.agents.get(name);
  if (!agent) {
    const isDeferred = deferLocalOrRegularActivity(services, describeAgent(name));
    return isDeferred ? { isDeferred } : createUnknownAgentFailure(services, name);
  }
  if (usesBatchApi && !findBatchEntry(agent.models))
    return { code: "engine_error", message: formatMissingBatchApiMessage(name) };
  return budget.usd && agent.unpriced
    ? { code: "engine_error", message: formatMissingPricingMessage(agent.unpriced) }
    : undefined;
}

export function loadItems(
  { store }: Services,
  manifest: Manifest,
  agent: string,
  [from, to]: Range,
  isRetry: boolean,
): ReturnType<JobActivities["loadItems"]> {
  return withHeartbeat(async () => {
    const jobId = getCurrentExecution().id;
    if (!isRetry) {
      const { first, items } = await readItemPage(store, manifest, from);
      const selected = items.slice(from - first, to - first);
      const loaded = selected.map(({ key, hasExplicitKey, ...item }, offset) => ({
        index: from + offset,
        input: { v: FORMAT_VERSION, agent, ...item, ...(hasExplicitKey && { key, batch: manifest.batch }) },
      }));
      // If retention deleted the page, its item has no run either, and is reported as deleted.
      return loaded.length > 0 ? lockItemKeys(store, jobId, loaded) : [{ index: from }];
    }
    const loaded: LoadedItem[] = [];
    for (let index = from; index < to; index++) {
      const info = await getExecutionInfo(store, getItemRunId(jobId, index));
      const next = info && (await getRetryInput(store, info));
      const isRetryable = info && next && "input" in next;
      const input = isRetryable
        ? withUncountedUsage(next.input, await findItemLink(store, toExecution(info)))
        : undefined;
      loaded.push({ index, input });
    }
    return lockItemKeys(store, jobId, dequeueUpToBytes(loaded, limits.perTask));
  });
}

export function findUnfinishedItems(
  { store }: Services,
  round: number,
): ReturnType<JobActivities["findUnfinishedItems"]> {
  return withHeartbeat(async () => {
    const [failed, skipped]: [number[], number[]] = [[], []];
    for await (const outcome of readOutcomes(store, getCurrentExecution().id, round)) {
      if (!isFinalOutcome(outcome)) (outcome.status === "skipped" ? skipped : failed).push(outcome.index);
    }
    return { failed: toRanges(failed), skipped: toRanges(skipped) };
  });
}

export async function recordJob(_: Services, record: JobRecord): Promise<JobRecord> {
  return record;
}

export const reopenJob = ({ store }: Services, jobId: string, index: number): Promise<boolean> =>
  withHeartbeat(() => restart.reopenJob(store, jobId, index));

export async function isJobOpen({ store }: Services, ownerId: string): Promise<boolean> {
  const info = await getExecutionInfo(store, ownerId);
  return isOpen(info) || isFailed(info);
}
