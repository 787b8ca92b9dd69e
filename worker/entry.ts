// `perdure/internal/worker`, which only lazy-entry.ts imports. It is not public API.
export { launchEngine, startEngine } from "./engine.js";
export { createWorker, loadRegistry } from "./worker.js";
