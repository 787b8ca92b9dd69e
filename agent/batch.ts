import type { BatchApiOptions } from "../protocol/batch-api.js";
import type { Budget, Usage } from "../protocol/budget.js";
import type { Failure } from "../protocol/errors.js";
import type { BatchItem, BatchRef, ItemResult, JobProgress } from "../protocol/job.js";
import type { Priority } from "../protocol/priority.js";
import type { Agent } from "./agent.js";
import type { Awaitable, Requirements } from "./context.js";

export interface BatchContext<Deps = unknown> {
  jobId: string;
  deps: Deps;
  signal: AbortSignal;
}

export interface EndedJob<Output = unknown> {
  id: string;
  progress: JobProgress;
  usage: Usage;
  /** Set if the items could not be read, or the job could not start. */
  error?: Failure;
  results(): AsyncIterable<ItemResult<Output>>;
}

type Items<Context> = Iterable<BatchItem<Context>> | AsyncIterable<BatchItem<Context>>;

export interface BatchOptions<Output, AgentDeps, Deps, Context> {
  name: string;
  agent: Agent<Output, AgentDeps, Context>;
  /** Runs to completion on a worker before any item starts. If it throws, it is retried from the beginning. */
  items: (ctx: BatchContext<Deps & NoInfer<AgentDeps>>) => Awaitable<Items<NoInfer<Context>>>;
  /** How many items run concurrently. 10 by default. */
  concurrency?: number;
  /** Of the items. "low" by default. */
  priority?: Priority;
  /** Pools the items' model calls into the provider's batches, which are cheaper and slower. */
  batchApi?: boolean | BatchApiOptions;
  /** The total for all items. */
  budget?: Budget;
  /** Called at least once, when every item has its outcome. */
  onEnd?: (job: EndedJob<NoInfer<Output>>, ctx: BatchContext<Deps & NoInfer<AgentDeps>>) => unknown;
}

export interface Batch<Deps = unknown, Output = unknown> extends Requirements<Deps, unknown>, BatchRef<Output> {
  readonly options: BatchOptions<unknown, unknown, unknown, unknown>;
}

/** Declares a batch that loads its own items, so that a schedule can start it. */
export function batch<Output, AgentDeps, Context, Deps = unknown>(
  options: BatchOptions<Output, AgentDeps, Deps, Context>,
): Batch<NoInfer<Deps & AgentDeps>, Output> {
  return {
    kind: "batch",
    name: options.name,
    agentName: options.agent?.name,
    options: options as unknown as Batch["options"],
  };
}
