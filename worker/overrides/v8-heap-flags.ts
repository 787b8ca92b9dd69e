// V8 sizes its heaps by the machine's memory. On a large machine, most of a worker's memory would be garbage.
import { getHeapStatistics, setFlagsFromString } from "node:v8";
import type { ResourceLimits } from "node:worker_threads";
import { withThreadArguments } from "./thread-arguments.js";

/** If the user passes `--max-semi-space-size` or `--max-old-space-size`, V8 uses that value instead. */
const WORKFLOW_THREAD_LIMITS: ResourceLimits = {
  maxYoungGenerationSizeMb: 12,
  // With a limit below 2 GB, V8 lets a heap at most double between full collections, instead of quadruple.
  maxOldGenerationSizeMb: Math.min(2000, getHeapStatistics().heap_size_limit / 2 ** 20),
};

let areProcessFlagsAllowed = false;

/** Declares that the process is Perdure's own command line. A library user's process keeps its V8 flags. */
export function allowProcessWideV8Flags(): void {
  areProcessFlagsAllowed = true;
}

/** If allowed, makes V8 collect the old generation when it has grown by half, unless the user passed that flag. */
export function limitProcessHeapGrowth(): void {
  const nodeOptions = [...process.execArgv, process.env.NODE_OPTIONS].join(" ");
  if (areProcessFlagsAllowed && !/heap[-_]growing[-_]percent/.test(nodeOptions))
    setFlagsFromString("--heap-growing-percent=50");
}

/** Applies `WORKFLOW_THREAD_LIMITS` to each thread that `createThreads` constructs synchronously. */
export const withThreadHeapLimits = <T>(createThreads: () => T): T =>
  withThreadArguments(
    (filename, options) => [filename, { resourceLimits: WORKFLOW_THREAD_LIMITS, ...options }],
    createThreads,
  );
