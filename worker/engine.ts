import type { Registry } from "../agent/registry.js";
import { Client } from "../client/client.js";
import { resolveDataDirectory, resolveNamespace, resolveSettings } from "../store/settings.js";
import { Store } from "../store/store.js";
import { joinServer } from "./embedded/server.js";
import type { AnyWorkerOptions, TakesWorkerOptions } from "./options.js";
import { drainOnSignal } from "./signals.js";
import { loadRegistry, Worker } from "./worker.js";

export interface Engine {
  client: Client;
  /** The Temporal server's `host:port`. */
  address: string;
  /** Drains the worker, and stops the embedded server unless another process is using it. Open runs are kept. */
  stop(): Promise<void>;
}

export const startEngine: TakesWorkerOptions<Engine> = async (options) =>
  launchEngine(await loadRegistry(options), options);

/** Takes ownership of `registry`, and closes it on failure. */
export async function launchEngine(registry: Registry, options: AnyWorkerOptions): Promise<Engine> {
  await using cleanup = new AsyncDisposableStack();
  cleanup.defer(() => registry.close());
  const dataDir = resolveDataDirectory(options);
  const pendingServer = dataDir ? joinServer(dataDir, resolveNamespace(options)) : undefined;
  // The native module loads while the server starts.
  const [server] = await Promise.all([pendingServer, import("./temporal-worker.js")]);
  cleanup.defer(() => server?.leave());
  const store = await Store.open(resolveSettings(options));
  cleanup.defer(() => store.close());
  const worker = await Worker.create(registry, options);
  cleanup.defer(() => worker.shutdown());
  // A signal leaves the client open, so that its pending calls do not throw while the process exits.
  cleanup.use(drainOnSignal({ drain: () => worker.shutdown(), beforeExit: async () => server?.leave() }));
  // A worker failure is deliberately an unhandled rejection: an engine must not continue silently without its worker.
  void worker.run();
  worker.enableEagerStart(store);
  const client = new Client(store);
  const resources = cleanup.move();
  let stopPromise: Promise<void> | undefined;
  return { client, address: store.settings.address, stop: () => (stopPromise ??= resources.disposeAsync()) };
}
