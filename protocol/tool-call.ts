// A tool call's state, the facts that activities and suspensions report about it, and the actions that follow.
import type { Approval, ApprovalMetadata, Vote, VoteSignal } from "./approval.js";
import type { Usage } from "./budget.js";
import type { CallClaims, KeyClaim, KeyedArgs, LimitClaim, NewClaim } from "./claim.js";
import type { Undo } from "./compensation.js";
import type { Json, JsonObject, User } from "./content.js";
import type { LimitCharge } from "./cumulative-limit.js";
import type { Failure, ToolErrorKind } from "./errors.js";
import type { CallResult, Entry, ToolCall } from "./events.js";
import type { Doubt } from "./in-doubt-calls.js";
import type { StoredResolution } from "./in-doubt-record.js";
import type { Policy } from "./policy.js";
import type { PendingWait, WaitEnd, WaitRequest } from "./wait.js";

export type Effect = "read" | "idempotent" | "write";

/** How the workflow schedules a call. Set by the worker that received the model's response. */
export interface DispatchOptions {
  effect: Effect;
  timeout: number;
  attempts: number;
  /** Start in a local activity, which authorizes the call and executes it if it is a fast read. */
  quick?: true;
  subAgent?: true;
  /** Missing only in format 1. */
  backoff?: Backoff;
  /** The tool has a `verify` function. */
  verify?: true;
  inDoubt?: InDoubtOptions;
  /** The tool gets the idempotency key as its call id. Missing in format 1, which passed an id that other runs share. */
  hasUniqueCallId?: true;
  /** The tool has a `key` or `limits`. */
  hasClaims?: true;
  /** The tool has a `compensate` function. */
  hasCompensate?: true;
}

export interface InDoubtOptions {
  /** Who may resolve an in-doubt call, or approve its repeat. By default, the roles of the call's approval policy. */
  roles?: string[];
  /** Suspend an in-doubt call until it is resolved, instead of continuing the run. */
  wait?: boolean;
}

/** In milliseconds. */
export interface Backoff {
  delay: number;
  maxDelay: number;
}

export const DEFAULT_BACKOFF: Backoff = { delay: 1000, maxDelay: 60_000 };

/** Whether the body may start only under a lease, which the server has acknowledged. */
export const isFenced = ({ effect, subAgent, backoff }: DispatchOptions): boolean =>
  effect !== "read" && !subAgent && backoff !== undefined;

/** The state of a call that has no result yet. Stored in activity inputs and in `RunState`. */
export interface PendingToolCall extends ToolCall {
  plan: DispatchOptions;
  attempt: number;
  /** An earlier attempt may have taken effect. */
  uncertain?: boolean;
  /** The body of an earlier attempt may still be running. */
  earlierBody?: "running" | "lost";
  /** The approval request, once it is approved. */
  grant?: ApprovalMetadata;
  /** The approved requests to exceed its limits. */
  limitGrants?: ApprovalMetadata[];
  /** Its holds on its tool's key and limits, until they are settled. */
  claims?: CallClaims;
  /** Set if the call compensates another. */
  undo?: Undo;
  /** Its sub-agent has been started. */
  delegated?: boolean;
  /** Its sub-agent's run id, if the default one is too long. */
  subRunId?: string;
  /** The part of its sub-agent's usage that the run's usage already includes. */
  spent?: Usage;
  /** The id that its in-doubt record has, or would have. */
  recordId?: string;
  /** The records of its earlier attempts, which have been resolved. */
  earlierRecordIds?: string[];
  /** The number of fenced activities scheduled for it. */
  dispatchCount?: number;
  /** The number of dispatches that did not start. */
  redispatchCount?: number;
  /** Set if its latest dispatch was deferred: when it began to wait, in epoch milliseconds. */
  queuedAt?: number;
  /** The records of the calls and attempts that it repeats. It does not start if one has become applied. */
  repeats?: string[];
  /** Set once the body has returned a wait. The body then never runs again, and `attempt` counts those of `resume`. */
  wait?: PendingWait;
  /** The id of the latest steering message that has interrupted one of its waits. */
  interruptedBy?: string;
  /** Set while it is carried through continue-as-new with a pending approval request or question. */
  openRequest?: OpenRequest;
}

