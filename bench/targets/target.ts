import type { LanguageModelV4 } from "@ai-sdk/provider";

/** The slowest is first, because a scenario's first trial calibrates its load. */
export const targetNames = ["peer", "perdure", "floor", "peerPrebuilt", "dbos"] as const;
export type TargetName = (typeof targetNames)[number];

export interface TargetOptions {
  /** Temporal's address or PostgreSQL's URL. Without one, Perdure starts its embedded server. */
  address: string | undefined;
  /** Unique to each process, so that no task is dispatched to an earlier process's stale poller. */
  taskQueue: string;
  effect: "read" | "write";
  /** The workflow code of the floor, or of the peer when it was bundled ahead of time. */
  bundlePath: string | undefined;
}

/** A worker and its client, in one process. */
export interface Target {
  runAgent(prompt: string): Promise<unknown>;
  stop(): Promise<void>;
}

export type StartTarget = (model: LanguageModelV4, options: TargetOptions) => Promise<Target>;
