// A job is one batch of items: its workflow's input, state and journal.

import type { PoolState } from "./batch-api.js";
import { type StoredBudget, type Usage, ZERO_USAGE } from "./budget.js";
import type { Json, User } from "./content.js";
import { CANCELLATION, type Failure, PerdureError } from "./errors.js";
import { FORMAT_VERSION } from "./format-version.js";
import type { InDoubtCall } from "./in-doubt-record.js";
import { getJsonByteLength } from "./json.js";
import { limits } from "./limits.js";
import type { Priority } from "./priority.js";
import type { RequiredContext } from "./required-context.js";
import type { Actor, ParentLink, RunInput, RunOutcome } from "./run.js";

export type BatchItem<Context = unknown> = RequiredContext<Context> & {
  /** Unique in the batch. The item's position, from "0", by default. A declared batch skips an open key. */
  key?: string | number;
  input: unknown;
  user?: User;
  context?: Context;
};

/** The part of a declared batch that a client needs. */
export interface BatchRef<Output = unknown> {
  readonly kind: "batch";
  readonly name: string;
  readonly agentName: string;
  /** For type inference only. */
  readonly "~output"?: Output;
}

export interface StoredItem extends Actor {
  key: string;
  input: Json;
}

export interface PageItem extends StoredItem {
  /** Set in a declared batch, unless `key` is the default. */
  hasExplicitKey?: true;
}

/** An item with neither `input` nor `outcome` is already running, or has completed. */
export interface LoadedItem {
  index: number;
  input?: RunInput;
  /** Set if the item must not start, because another run holds its key. */
  outcome?: ItemOutcome;
}

/** Locates a job's items. Each page is the input of a separate workflow, so that the job's history stays small. */
export interface Manifest {
  upload: string;
  pageSizes: number[];
  fingerprint: string;
  /** The name of a declared batch. 0.1.0 did not set it, and its items claim no keys. */
  batch?: string;
}

/** A half-open interval of item indexes. */
export type Range = [number, number];

export interface JobProgress {
  total: number;
  pending: number;
  running: number;
  waiting: number;
  completed: number;
  /** Cancelled items count here too. */
  failed: number;
  skipped: number;
}

export interface ItemResult<Output = unknown> {
  /** The item's position in the batch, from 0. */
  index: number;
  key: string;
  runId: string;
  status: "completed" | "failed" | "cancelled" | "skipped";
  output?: Output;
  error?: Failure;
  /** With the error `key_conflict`: the run that held the item's key. */
  openRunId?: string;
  /** Its unresolved in-doubt calls, if it has any. */
  inDoubtCalls?: InDoubtCall[];
  /** Calls that were in doubt when it ended, were not repeated, and have since been resolved as `not_applied`. */
  notAppliedCalls?: InDoubtCall[];
}

export interface JobState {
  v: number;
  /** The name of a declared batch. The worker then supplies the other settings. */
  batch?: string;
  hasOnEnd?: boolean;
  /** Set if only `run.retry()` on an item has reopened the job since it called `onEnd`. */
  skipsOnEnd?: boolean;
  schedule?: string;
  /** Preserved across continue-as-new and retries. */
  startedAt?: string;
  agent: string;
  concurrency?: number;
  /** Of its items, "low" by default. The job itself has normal priority, so that its items cannot delay it. */
  itemPriority?: Priority;
  /** Set if the job has `batchApi`: the time from `startedAt` to its deadline. */
  batchApiMillis?: number;
  pool?: PoolState;
  budget: StoredBudget;
  manifest?: Manifest;
  parent?: ParentLink;
  predecessor?: string;
  /** How many times the job has been retried. Failures of earlier rounds no longer count. */
  round: number;
  retryWanted?: boolean;
  /** Items that `run.retry()` has resumed, and that have yet to rejoin. The job stays open for them. */
  rejoining?: number[];
  hasRejoinedItems?: boolean;
  /** Items that have not started (`fresh`), and failed items to retry (`again`). */
  fresh: Range[];
  again: Range[];
  /** Items that hold a slot (`running`), are idle (`waiting`), or have requested a permit (`asking`). */
  running: number[];
  waiting: Range[];
  asking: [index: number, serial: number][];
  ended: { completed: number; failed: number; skipped: number };
  usage: Usage;
  activeMillis: number;
  cancelled?: boolean;
  failure?: Failure;
}

export interface ItemOutcome {
  index: number;
  status: ItemResult["status"];
  /** Omitted above `limits.batch.inlineOutput`; readers then get it from the item's run. */
  output?: Json;
  error?: Failure;
  openRunId?: string;
  spent?: Usage;
  inDoubt?: string[];
  repeated?: string[];
}

export interface JobSnapshot {
  startedAt?: string;
  agent: string;
  batch?: string;
  concurrency?: number;
  budget: StoredBudget;
  progress: JobProgress;
  usage: Usage;
  round: number;
  retryWanted?: boolean;
  rejoining?: number[];
  hasRejoinedItems?: boolean;
  cancelled?: boolean;
  failure?: Failure;
}

