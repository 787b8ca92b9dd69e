// A job's journal: its progress, and one outcome for each item.
import { LRUCache } from "lru-cache";
import type { StoredBudget, Usage } from "../protocol/budget.js";
import { CANCELLATION, type Failure, PerdureError } from "../protocol/errors.js";
import {
  createJobSnapshot,
  findItemPage,
  getItemRunId,
  type ItemOutcome,
  type ItemResult,
  isFinalOutcome,
  type JobProgress,
  type JobRecord,
  type JobSnapshot,
  type JobState,
  type Manifest,
  type StoredItem,
} from "../protocol/job.js";
import { searchAttributes, signals, workflowTypes } from "../protocol/stored-names.js";
import * as history from "./history.js";
import type { HistoryEvent } from "./history-event.js";
import { readInDoubtCalls, readRunRecordIds } from "./in-doubt.js";
import { ItemRetryFilter } from "./item-retry-filter.js";
import { readItemPage } from "./items.js";
import { waitForRunOutcome } from "./journal.js";
import { isPausedInTemporal } from "./paused.js";
import { type ExecutionInfo, getExecutionInfo, getSearchAttribute, isOpen, toRunSummary } from "./runs.js";
import type { Store } from "./store.js";

type Outcome = Omit<ItemResult, "key" | "runId"> & Pick<ItemOutcome, "inDoubt" | "repeated">;

export type JobStatus = "running" | "waiting" | "paused" | "completed" | "failed" | "cancelled";

export interface JobSummary {
  id: string;
  agent: string;
  batch?: string;
  schedule?: string;
  /** A job is `completed` once every item has an outcome, even if some failed; `waiting` if every open item is idle. */
  status: JobStatus;
  progress: JobProgress;
  usage: Usage;
  concurrency?: number;
  budget: StoredBudget;
  startedAt: string;
  endedAt?: string;
  /** Why a job as a whole failed. */
  error?: Failure;
}

export async function readJobStart(store: Store, id: string): Promise<history.ExecutionStart<JobState>> {
  const start = await history.readStartEvent<JobState>(store, { id });
  if (start?.type !== workflowTypes.job) throw history.createNotFoundError("job", id);
  return start;
}

export async function getJobInfo(store: Store, id: string): Promise<ExecutionInfo> {
  const info = await getExecutionInfo(store, id);
  if (info?.type?.name !== workflowTypes.job) throw history.createNotFoundError("job", id);
  return info;
}

export async function summarizeJob(store: Store, info: ExecutionInfo): Promise<JobSummary> {
  const { id, status: closedAs, startedAt: since, endedAt } = toRunSummary(info);
  const snapshot = await readSnapshot(store, id);
  const { agent, batch, progress, usage, concurrency, budget, startedAt = since } = snapshot;
  const terminated: Failure = { code: "engine_error", message: "The job was terminated in Temporal." };
  const error = closedAs === "failed" ? terminated : snapshot.failure;
  const isIdle = progress.waiting > 0 && progress.pending + progress.running === 0;
  const openStatus = isPausedInTemporal(info) ? "paused" : isIdle ? "waiting" : "running";
  const status = isOpen(info) ? openStatus : error ? "failed" : snapshot.cancelled ? "cancelled" : "completed";
  const schedule = getSearchAttribute(info, searchAttributes.schedule);
  return { id, agent, batch, schedule, status, progress, usage, concurrency, budget, startedAt, endedAt, error };
}

async function decodeJobRecord(event: HistoryEvent): Promise<JobRecord | undefined> {
  const record =
    event.type === "activityCompleted" && event.isLocal ? await event.read<Partial<JobRecord>>() : undefined;
  return record?.snapshot ? (record as JobRecord) : undefined;
}

/** The job's latest published state, plus the retry and cancel requests that no worker has processed yet. */
export async function readSnapshot(store: Store, id: string): Promise<JobSnapshot> {
  const { execution, input } = await readJobStart(store, id);
  const requested: Partial<JobSnapshot> = {};
  const announced: number[] = [];
  const applyRequests = (snapshot: JobSnapshot): JobSnapshot => ({
    ...snapshot,
    ...requested,
    rejoining: [...(snapshot.rejoining ?? []), ...announced],
  });
  for await (const event of history.readHistoryReverse(store, { id, execution })) {
    if (event.type === "signal" && event.name === signals.retry) requested.retryWanted = true;
    if (event.type === "signal" && event.name === signals.expectRejoin) announced.push(Number(await event.read()));
    if (event.type === "cancelRequested") requested.cancelled = true;
    const record = await decodeJobRecord(event);
    if (record) return applyRequests(record.snapshot);
  }
  return applyRequests(createJobSnapshot(input));
}

/** A job's items, in order. A declared batch has none until a worker has collected them. */
export async function* readItems(store: Store, id: string): AsyncGenerator<StoredItem> {
  const manifest = await readManifest(store, id);
  if (!manifest) return;
  let first = 0;
  for (const size of manifest.pageSizes) {
    for (const { hasExplicitKey: _, ...item } of (await readItemPage(store, manifest, first)).items) yield item;
    first += size;
  }
}