export interface OpenRequest {
  approval: Approval;
  /** The votes that have arrived but have not been applied. */
  votes: VoteSignal[];
  /** The in-doubt calls because of which it was requested. */
  doubts?: Doubt[];
}

/** A tool's effect and backoff, as deployed on the worker that made the attempt. */
export interface RetrySettings extends Backoff {
  effect: Effect;
}

export interface QueuePosition {
  delayMs: number;
  queuedAt: number;
}

export type NotStartedReason =
  /** The local activity left the call to a regular one. */
  | "notLocal"
  /** A deploy changed the tool, so its `DispatchOptions` no longer apply. */
  | "toolChanged"
  | "workerShutdown"
  | "threadPoolBusy"
  /** It is not yet its turn for its `rateLimit`, or for a slot. The fact's `deferral` says when to return. */
  | "deferred"
  /** The tool's MCP server is unavailable. The fact's `problem` says why. */
  | "serverUnavailable"
  /** The worker was silent, or lost its lease, before the body could start. */
  | "noLease"
  /** The worker does not have the agent, but in a rolling deploy another may. */
  | "agentUnknown"
  /** The worker could not read the run's input from history. */
  | "runUnreadable"
  /** The worker could not decode the activity's input, for example because it lacks the encryption key. */
  | "requestUnreadable";

interface FailedAttempt {
  tool: RetrySettings;
  /** The call was cancelled while the body was running. */
  cancelled?: boolean;
}

export interface UnknownOutcome {
  /** What is recorded unless the call is resolved first. */
  result: CallResult;
  reason: string;
  /** Whether the body can still take effect: it has "ended", is still "running" after its timeout, or its worker is "lost". */
  body: "ended" | "running" | "lost";
}

export interface ApprovalNeed {
  args: Json;
  policy: Policy;
  schema?: JsonObject;
  /** Set if the call needs approval to exceed this limit. */
  limit?: LimitCharge;
}

export interface KeyNeed extends KeyedArgs {
  claim: NewClaim<KeyClaim>;
}

/** `approval` is what the call needs if it would exceed the limit. */
export interface LimitNeed {
  claim: NewClaim<LimitClaim>;
  approval?: Omit<ApprovalNeed, "limit">;
}

/** What happened to a call. A fact never says what to do next; `getNextAction` does. */
export type Fact =
  | { type: "returned"; result: CallResult }
  | { type: "returnedWait"; request: WaitRequest }
  | { type: "waitEnded"; end: WaitEnd }
  /** The wait has ended, and the deployed tool has no `resume`. */
  | { type: "noResume" }
  /** The run is about to continue as new in mid-turn. */
  | { type: "carried" }
  /** A new execution has taken up a call that has a `wait`, an `openRequest` or a pending key. */
  | { type: "restored"; isCarried: boolean }
  /** `error` is omitted from history, because it has not passed through `afterTool`. */
  | ({ type: "threw"; kind?: ToolErrorKind; error?: { type: string; message: string } } & FailedAttempt)
  | ({ type: "timedOut"; timeout: number; hasBodyEnded?: boolean } & FailedAttempt)
  /** A read was cancelled, and the worker stopped waiting for its body. */
  | { type: "abandoned" }
  /** A fenced activity timed out after its body may have started. The worker may still be alive. */
  | { type: "workerSilent" }
  | { type: "workerLost" }
  /** The activity ended in doubt, and left `result` unrecorded for `verify` or `inDoubt.wait`. */
  | ({ type: "inDoubt" } & UnknownOutcome)
  | { type: "resolved"; resolution: StoredResolution }
  | ({ type: "unresolved" } & UnknownOutcome)
  | { type: "notStarted"; reason: NotStartedReason; plan?: DispatchOptions; problem?: string; deferral?: QueuePosition }
  | { type: "serverAvailable" }
  /** The schema, a hook, a limit or an approver rejected the call. */
  | { type: "rejected"; result: CallResult }
  /** The run failed or was cancelled before the call's next attempt. */
  | { type: "runStopped" }
  | { type: "needsKey"; need: KeyNeed }
  | { type: "needsLimits"; needs: LimitNeed[] }
  /** The key's workflow has decided, or every limit has been reserved. */
  | { type: "claimed" }
  | ({ type: "limitExceeded"; limit: LimitCharge } & Pick<LimitNeed, "approval">)
  | ({ type: "needsApproval" } & ApprovalNeed)
  | { type: "approved"; args: Json; grant?: ApprovalMetadata; repeats?: string[] }
  | { type: "needsSubAgent"; task: string }
  | { type: "subAgentFailed"; error: Failure; retryable: boolean; runFailure?: Failure }
  /** The result is in the journal. */
  | ({ type: "recorded" } & Consequences);