export interface JobRecord {
  v: number;
  snapshot: JobSnapshot;
  items: ItemOutcome[];
  /** Items that a stopped job did not start, and failed ones that it did not retry. */
  skipped: Range[];
  stillFailed: Range[];
  /** Items that `run.retry()` has resumed. Their outcomes in earlier records no longer count. */
  rejoined?: number[];
  /** Set in the first record after a declared batch's items were collected. */
  manifest?: Manifest;
}

/** Whether `job.retryFailed()` leaves the item as it is. One that was skipped for its key has been done by another run. */
export const isFinalOutcome = ({ status, openRunId }: Pick<ItemOutcome, "status" | "openRunId">): boolean =>
  status === "completed" || (status === "skipped" && openRunId !== undefined);

export const getItemRunId = (jobId: string, index: number): string => `${jobId}.${index}`;
export const getItemPageId = (upload: string, page: number): string => `items.${upload}.${page}`;

export const countIndexes = (ranges: Range[]): number => ranges.reduce((sum, [from, to]) => sum + to - from, 0);
export const getItemCount = (manifest?: Manifest): number =>
  manifest?.pageSizes.reduce((sum, size) => sum + size, 0) ?? 0;
export const getFullRange = (manifest?: Manifest): Range[] =>
  getItemCount(manifest) > 0 ? [[0, getItemCount(manifest)]] : [];

export const expandRanges = (ranges: Range[]): number[] =>
  ranges.flatMap(([from, to]) => Array.from({ length: to - from }, (_, offset) => from + offset));

export function toRanges(indexes: number[]): Range[] {
  const ranges: Range[] = [];
  for (const index of indexes.toSorted((a, b) => a - b)) {
    const last = ranges.at(-1);
    if (last?.[1] === index) last[1] += 1;
    else ranges.push([index, index + 1]);
  }
  return ranges;
}

export const removeIndex = (ranges: Range[], index: number): Range[] =>
  ranges.flatMap(([from, to]): Range[] => {
    const parts: Range[] = [
      [from, Math.min(to, index)],
      [Math.max(from, index + 1), to],
    ];
    return parts.filter(([start, end]) => start < end);
  });

/** An item of a job with a budget needs a permit for each model call. */
export const createItemLink = (jobId: string, index: number, budget: StoredBudget): ParentLink => ({
  id: jobId,
  key: String(index),
  gate: Object.keys(budget).length > 0 ? "turn" : "wake",
});

/** The page that holds an item, and the index of that page's first item. */
export function findItemPage({ pageSizes }: Manifest, index: number): { page: number; first: number } {
  let first = 0;
  for (const [page, size] of pageSizes.entries()) {
    if (index < first + size) return { page, first };
    first += size;
  }
  throw new RangeError(`The batch has no item ${index}.`);
}

export function toConcurrency(concurrency: number = 10): number {
  if (Number.isInteger(concurrency) && concurrency >= 1 && concurrency <= limits.batch.concurrency) return concurrency;
  throw new PerdureError(
    "invalid",
    `concurrency is ${concurrency}. Give an integer from 1 to ${limits.batch.concurrency}.`,
  );
}

export const createJobState = (
  settings: Pick<
    JobState,
    "agent" | "batch" | "manifest" | "concurrency" | "itemPriority" | "batchApiMillis" | "budget"
  >,
): JobState => ({
  v: FORMAT_VERSION,
  ...settings,
  round: 0,
  fresh: getFullRange(settings.manifest),
  again: [],
  running: [],
  waiting: [],
  asking: [],
  ended: { completed: 0, failed: 0, skipped: 0 },
  usage: ZERO_USAGE,
  activeMillis: 0,
});

export const createDeclaredJobState = ({ name, agentName }: BatchRef): JobState =>
  createJobState({ agent: agentName, batch: name, budget: {} });

export function createJobSnapshot(
  state: JobState,
  running: number = state.running.length,
  waiting: number = countIndexes(state.waiting),
): JobSnapshot {
  const { startedAt, agent, batch, concurrency, budget, usage, round, retryWanted, cancelled, failure, ended } = state;
  const total = getItemCount(state.manifest);
  const pending = total - running - waiting - ended.completed - ended.failed - ended.skipped;
  const progress = { total, pending, running, waiting, ...ended };
  const retries = { round, retryWanted, rejoining: state.rejoining, hasRejoinedItems: state.hasRejoinedItems };
  return { startedAt, agent, batch, concurrency, budget, progress, usage, ...retries, cancelled, failure };
}

export function toItemOutcome(
  index: number,
  { events: [entry], unreported: spent, inDoubt, repeated }: RunOutcome,
): ItemOutcome {
  if (entry.type === "run.cancelled") return { index, status: "cancelled", error: CANCELLATION };
  if (entry.type === "run.failed") {
    return {
      index,
      status: "failed",
      error: { ...entry.error, message: entry.error.message.slice(0, 500) },
      spent,
      inDoubt,
      repeated,
    };
  }
  const isInline = getJsonByteLength(entry.output) <= limits.batch.inlineOutput;
  return { index, status: "completed", output: isInline ? entry.output : undefined, spent, inDoubt, repeated };
}
