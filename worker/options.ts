import type { AnyAgent } from "../agent/agent.js";
import type { Batch } from "../agent/batch.js";
import type { DepsOf } from "../agent/context.js";
import type { AnyTool } from "../agent/tool.js";
import { listOptionNames } from "../protocol/options.js";
import type { Duration } from "../protocol/time.js";
import { type ConnectionOptions, connectionOptionNames } from "../store/settings.js";

type AnyBatch = Batch<never>;

export interface WorkerSettings extends ConnectionOptions {
  /** How many model and tool calls this worker runs concurrently. 2,000 by default. */
  concurrency?: number;
  /** Serves Temporal's Prometheus metrics at this `host:port`. */
  metrics?: string;
  /** How many history events a run adds before it continues as new. */
  rolloverEvents?: number;
  /** How long work for an agent, tool or batch that this worker lacks waits for another worker. 5 minutes by default. */
  unknownAgentTimeout?: Duration;
  /**
   * Whether a proxy thread shortens this worker's long polls, so that they take no tasks if it freezes. `true` by
   * default, except on the embedded server. Unnecessary if `matching.longPollExpirationInterval` is at most 9 s.
   */
  pollProxy?: boolean;
}

/** `deps` is required if any agent, tool or batch declares a type for it. */
type Dependencies<Deps> = unknown extends Deps ? { deps?: unknown } : { deps: Deps };

export type WorkerOptions<
  Agents extends AnyAgent = AnyAgent,
  Tools extends AnyTool = never,
  Batches extends AnyBatch = never,
> = WorkerSettings & {
  agents?: readonly Agents[];
  /** Tools that `invoke` may call, besides those of the agents. */
  tools?: readonly Tools[];
  batches?: readonly Batches[];
} & Dependencies<DepsOf<NoInfer<Agents | Tools | Batches>>>;

/** `WorkerOptions` with its type parameters erased. */
export interface AnyWorkerOptions extends WorkerSettings {
  agents?: readonly AnyAgent[];
  tools?: readonly AnyTool[];
  batches?: readonly AnyBatch[];
  deps?: unknown;
}

/** The signature of `createWorker`, `startEngine` and `testEngine`. */
export type TakesWorkerOptions<Result, ExtraOptions = unknown> = <
  Agents extends AnyAgent = never,
  Tools extends AnyTool = never,
  Batches extends AnyBatch = never,
>(
  options: WorkerOptions<Agents, Tools, Batches> & ExtraOptions,
) => Promise<Result>;

export const workerOptionNames: readonly string[] = [
  ...listOptionNames<Omit<AnyWorkerOptions, keyof ConnectionOptions>>({
    agents: true,
    tools: true,
    batches: true,
    deps: true,
    concurrency: true,
    metrics: true,
    rolloverEvents: true,
    unknownAgentTimeout: true,
    pollProxy: true,
  }),
  ...connectionOptionNames,
];
