import { workerData } from "node:worker_threads";
import type { NativeConnection, Worker as TemporalWorker } from "@temporalio/worker";
import { ConversationCache } from "../activities/conversation-cache.js";
import { HandlerSlots } from "../activities/event-handlers.js";
import { ModelSelector } from "../activities/model/fallback.js";
import { Quotas } from "../activities/quota/quotas.js";
import type { Services } from "../activities/services.js";
import { BodyScheduler } from "../activities/tool/body-scheduler.js";
import { InFlightAttemptRegistry } from "../activities/tool/in-flight-attempts.js";
import { ThreadPool } from "../activities/tool/thread-pool.js";
import { TimedOutBodies } from "../activities/tool/timed-out-bodies.js";
import { RunSpans } from "../activities/tracing.js";
import { Registry } from "../agent/registry.js";
import { PerdureError } from "../protocol/errors.js";
import { limits } from "../protocol/limits.js";
import { assertKnownOptions } from "../protocol/options.js";
import { toMillis } from "../protocol/time.js";
import { resolveSettings } from "../store/settings.js";
import { Store } from "../store/store.js";
import { type AnyWorkerOptions, type TakesWorkerOptions, workerOptionNames } from "./options.js";
import { prepareNamespace } from "./prepare-namespace.js";
import { drainOnSignal } from "./signals.js";

export const createWorker: TakesWorkerOptions<Worker> = async (options) =>
  Worker.create(await loadRegistry(options), options);

export function loadRegistry(
  options: AnyWorkerOptions,
  overrideAgentOptions?: Parameters<typeof Registry.load>[1],
): Promise<Registry> {
  if (workerData?.perdureThread) {
    const fix = "Move the `thread` tool to a module that starts nothing when it is imported.";
    throw new PerdureError("invalid", `A thread loaded a module that starts a worker. ${fix}`);
  }
  assertKnownOptions(options, workerOptionNames, "The worker");
  return Registry.load(options, overrideAgentOptions);
}

/** Runs agents' model calls, tools and hooks. */
export class Worker {
  private runPromise?: Promise<void>;
  private eagerStartStore?: Store;

  private constructor(
    private readonly temporalWorker: TemporalWorker,
    private readonly connection: NativeConnection,
    private readonly store: Store,
    private readonly shutdownController: AbortController,
    private readonly resources: AsyncDisposableStack,
  ) {}

  /** Takes ownership of `registry`, and closes it on failure. */
  static async create(registry: Registry, options: AnyWorkerOptions): Promise<Worker> {
    await using cleanup = new AsyncDisposableStack();
    cleanup.defer(() => registry.close());
    const { unknownAgentTimeout = limits.unknownAgentTimeout } = options;
    const unknownAgentTimeoutMs =
      unknownAgentTimeout === 0 ? 0 : toMillis(unknownAgentTimeout, "`unknownAgentTimeout`");
    const store = await Store.open(resolveSettings(options));
    cleanup.defer(() => store.close());
    const [{ createTemporalWorker }] = await Promise.all([import("./temporal-worker.js"), prepareNamespace(store)]);
    const shutdownController = new AbortController();
    const { concurrency = limits.workerConcurrency } = options;
    const quotas = cleanup.use(new Quotas(store, registry.rateLimits, concurrency));
    const services: Services = {
      registry,
      store,
      deps: options.deps,
      rolloverEvents: options.rolloverEvents ?? limits.rollover.events,
      unknownAgentTimeoutMs,
      conversationCache: new ConversationCache(store),
      threadPool: cleanup.adopt(new ThreadPool(), (pool) => pool.close()),
      inFlightAttempts: cleanup.adopt(new InFlightAttemptRegistry(), (attempts) => attempts.close()),
      runSpans: cleanup.adopt(new RunSpans(), (spans) => spans.close()),
      handlerSlots: new HandlerSlots(options.concurrency ?? limits.workerConcurrency),
      quotas,
      modelSelector: new ModelSelector(quotas),
      bodyScheduler: new BodyScheduler(),
      timedOutBodies: new TimedOutBodies(),
      shutdownSignal: shutdownController.signal,
      slowTools: new WeakSet(),
    };
    const { worker, connection } = await createTemporalWorker(services, options, cleanup);
    // Deferred last, so that it runs before anything that a body uses is closed.
    cleanup.defer(() => services.timedOutBodies.waitForDeliveries());
    return new Worker(worker, connection, store, shutdownController, cleanup.move());
  }

  /** Processes tasks until `shutdown()`, SIGTERM or SIGINT, and resolves once it has drained. */
  run(): Promise<void> {
    this.runPromise ??= this.runUntilShutdown();
    return this.runPromise;
  }

  /** Stops polling, and resolves once the outcome of every write in flight is stored. */
  shutdown(): Promise<void> {
    const runPromise = this.run();
    this.shutdownController.abort();
    if (this.eagerStartStore) this.eagerStartStore.eager = undefined;
    if (this.temporalWorker.getState() === "RUNNING") this.temporalWorker.shutdown();
    return runPromise;
  }

  /** Whether the worker is polling and Temporal responds within 2 seconds. */
  async isHealthy(): Promise<boolean> {
    if (this.temporalWorker.getState() !== "RUNNING") return false;
    const { connection, service } = this.store;
    const response = connection.withDeadline(Date.now() + 2000, () => service.getSystemInfo({}));
    return response.then(
      () => true,
      () => false,
    );
  }

  /** Makes runs that start through `store` use eager workflow start on this worker, until it shuts down. */
  enableEagerStart(store: Store): void {
    store.eager = store.createClient(this.connection);
    this.eagerStartStore = store;
  }

  private async runUntilShutdown(): Promise<void> {
    await using resources = this.resources;
    resources.use(drainOnSignal({ drain: () => this.shutdown() }));
    await this.temporalWorker.run();
  }
}
