import type { Vote } from "../protocol/approval.js";
import type { Json, User } from "../protocol/content.js";
import type { PastCall } from "../protocol/context-window.js";

export type Awaitable<T> = T | PromiseLike<T>;

/** The `ctx` passed to instructions, hooks, policies and tools. */
export interface RunContext<Deps = unknown, Context = unknown> {
  runId: string;
  sessionId?: string;
  user?: User;
  /** The JSON passed to `start`, stored with the run. */
  context: Context;
  /** The worker's `deps` option. It is not stored. */
  deps: Deps;
}

export interface ToolContext<Deps = unknown, Context = unknown> extends RunContext<Deps, Context> {
  callId: string;
  /** The same across attempts, restarts and `run.retry()`, and across runs if the tool has a `key`. Pass it to any service that accepts one. */
  idempotencyKey: string;
  /** Starts at 1. */
  attempt: number;
  approvedBy?: User[];
  /** The votes that approved the call, with their notes. */
  votes: Vote[];
  /** The `evidence` that they approved. */
  evidence?: Json;
  /** Aborted when the call is cancelled or times out. */
  signal: AbortSignal;
  /** Throws once the call is cancelled, timed out or given up. Call it where stopping leaves consistent state. */
  safepoint(): void;
  /** Sends JSON to the run's live subscribers. It is not stored. */
  progress(data: unknown): void;
}

/** The `ctx` of `compensate`. Its `runId`, `user` and `context` are those of the call that it undoes. */
export interface CompensationContext<Deps = unknown, Context = unknown> extends ToolContext<Deps, Context> {
  /** The `idempotencyKey` of the call that it undoes, for finding that in the other system. */
  originalIdempotencyKey: string;
}

/** The argument of `toolChoice` and `activeTools`. */
export interface Step<Deps = unknown, Context = unknown> extends RunContext<Deps, Context> {
  /** The number of the next turn, starting at 1. */
  turn: number;
  calls: PastCall[];
}

/** Phantom fields for the `deps` and `context` types that a declaration requires. They do not exist at run time. */
export interface Requirements<Deps, Context> {
  readonly "~deps"?: (deps: Deps) => void;
  readonly "~context"?: (context: Context) => void;
}

type Declared<T> = Extract<T, { kind: "tool" | "agent" | "batch" }>;

/** The intersection of the `deps` types of the tools, agents and batches in `T`. */
export type DepsOf<T> = [Declared<T>] extends [never]
  ? unknown
  : [Declared<T>] extends [{ "~deps"?: (deps: infer Deps) => void }]
    ? Deps
    : unknown;

export type ContextOf<T> = [Declared<T>] extends [never]
  ? unknown
  : [Declared<T>] extends [{ "~context"?: (context: infer Context) => void }]
    ? Context
    : unknown;
