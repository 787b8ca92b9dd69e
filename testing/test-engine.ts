import { randomUUID } from "node:crypto";
import { mkdtempDisposable } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { UnsupportedFunctionalityError } from "@ai-sdk/provider";
import type { AnyAgent } from "../agent/agent.js";
import { type BatchApi, getListPricing, type Model, toEntries } from "../agent/model-list.js";
import type { Duration } from "../protocol/time.js";
import { resolveSettings } from "../store/settings.js";
import { Store } from "../store/store.js";
import type { Engine } from "../worker/engine.js";
import { importWorker } from "../worker/lazy-entry.js";
import type { AnyWorkerOptions, TakesWorkerOptions } from "../worker/options.js";
import { TimeAdvancer } from "./advance-time.js";

export interface TestEngine extends Engine {
  taskQueue: string;
  /** Once this engine's runs are idle, moves their deadlines earlier by `duration`, and waits until they are idle again. */
  advanceTime(duration: Duration): Promise<void>;
}

/**
 * Starts an engine with its own task queue, on a real server. Without `address` it starts an embedded server in a
 * temporary directory, ignoring `TEMPORAL_ADDRESS`. `model` replaces the model of every agent.
 */
export const testEngine: TakesWorkerOptions<TestEngine, { model?: Model }> = async ({ model, ...userOptions }) => {
  const { launchEngine, loadRegistry } = await importWorker();
  await using cleanup = new AsyncDisposableStack();
  const { path: directory } = cleanup.use(await mkdtempDisposable(join(tmpdir(), "perdure-test-")));
  const storageOptions = userOptions.address ? { storage: join(directory, "blobs") } : { dataDir: directory };
  // There is no other worker to leave work to, so a misspelled name fails at once, and long polls do no harm.
  const defaults = { taskQueue: `test-${randomUUID()}`, unknownAgentTimeout: 0, pollProxy: false, ...storageOptions };
  const options = { ...defaults, ...(userOptions as AnyWorkerOptions) };
  const registry = await loadRegistry(options, model && replaceModel(model));
  const engine = await launchEngine(registry, options);
  cleanup.defer(engine.stop);
  const store = cleanup.adopt(await Store.open(resolveSettings(options)), (opened) => opened.close());
  const advancer = cleanup.use(new TimeAdvancer(store));
  registry.confirmTimeAdvance = () =>
    advancer.signalling.then(
      () => true,
      () => true,
    );
  const resources = cleanup.move();
  let stopPromise: Promise<void> | undefined;
  return {
    ...engine,
    taskQueue: options.taskQueue,
    advanceTime: (duration) => advancer.advanceTime(duration),
    stop: () => (stopPromise ??= resources.disposeAsync()),
  };
};

/** Lets a job that has `batchApi` start, and makes it send every call directly. */
const refusingBatchApi: BatchApi = {
  specificationVersion: "v4",
  provider: "test",
  doStartBatch: () => Promise.reject(new UnsupportedFunctionalityError({ functionality: "batchApi" })),
};

const replaceModel =
  (model: Model) =>
  (options: AnyAgent["options"]): AnyAgent["options"] => ({
    ...options,
    model: toEntries(options.model).some(({ batchApi }) => batchApi) ? { model, batchApi: refusingBatchApi } : model,
    pricing: getListPricing(options),
    compaction: options.compaction && { ...options.compaction, model },
  });
