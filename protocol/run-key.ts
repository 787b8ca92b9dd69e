// At most one run is open for a key. A lock names that run, and is the input of a workflow whose id is the key's hash.
import type { Failure } from "./errors.js";
import type { RunInput } from "./run.js";

/** The keys of a declared batch's items are separate for each batch, and other keys for each agent. */
export interface RunKey {
  scope: "agent" | "batch";
  name: string;
  key: string;
}

/** Stored before its run starts. It has either `input` or `item`. */
export interface RunKeyLock {
  v: number;
  key: RunKey;
  runId: string;
  /** In a retry, the failed execution that the run resumes from. */
  predecessor?: string;
  /** Lets any process start the run, in case the lock's author has crashed. */
  input?: RunInput;
  /** Set if the run's job starts it. */
  item?: { jobId: string; index: number; round: number };
}

export function getRunKey({ agent, batch, key }: RunInput): RunKey | undefined {
  if (key === undefined) return undefined;
  return batch === undefined ? { scope: "agent", name: agent, key } : { scope: "batch", name: batch, key };
}

export const createKeyConflict = (openRunId: string): Failure => ({
  code: "key_conflict",
  message: `Run "${openRunId}" has the same key and is still open.`,
});
