// A job's model calls, pooled into a provider's batches. Field names are stored.
import type { Usage } from "./budget.js";
import { isObject, type Json } from "./content.js";
import { PerdureError } from "./errors.js";
import type { Range } from "./job.js";
import { assertKnownOptions, listOptionNames } from "./options.js";
import { type Duration, toMillis } from "./time.js";

export interface BatchApiOptions {
  /** Counted from the job's start. Calls that are unanswered by then are sent directly. "24 hours" by default. */
  deadline?: Duration;
}

/** A model call that waits for a batch. The request is rebuilt from the run's history, up to `activityId`. */
export interface PooledCall {
  /** The item's index in its job. */
  index: number;
  execution: string;
  activityId: string;
  bytes: number;
  /** Counts against the job's budget until the item reports its usage. */
  estimate: Usage;
}

export interface PoolState {
  queue: PooledCall[];
  /** When the oldest call in `queue` arrived, in epoch milliseconds. */
  queuedAt: number;
  /** `indexes` are the items that have yet to report their usage, and `estimate` is the mean for one of them. */
  batches: { id: string; indexes: Range[]; estimate: Usage }[];
  /** The batch workflows that were cancelled last, and may have yet to tell the provider. */
  closingIds?: string[];
}

export interface ModelBatchInput {
  v: number;
  jobId: string;
  agent: string;
  calls: PooledCall[];
  /** In epoch milliseconds. If it has passed, nothing is submitted. */
  deadline: number;
}

/** A batch that the provider has accepted. */
export interface ProviderBatch {
  id: string;
  /** `PROVIDER/MODEL_ID`, which selects the agent's entry. */
  model: string;
  /** The AI SDK's warnings about the requests. */
  warnings?: Json[];
}

/** After "retry" and "refused" the provider has no such batch. After "unknown" it may have. */
export type Submission = ProviderBatch | "retry" | "refused" | "unknown";

/** Long, because a submission that times out has an unknown outcome, and serializing a large one blocks the worker. */
export const SUBMISSION_HEARTBEAT_TIMEOUT_MS = 20_000;

/** When a submission began and ended, in epoch milliseconds. */
export type SubmissionPeriod = [start: number, end: number];

export interface BatchAnswer {
  model: string;
  /** The response as the AI SDK's stream parts. */
  parts: Json[];
}

/** A signal to a run. Without `answer`, the run sends its request directly. */
export interface BatchReply {
  activityId: string;
  answer?: BatchAnswer;
}

/** What `callModel` does in place of sending its request: describes it for a batch, or parses a batch's answer. */
export type BatchStep = { type: "pool" } | { type: "parse"; answer: BatchAnswer; setting: string };

const OPTION_NAMES = listOptionNames<BatchApiOptions>({ deadline: true });

/** The `deadline` in milliseconds, or 0 for `false`, which overrides a declared batch's option. */
export function toBatchApiMillis(batchApi?: boolean | BatchApiOptions): number | undefined {
  if (batchApi === undefined) return undefined;
  if (typeof batchApi === "boolean") return batchApi ? toBatchApiMillis({}) : 0;
  if (!isObject(batchApi as unknown))
    throw new PerdureError("invalid", `batchApi is ${JSON.stringify(batchApi)}. Give true or { deadline }.`);
  assertKnownOptions(batchApi, OPTION_NAMES, "`batchApi`");
  return toMillis(batchApi.deadline ?? "24 hours", "batchApi.deadline");
}

export const formatMissingBatchApiMessage = (agent: string): string =>
  `The job has \`batchApi\`, but no model of agent "${agent}" does. Give it an entry such as \`model: [{ model: openai("gpt-5"), batchApi: openai.experimental_batch() }]\`.`;
