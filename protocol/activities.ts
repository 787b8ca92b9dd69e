// The contracts between the workflows and the activities. Field names are stored.

import type {
  BatchStep,
  ModelBatchInput,
  PooledCall,
  ProviderBatch,
  Submission,
  SubmissionPeriod,
} from "./batch-api.js";
import type { StoredBudget, Usage } from "./budget.js";
import type { Claim, MarkRequest, NewClaim, SettleRequest } from "./claim.js";
import type { CompensationPlan, CompensationTarget, CompensationTrigger } from "./compensation.js";
import type { Json } from "./content.js";
import type { Failure } from "./errors.js";
import type { CallResult, Entry } from "./events.js";
import type { InDoubtRequest, ResolvedCall, StoredResolution } from "./in-doubt-record.js";
import type { ItemOutcome, JobRecord, LoadedItem, Manifest, Range } from "./job.js";
import type { Policy } from "./policy.js";
import type { Priority } from "./priority.js";
import type { Actor, Backlog, Message, RunInput, RunOutcome, Trace } from "./run.js";
import type { Consequences, DispatchOptions, Fact, PendingToolCall } from "./tool-call.js";
import type { Subscription } from "./wait.js";

/** An activity's result. A run's journal is the sequence of these records in its history. */
export interface JournalRecord {
  v: number;
  events: Entry[];
  /** Set if the entries change the context window. The worker that created the record caches them under this id. */
  id?: string;
  bytes?: number;
  /**
   * The event types for which the deployed agent has `on` handlers. In format 1 this is an optional array, so a 0.1.0
   * worker fails its workflow task on a current record, instead of issuing commands that a newer worker cannot replay.
   */
  on: Record<string, true>;
  /** Set if the worker lacks the agent or its root agent, so that `on` may be incomplete. */
  isAgentUnknown?: true;
  /** See `BUSY_WORKER`. */
  isWorkerBusy?: true;
  /** The deployed agent's `compensateOn`, with "denied" if its root agent has that. */
  compensateOn?: CompensationTrigger[];
}

/** A local activity's worker lacks the agent. The workflow repeats it as a regular activity, which any worker can take. */
export interface Deferral {
  isDeferred: true;
}

export const isDeferral = (result?: object): result is Deferral => Boolean(result && "isDeferred" in result);

/** Sent with each activity. Workers read the rest of a run's metadata once, from its input. */
export interface ActivityScope {
  agent: string;
  /** The agent at the root of a sub-agent's tree. */
  rootAgent?: string;
  /** Set if a session's current message is not from the user who started the session. */
  actor?: Actor;
  trace?: Trace;
}

/** The settings of the deployed agent that the workflow needs. */
export interface AgentConfig {
  budget: StoredBudget;
  /** The name of an agent in this tree that has no `pricing`. */
  unpriced?: string;
  rolloverEvents: number;
}

export interface InitializeRunResult extends JournalRecord {
  /** Set if the run's `agent` names an agent. */
  profile?: AgentConfig;
  /** Set if the run's `agent` names a tool. */
  plan?: DispatchOptions;
  failure?: Failure;
  trace?: Trace;
}

/** Identifies a conversation: the one sent by the model activity `after`, plus the records whose ids are in `fresh`. */
export interface ConversationPosition {
  after?: string;
  fresh: string[];
}

export interface ModelRecord extends JournalRecord {
  /** By call id. A call that has none was rejected, and its result is in `events`. */
  plans?: Record<string, DispatchOptions>;
  serial?: true;
  /** Set if the response is the final answer. `output` is omitted if it equals the response's text. */
  answer?: { output?: Json };
  failure?: Failure;
  budget?: StoredBudget;
  /** Why the agent's MCP tools are unknown, in which case the model was not called. */
  serverProblem?: string;
  /** Set if the model was not called, because the request is to go in a batch. */
  pooled?: Omit<PooledCall, "index" | "execution"> & { setting: string };
}

export interface CallRequest {
  call: PendingToolCall;
  /** The number of calls in the turn, which share its size limit. */
  among: number;
  /** An earlier call of this tool is in doubt. */
  doubted?: boolean;
}

