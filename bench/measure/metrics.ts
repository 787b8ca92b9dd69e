/** One target's measurements in one round. A metric that does not apply or is unavailable on this system is omitted. */
export interface Metrics {
  /** From the modules being loaded to a worker and a client being ready. */
  workerStartMs?: number;
  /** The same, but from the start of the process. */
  processStartMs?: number;
  /** How many runs were measured. */
  runCount?: number;
  runsPerSecond?: number;
  /** The median time from a run's start to its output. */
  latencyMs?: number;
  /** The peak resident memory of the process that hosts the worker and the client. */
  peakMemoryMb?: number;
  // The remaining metrics are per run.
  workerCpuMs?: number;
  serverCpuMs?: number;
  storedBytes?: number;
  billableActions?: number;
  workflowTasks?: number;
  activities?: number;
}

export function getMedian(values: number[]): number {
  const sorted = values.toSorted((a, b) => a - b);
  const middle = (sorted.length - 1) / 2;
  return ((sorted[Math.floor(middle)] ?? Number.NaN) + (sorted[Math.ceil(middle)] ?? Number.NaN)) / 2;
}

export interface Statistics {
  median: number;
  min: number;
  max: number;
}

export function computeStatistics(values: number[]): Statistics {
  return { median: getMedian(values), min: Math.min(...values), max: Math.max(...values) };
}

/** Calls `operation` `count` times in sequence, and returns each duration in milliseconds. */
export async function measureDurations(count: number, operation: () => Promise<unknown>): Promise<number[]> {
  const durationsMs: number[] = [];
  while (durationsMs.length < count) durationsMs.push(await measureDuration(operation));
  return durationsMs;
}

export async function measureDuration(operation: () => Promise<unknown>): Promise<number> {
  const startTime = performance.now();
  await operation();
  return Math.round(performance.now() - startTime);
}
