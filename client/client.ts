import { toId } from "../protocol/input.js";
import type { BatchRef } from "../protocol/job.js";
import { assertKnownOptions } from "../protocol/options.js";
import type { OptionsParameter } from "../protocol/required-context.js";
import type { AgentRef } from "../protocol/run.js";
import type { Items } from "../store/items.js";
import type { JobSummary } from "../store/jobs.js";
import { verifyClientKeys } from "../store/keyring.js";
import type { RunSummary } from "../store/runs.js";
import { type ConnectionOptions, connectionOptionNames, resolveSettings } from "../store/settings.js";
import { Store } from "../store/store.js";
import { Approvals } from "./approvals.js";
import * as claims from "./claims.js";
import { InDoubtCalls } from "./in-doubt-calls.js";
import { Job } from "./job.js";
import { type JobFilter, type JobOptions, listJobs, startBatch, startDeclaredBatch } from "./jobs.js";
import { listRuns, type RunFilter } from "./list-runs.js";
import { Run } from "./run.js";
import { Schedules } from "./schedules.js";
import { listQueuedEvents, type QueuedEvent, type SendEventOptions, sendEvent } from "./send-event.js";
import { Session, type SessionOptions } from "./session.js";
import { type StartOptions, startRun } from "./start.js";

/** A worker polls at least once a minute, and Temporal lists a poller for five. */
const MAX_POLLER_AGE_MS = 75_000;

/** Connects to Temporal, or to the embedded server that is already running. */
export async function connect(options: ConnectionOptions = {}): Promise<Client> {
  assertKnownOptions(options, connectionOptionNames, "connect()");
  const store = await Store.open(resolveSettings(options));
  try {
    await verifyClientKeys(store);
    return new Client(store);
  } catch (error) {
    await store.close();
    throw error;
  }
}

/** Starts, reads and steers runs. Reading needs no worker. */
export class Client {
  readonly approvals: Approvals;
  readonly inDoubtCalls: InDoubtCalls;
  readonly schedules: Schedules;

  constructor(private readonly store: Store) {
    this.approvals = new Approvals(store);
    this.inDoubtCalls = new InDoubtCalls(store);
    this.schedules = new Schedules(store);
  }

  /** Starts a run. The same `id` again, with the same agent and input, gives the existing run. So does the `key` of an open run. */
  async start<Output = unknown, Context = unknown>(
    agent: AgentRef<Output, Context> | string,
    input: unknown,
    ...[options]: NoInfer<OptionsParameter<StartOptions<Context>, Context>>
  ): Promise<Run<Output>> {
    return new Run(this.store, await startRun(this.store, agent, input, options ?? {}));
  }

  run<Output = unknown>(id: string): Run<Output> {
    return new Run(this.store, id);
  }

  /** Open runs first, then the newest. The list is eventually consistent. */
  runs(filter: RunFilter = {}): AsyncIterable<RunSummary> {
    return listRuns(this.store, filter);
  }

  /** A conversation that stays open between answers. Its first message starts it. */
  session<Output = unknown, Context = unknown>(
    agent: AgentRef<Output, Context> | string,
    key: string,
    ...[options]: NoInfer<OptionsParameter<SessionOptions<Context>, Context>>
  ): Session<Output> {
    return new Session(this.store, agent, toId(key, "A session's id"), options ?? {});
  }

  /** Runs an agent on each item, with bounded concurrency. Every item is stored before the first one starts. */
  batch<Output = unknown, Context = unknown>(
    agent: AgentRef<Output, Context> | string,
    items: Items<NoInfer<Context>>,
    options?: JobOptions,
  ): Promise<Job<Output>>;
  /** Starts a declared batch now. */
  batch<Output>(declared: BatchRef<Output>, options?: JobOptions): Promise<Job<Output>>;
  batch(target: AgentRef | string | BatchRef, second?: Items | JobOptions, options?: JobOptions): Promise<Job> {
    return typeof target !== "string" && target?.kind === "batch"
      ? startDeclaredBatch(this.store, target, second as JobOptions)
      : startBatch(this.store, target, second as Items, options);
  }

  job<Output = unknown>(id: string): Job<Output> {
    return new Job(this.store, id);
  }

  /** Open jobs first, then the newest. The list is eventually consistent. */
  jobs(filter: JobFilter = {}): AsyncIterable<JobSummary> {
    return listJobs(this.store, filter);
  }

  /** Queues an event for one `waitForEvent` with this key, now or later. Resolves once it is stored, even with no worker. */
  sendEvent(key: string, data?: unknown, options: SendEventOptions = {}): Promise<void> {
    return sendEvent(this.store, key, data, options);
  }

  /** The events with this key that no wait has consumed yet, oldest first. */
  listQueuedEvents(key: string): Promise<QueuedEvent[]> {
    return listQueuedEvents(this.store, key);
  }

  /** Who holds a tool's key, or has used it. */
  getKey(tool: claims.ToolRef, key: string | number): Promise<claims.ToolKey> {
    return claims.getKey(this.store, tool, key);
  }

  /** The keys that calls have claimed, newest first. A new one takes a moment to appear. */
  listKeys(filter: claims.KeyFilter = {}): AsyncIterable<claims.ToolKey> {
    return claims.listKeys(this.store, filter);
  }

  /** Frees a key that a call has used, which permits a deliberate second write. The next call's trail records it. */
  releaseKey(tool: claims.ToolRef, key: string | number, options: claims.ReleaseKeyOptions): Promise<void> {
    return claims.releaseKey(this.store, tool, key, options);
  }

  /** How much of a limit is used, or `undefined` if no call has claimed it. */
  getLimit(name: string, key?: string | number): Promise<claims.LimitStatus | undefined> {
    return claims.getLimit(this.store, name, key);
  }

  /** The limits that calls have used within their periods, one for each key. A new one takes a moment to appear. */
  listLimits(filter: { name?: string } = {}): AsyncIterable<claims.LimitStatus> {
    return claims.listLimits(this.store, filter);
  }

  /** The number of workers that have polled recently. A killed worker is counted for about another minute. */
  async workers(): Promise<number> {
    const { namespace, taskQueue, service } = this.store;
    const { pollers } = await service.describeTaskQueue({ namespace, taskQueue: { name: taskQueue } });
    const since = Date.now() - MAX_POLLER_AGE_MS;
    return pollers.filter((poller) => Number(poller.lastAccessTime?.seconds) * 1000 > since).length;
  }

  close(): Promise<void> {
    return this.store.close();
  }
}