/** What a call's result means for its run. */
export interface Consequences {
  /** Why the call may or may not have taken effect. */
  doubt?: string;
  /** Fails the run. */
  fatal?: Failure;
}

/** Why a call waits while it holds no worker. Each type has one handler in `workflows/suspension/`. */
export type Suspension =
  | ({ type: "approval" } & ApprovalNeed)
  /** Without `need`, the previous execution has claimed the key. */
  | { type: "key"; need?: KeyNeed }
  | { type: "limits"; needs: LimitNeed[] }
  | { type: "subAgent"; task: string }
  /** With `isCarried`, the previous execution has started the wait. */
  | { type: "wait"; isCarried?: boolean }
  | { type: "attemptReport" }
  | { type: "toolServer"; problem: string }
  | ({ type: "resolution" } & UnknownOutcome);

interface StateChanges {
  update?: Partial<PendingToolCall>;
  /** The state in which `run.retry()` resumes the call. */
  resumeAs?: PendingToolCall;
}

export type RecordAction = { type: "record"; result: CallResult } & Consequences & StateChanges;

export type Action =
  | ({ type: "dispatch"; delay?: number } & StateChanges)
  /** Authorizes the call without reporting it as started, because it may have to wait again. */
  | ({ type: "authorize" } & StateChanges)
  | ({ type: "suspend"; suspension: Suspension } & StateChanges)
  | RecordAction
  | ({ type: "carry" } & StateChanges)
  | ({ type: "complete" } & Consequences & StateChanges);

export const getSubRunId = (runId: string, call: PendingToolCall): string => call.subRunId ?? `${runId}.${call.id}`;

export const getAttemptId = (call: PendingToolCall): string => `${call.recordId}.${call.dispatchCount}`;

export const listRecordIds = ({ earlierRecordIds = [], recordId }: PendingToolCall): string[] =>
  recordId ? [...earlierRecordIds, recordId] : earlierRecordIds;

/** `seed` is the id of the run's first execution. */
export const getIdempotencyKey = (seed: string, { id, claims }: PendingToolCall): string =>
  claims?.key?.idempotencyKey ?? `${seed}-${id}`;

/** The votes that approved the call, and its exceeding of any limit. */
export const getVotes = ({ grant, limitGrants = [] }: PendingToolCall): Vote[] =>
  [...(grant ? [grant] : []), ...limitGrants].flatMap(({ votes }) => votes);

export const getApprovers = (call: PendingToolCall): User[] | undefined =>
  (call.grant ?? call.limitGrants) && [...new Map(getVotes(call).map(({ user }) => [user.id, user])).values()];

/**
 * Whether scheduling the call's activity is its `tool.started`. A deferred call has had one. A sub-agent's activity only
 * authorizes it, and its start is recorded later, with its run id.
 */
export const isStartOfAttempt = ({ plan, queuedAt }: PendingToolCall): boolean => !plan.subAgent && !queuedAt;

export const createToolStartedEntry = (call: PendingToolCall): Extract<Entry, { type: "tool.started" }> => ({
  type: "tool.started",
  callId: call.id,
  name: call.name,
  args: call.args,
  attempt: call.attempt,
  approvedBy: getApprovers(call),
});
