// A compensation is a run of its own, with no model, that undoes the successful calls of an ended run.
import type { ActivityScope } from "./activities.js";
import type { CallClaims, CallRef } from "./claim.js";
import type { Json, User } from "./content.js";
import type { Failure } from "./errors.js";
import type { CallResult, Entry } from "./events.js";
import type { RunInput } from "./run.js";
import type { PendingToolCall } from "./tool-call.js";

export const COMPENSATION_TRIGGERS = ["failed", "cancelled", "denied"] as const;
export type CompensationTrigger = (typeof COMPENSATION_TRIGGERS)[number];

/** What a compensation undoes, and why. */
export interface CompensationTarget {
  runId: string;
  /** Tells the run from a later one with its id. */
  seed: string;
  agent: string;
  reason: CompensationTrigger | "requested";
}

/** A call of the compensated run or of one of its sub-agents. */
export interface CompensatedCall extends CallRef {
  tool: string;
}

/** Marks a call that runs a tool's `compensate`, with what the original call left. */
export interface Undo extends CompensatedCall {
  idempotencyKey: string;
  result?: CallResult;
  claims?: CallClaims;
  evidence?: Json;
  /** Who could resolve the original call. */
  roles?: string[];
}

export interface CompensationStep {
  undo: Undo;
  args: Json;
  /** The original call's agent and actor. */
  scope: ActivityScope;
  /** An earlier attempt at the step is in doubt. */
  isInDoubt: boolean;
  /** "skip": the tool has no `compensate`. "confirm": an earlier attempt has been resolved as applied. */
  action: "skip" | "confirm" | Omit<PendingToolCall, "args" | "undo">;
}

/** The next steps, newest call first. */
export interface CompensationPlan {
  steps: CompensationStep[];
  hasMore?: boolean;
  /** The records that must be resolved first. Each signals the compensation. */
  inDoubtIds?: string[];
  failure?: Failure;
}

/** A dot is in no tool's or agent's own name. */
export const getCompensationAgent = (agent: string): string => `${agent}.compensation`;
export const getUndoName = (tool: string): string => `${tool}.compensate`;

/** The `on` handlers that a compensation calls. The others would mistake it for the agent's own work. */
export const isCompensationEvent = (type: string): boolean =>
  /^compensation\.|^tool\.(compensated|not_compensated|in_doubt|resolved)$/.test(type);

/** What a compensation has done so far. */
export interface CompensationProgress {
  reason: CompensationTarget["reason"];
  /** Who last called `compensate()`. */
  user?: User;
  /** In the order in which they were undone. */
  undone: CompensatedCall[];
  /** "unsupported": its tool has no `compensate`. "pending": the compensation has not got to it. */
  notUndone: (CompensatedCall & { reason: "unsupported" | "failed" | "pending" })[];
  error?: Failure;
}

export const getCallKey = ({ runId, callId }: CallRef): string => `${runId}/${callId}`;

export const toCompensatedCall = ({ runId, callId, tool }: CompensatedCall): CompensatedCall => ({
  runId,
  callId,
  tool,
});

/** Folds a compensation's journal. */
export function getCompensationProgress(entries: Entry[], { compensation, user }: RunInput): CompensationProgress {
  const progress: CompensationProgress = {
    reason: compensation?.reason ?? "requested",
    user,
    undone: [],
    notUndone: [],
  };
  const remaining = new Map<string, CompensationProgress["notUndone"][number]>();
  const setReason = (call: CompensatedCall, reason: "unsupported" | "failed" | "pending"): unknown =>
    remaining.set(getCallKey(call), { ...call, reason });
  for (const entry of entries) {
    if (entry.type === "_compensationPlan") {
      // An in-doubt call that has been resolved as not applied is in no later plan.
      for (const [key, { reason }] of remaining) if (reason === "pending") remaining.delete(key);
      for (const call of entry.calls) setReason(call, "pending");
    }
    if (entry.type === "tool.not_compensated") setReason(entry.call, "unsupported");
    if (entry.type === "compensation.failed" && entry.call) setReason(entry.call, "failed");
    if (entry.type === "run.failed") progress.error = entry.error;
    if (entry.type === "tool.compensated") {
      remaining.delete(getCallKey(entry.call));
      progress.undone.push(entry.call);
    }
  }
  return { ...progress, notUndone: [...remaining.values()] };
}