export interface ToolCallRecord extends JournalRecord {
  /** By call id. */
  facts: Record<string, Fact>;
}

/** A signal from a worker whose activity has timed out, so that it can no longer heartbeat or complete it. */
export type AttemptReport = { attemptId: string } & ({ runningForMs: number } | { record: ToolCallRecord });

export type EditValidation = { problem: string } | { args: Json; policy?: Policy };

export interface Notification extends Actor {
  agent: string;
  rootAgent?: string;
  runId: string;
  execution: string;
  sessionId?: string;
  /** An entry with its timestamp, or "end" for the entry that closes the run. */
  entry: Entry | "end";
}

/** The first messages of a backlog. */
export interface BacklogBatch {
  messages: Message[];
  more: boolean;
  failure?: Failure;
}

export interface SubAgentOutcome extends Consequences {
  result: CallResult;
  usage: Usage;
}

/** Locates the result that a sub-agent has kept in its own journal. */
export interface WithheldResult {
  subRun: { id: string; execution: string };
  isCompleted: boolean;
  runFailure?: Failure;
  usage: Usage;
}

export interface SubscribeRequest {
  /** Set to repeat an existing subscription. */
  id?: string;
  runId: string;
  deadline: number;
  expectsReply?: boolean;
}

export interface RunActivities {
  initializeRun(input: RunInput): Promise<InitializeRunResult | Deferral>;
  recordEntries(scope: ActivityScope, entries: Entry[]): Promise<JournalRecord>;
  copyWindow(
    scope: ActivityScope,
    from: { execution: string; offset: number },
  ): Promise<JournalRecord & { nextOffset?: number; pageId?: string; failure?: Failure }>;
  /** Fails, and so is retried, until the server of `tool` is available, or all of the agent's tools are known. */
  checkToolServers(scope: ActivityScope, tool?: string): Promise<void>;
  readBacklog(backlog: Backlog): Promise<BacklogBatch>;
  /** Stores this execution's context window in pages. */
  saveWindow(): Promise<void>;
  /** Stores the backlog's first `count` messages in pages. Returns its `to`, or nothing if retention has deleted it. */
  saveBacklog(backlog: Backlog, count?: number): Promise<number | undefined>;
  callModel(scope: ActivityScope, position: ConversationPosition, step?: BatchStep): Promise<ModelRecord>;
  callTool(scope: ActivityScope, request: CallRequest): Promise<ToolCallRecord>;
  callFencedTool(scope: ActivityScope, request: CallRequest): Promise<ToolCallRecord>;
  resumeTool(scope: ActivityScope, request: CallRequest): Promise<ToolCallRecord>;
  subscribeToEvents(keys: string[], request: SubscribeRequest): Promise<Subscription>;
  /** When the server stored each of a keyed workflow's requests, in epoch milliseconds, by `requestId`. */
  getRequestTimestamps(requestIds: string[]): Promise<Record<string, number>>;
  /** Sends each claim to its keyed workflow, and returns their ids. */
  requestClaims(claims: NewClaim[]): Promise<string[]>;
  sendClaimRequests(requests: (SettleRequest | MarkRequest)[]): Promise<void>;
  /** Settles the claims whose runs have closed without doing so. */
  inspectClaims(claims: Claim[]): Promise<void>;
  /** For "denied", also cancels the run, and its root if that has the trigger. */
  startCompensation(trigger: CompensationTrigger, root?: { runId: string; agent: string }): Promise<void>;
  /** If the run's compensation has begun, makes later calls wait for the keys of the writes that it will undo. */
  markCompensatedKeys(): Promise<void>;
  /** `since` is when this execution of the compensation began, in epoch milliseconds. */
  planCompensation(target: CompensationTarget, since: number): Promise<JournalRecord & CompensationPlan>;
  confirmTimeAdvance(): Promise<boolean>;
  /** Calls the tool's `verify`. Resolves with `undefined` if the outcome is still unknown. */
  verifyCall(scope: ActivityScope, request: CallRequest): Promise<StoredResolution | undefined>;
  sendInDoubtRequests(id: string, requests: InDoubtRequest[]): Promise<void>;
  readResolvedCalls(ids: string[]): Promise<ResolvedCall[]>;
  callToolsLocally(scope: ActivityScope, requests: CallRequest[]): Promise<ToolCallRecord>;
  /** Completes an authorization that exceeded the time limit of `callToolsLocally`. Executes no write. */
  authorizeCall(scope: ActivityScope, request: CallRequest): Promise<ToolCallRecord>;
  /** The time at which the server stored a vote signal, which signal handlers do not receive. */
  getVoteTimestamp(voteId: string): Promise<string | undefined>;
  validateEdit(scope: ActivityScope, call: PendingToolCall): Promise<EditValidation>;
  /** Passes a sub-agent's result through `afterTool`. */
  recordSubAgentResult(scope: ActivityScope, request: CallRequest, outcome: SubAgentOutcome): Promise<ToolCallRecord>;
  recordWithheldResult(scope: ActivityScope, request: CallRequest, withheld: WithheldResult): Promise<ToolCallRecord>;
  /** The input that resumes a sub-agent after its parent is retried, or its outcome if it cannot be resumed. */
  getSubAgentRetryInput(runId: string): Promise<{ input: RunInput } | { ending: RunOutcome }>;
  deliverNotification(notification: Notification, deliveryId: string): Promise<void>;
}