export async function readManifest(store: Store, id: string): Promise<Manifest | undefined> {
  const { execution, input } = await readJobStart(store, id);
  if (input.manifest) return input.manifest;
  for await (const { events } of history.readHistory(store, { id, execution })) {
    for (const event of events) {
      const record = await decodeJobRecord(event);
      if (record) return record.manifest;
    }
  }
  return undefined;
}

const readJobLineage = async (store: Store, id: string): ReturnType<typeof history.readLineage<JobState>> =>
  history.readLineage(store, id, await readJobStart(store, id), (start) => start.input.predecessor);

async function* readRecords(
  store: Store,
  id: string,
  options?: history.ReadOptions,
): AsyncGenerator<{ record: JobRecord; manifest: Manifest }> {
  const { starts } = await readJobLineage(store, id);
  const executions = starts.map((start) => start.execution);
  let manifest = starts.at(-1)?.input.manifest;
  for await (const { events } of history.readExecutionChain(store, id, executions, options)) {
    for (const event of events) {
      const record = await decodeJobRecord(event);
      manifest ??= record?.manifest;
      if (record && manifest) yield { record, manifest };
    }
  }
}

/** Outcomes in order of completion, without the failures that have been retried: alone, or before `round`. */
export async function* readOutcomes(
  store: Store,
  id: string,
  round: number,
  options?: history.ReadOptions,
): AsyncGenerator<Outcome & { manifest: Manifest }> {
  const { rejoining, hasRejoinedItems } = await readSnapshot(store, id);
  const retries = new ItemRetryFilter<Outcome & { manifest: Manifest }>(rejoining);
  if (hasRejoinedItems || rejoining?.length) await retries.scan(readRecords(store, id));
  for await (const { record, manifest } of readRecords(store, id, options)) {
    const outcomes = expandOutcomes(record)
      .filter((outcome) => isFinalOutcome(outcome) || record.snapshot.round >= round)
      .map((outcome) => ({ ...outcome, manifest }));
    yield* retries.filter(record, outcomes);
  }
  yield* retries.flush();
}

/** The items that have an outcome as of `round`. */
export const readEndedIndexes = async (store: Store, id: string, round: number): Promise<Set<number>> =>
  new Set(await Array.fromAsync(readOutcomes(store, id, round), ({ index }) => index));

function* expandOutcomes({ items, skipped, stillFailed, snapshot }: JobRecord): Generator<Outcome> {
  yield* items;
  const budgetFailure: Failure = {
    code: "budget_exceeded",
    message: "The batch's budget was spent before this item's turn.",
  };
  const error =
    snapshot.failure ?? (snapshot.cancelled ? { ...CANCELLATION, message: "The batch was cancelled." } : budgetFailure);
  for (const [status, ranges] of [["skipped", skipped] as const, ["failed", stillFailed] as const]) {
    for (const [from, to] of ranges) for (let index = from; index < to; index++) yield { index, status, error };
  }
}

/** Yields the retained results, then throws if retention has deleted any, so that a partial list never looks complete. */
export async function* readResults(
  store: Store,
  id: string,
  options?: history.ReadOptions,
): AsyncGenerator<ItemResult> {
  const { round, retryWanted } = await readSnapshot(store, id);
  const keys = new LRUCache<number, string[]>({ max: 1000 });
  let { isTruncated } = await readJobLineage(store, id);
  for await (const { manifest, inDoubt, repeated, ...outcome } of readOutcomes(
    store,
    id,
    round + (retryWanted ? 1 : 0),
    options,
  )) {
    const { page, first } = findItemPage(manifest, outcome.index);
    if (!keys.has(page))
      keys.set(
        page,
        (await readItemPage(store, manifest, outcome.index)).items.map((item) => item.key),
      );
    const runId = getItemRunId(id, outcome.index);
    const result: ItemResult = {
      key: keys.get(page)?.[outcome.index - first] ?? String(outcome.index),
      runId,
      ...outcome,
    };
    if (result.status === "completed" && result.output === undefined) {
      try {
        const [entry] = (await waitForRunOutcome(store, { id: runId }, options?.signal)).events;
        if (entry.type === "run.completed") result.output = entry.output;
      } catch (error) {
        if (!(error instanceof PerdureError && error.code === "not_found")) throw error;
        isTruncated = true;
        continue;
      }
    }
    // A cancelled or terminated run, or a refused retry, gives its job no run outcome, so records are found by the memo.
    const hasNoOutcome =
      result.status === "cancelled" ||
      (result.status === "failed" && (result.error?.code === "engine_error" || result.openRunId !== undefined));
    const recordIds = hasNoOutcome ? await readRunRecordIds(store, await getExecutionInfo(store, runId)) : inDoubt;
    const calls = await readInDoubtCalls(store, recordIds);
    const inDoubtCalls = calls.filter(({ resolution }) => !resolution);
    const notAppliedCalls = calls.filter(
      ({ id, resolution }) => resolution?.outcome === "not_applied" && !repeated?.includes(id),
    );
    yield {
      ...result,
      ...(inDoubtCalls.length > 0 && { inDoubtCalls }),
      ...(notAppliedCalls.length > 0 && { notAppliedCalls }),
    };
  }
  if (isTruncated) {
    const fix = "Read results sooner, or raise the namespace's retention.";
    throw new PerdureError("not_found", `Retention has deleted some results of job "${id}". ${fix}`);
  }
}
