// Keeps the worker out of the static imports of `perdure`. A web app imports its agents, and a bundler cannot handle the
// worker's native modules, threads and child processes.
import type { Engine } from "./engine.js";
import type { TakesWorkerOptions } from "./options.js";
import type { Worker } from "./worker.js";

/** A package specifier, because a relative one would be resolved against the bundle's directory. */
const WORKER_SPECIFIER = "perdure/internal/worker";

/** Turbopack also obeys `webpackIgnore`. */
export const importWorker = (): Promise<typeof import("./entry.js")> =>
  import(/* webpackIgnore: true */ /* @vite-ignore */ WORKER_SPECIFIER);

/** Validates the declarations, and connects to Temporal or to an embedded server that is already running. */
export const createWorker: TakesWorkerOptions<Worker> = async (options) => (await importWorker()).createWorker(options);

/** Starts a worker and a client in one process. With no `address`, it also starts or joins the embedded server. */
export const startEngine: TakesWorkerOptions<Engine> = async (options) => (await importWorker()).startEngine(options);