export interface JobActivities {
  /** Calls a declared batch's `items`, and stores them. */
  collectItems(batch: string): Promise<CollectedBatch | { failure: Failure }>;
  validateJob(agent: string, budget: StoredBudget, usesBatchApi?: boolean): Promise<Failure | Deferral | undefined>;
  /** The first items in `range`. Locks their keys. */
  loadItems(manifest: Manifest, agent: string, range: Range, isRetry: boolean): Promise<LoadedItem[]>;
  /** Waits up to `timeoutMs` for one of these items to end. */
  pollItems(indexes: number[], timeoutMs: number): Promise<ItemOutcome[]>;
  findUnfinishedItems(round: number): Promise<{ failed: Range[]; skipped: Range[] }>;
  recordJob(record: JobRecord): Promise<JobRecord>;
  /** Whether the job or run that owns a page is open, or is a failed run, which a retry may resume. */
  isJobOpen(ownerId: string): Promise<boolean>;
  /** Restarts a closed job for an item that is about to rejoin it. Returns `false` if it was terminated or deleted. */
  reopenJob(jobId: string, index: number): Promise<boolean>;
  /** Whether the calling lock workflow still holds its key. */
  isRunKeyLockLive(): Promise<boolean>;
  deliverBatchEnd(batch: string, jobId: string): Promise<void>;
}

/** Those that wait fail while the provider's batch is pending, and are retried. */
export interface ModelBatchActivities {
  submitModelBatch(input: ModelBatchInput): Promise<Submission>;
  /** Waits until the batch that was submitted in `period` has ended, or is known not to exist. */
  findModelBatch(input: ModelBatchInput, period: SubmissionPeriod): Promise<ProviderBatch | "absent" | "unknown">;
  waitForModelBatch(agent: string, batch: ProviderBatch): Promise<true>;
  /** Also waits until the batch has ended, if `needsResults`. */
  cancelModelBatch(agent: string, batch: ProviderBatch, needsResults: boolean): Promise<true>;
  /** Replies to every call, with its answer if the batch has one. */
  deliverModelBatch(input: ModelBatchInput, batch: ProviderBatch): Promise<true>;
  /** Replies to every call with no answer. */
  releaseModelBatch(input: ModelBatchInput): Promise<void>;
}

export type Activities = RunActivities & JobActivities & ModelBatchActivities;

export interface CollectedBatch {
  agent: string;
  concurrency: number;
  itemPriority?: Priority;
  batchApiMillis?: number;
  budget: StoredBudget;
  manifest: Manifest;
  hasOnEnd: boolean;
}
