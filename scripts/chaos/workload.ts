import type { Client as TemporalClient } from "@temporalio/client";
import type { Client } from "perdure";

export interface WorkloadContext {
  client: Client;
  temporal: TemporalClient;
  runCount: number;
  ledgerPath: string;
  /** The time of each SIGKILL, by process id. */
  killTimes: Map<number, number>;
  /** Disposed before the workers and the server are stopped. */
  resources: AsyncDisposableStack;
  getSeededRandom(label: string): number;
  /** Adds to a line of the report. */
  incrementCounter(name: string, amount?: number): void;
  restartWorkers(): Promise<unknown>;
}

/** What runs under the faults. Its agent must have a tool `pay` with no `verify`, during which workers are killed. */
export interface Workload {
  /** Starts a run, and drives it until nothing more is to be done for it. */
  executeRun(index: number): Promise<void>;
  /** Called after every run. Throws at the first violated invariant. */
  checkOutcome(): Promise<void>;
}
