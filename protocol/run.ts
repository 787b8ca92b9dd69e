// The run workflow's input, state, signals and outcome. Field names are stored.

import type { ActivityScope } from "./activities.js";
import type { PooledCall } from "./batch-api.js";
import { type Pricing, type StoredBudget, type Usage, ZERO_USAGE } from "./budget.js";
import type { CompensationTarget } from "./compensation.js";
import type { Content, Json, User } from "./content.js";
import type { Failure } from "./errors.js";
import type { ClosingEntry, Entry } from "./events.js";
import { FORMAT_VERSION } from "./format-version.js";
import type { DoubtMap } from "./in-doubt-calls.js";
import type { Priority } from "./priority.js";
import type { Question } from "./question.js";
import type { PendingToolCall } from "./tool-call.js";
import { toWaitSummary } from "./wait.js";

export const DEFAULT_TASK_QUEUE = "perdure";

/** The `agent` of a run that `ask` starts. */
export const QUESTION_AGENT = "ask";

export const RUN_STATUSES = ["running", "waiting", "paused", "completed", "failed", "cancelled"] as const;
export type RunStatus = (typeof RUN_STATUSES)[number];

/** The part of an agent that a client needs. */
export interface AgentRef<Output = unknown, Context = never> {
  readonly kind: "agent";
  readonly name: string;
  readonly pricing?: Pricing;
  /** For type inference only. */
  readonly "~output"?: Output;
  readonly "~context"?: (context: Context) => void;
}

/** The user and context that a run acts for. */
export interface Actor {
  user?: User;
  context?: Json;
}

/** A message's `sender` replaces the session's `initial` actor in full, so that no user inherits another's context. */
export function resolveActor(initial: Actor, sender?: Actor): Actor {
  const { user, context } = sender ?? initial;
  return { user, context };
}

/** A W3C trace context: the trace, and the parent span. */
export interface Trace {
  traceId: string;
  spanId: string;
  traceFlags: number;
}

export interface RunInput extends Actor {
  v: number;
  /** The name of an agent or, for `invoke`, of a tool. */
  agent: string;
  /** Only `invoke` may name a tool, because such a call passes through no agent's hooks. */
  invoked?: true;
  /** Omitted in a session, and in every execution of an agent except the first. */
  input?: Json;
  /** A hash of the agent and input, which distinguishes a repeated start from a conflicting one. */
  fingerprint?: string;
  /** At most one run is open for a key. */
  key?: string;
  /** Set with the `key` of a declared batch's item: the batch's name. */
  batch?: string;
  budget?: StoredBudget;
  stream?: boolean;
  priority?: Priority;
  /** Set in an item of a job with `batchApi`: until when its model calls are pooled, in epoch milliseconds. */
  batchDeadline?: number;
  sessionId?: string;
  /** In a sub-agent, the session of its root. */
  parentSessionId?: string;
  question?: Question;
  compensation?: CompensationTarget;
  parent?: ParentLink;
  /** Set in a sub-agent. */
  lineage?: { root: { runId: string; agent: string }; depth: number; doubts: DoubtMap };
  trace?: Trace;
  /** Set if this execution follows another, after continue-as-new ("rollover") or `run.retry()`. */
  resumes?: { execution: string; reason: "rollover" | "retry"; state: RunState; raised?: StoredBudget };
}

/** The workflow that a run reports to: its parent run, its job or its schedule. */
export interface ParentLink {
  id: string;
  key: string;
  /** When the run needs a permit: before each model call ("turn"), or only after it has been idle ("wake"). */
  gate?: "turn" | "wake";
  /** `run.retry()` started this item, so its job does not know yet that it is running. */
  rejoin?: true;
}

export const isItemRun = ({ parent, lineage }: RunInput): boolean => parent?.gate !== undefined && !lineage;

/** Everything that a run carries into its next execution. It never holds the conversation. */
export interface RunState {
  /** The first execution's id, from which idempotency keys are derived. */
  seed: string;
  /** The execution whose history holds the whole context window. */
  windowIn: string;
  turn: number;
  approvalsAsked: number;
  /** Consecutive corrections sent to the model. */
  repairs: number;
  usage: Usage;
  /** The part of `usage` that has not been reported to the parent. */
  unreported: Usage;
  activeMillis: number;
  doubts: DoubtMap;
  /** The in-doubt records of the run and its sub-agents. */
  records?: RecordStatuses;
  /** Resolutions that the model is told of at its next turn. */
  notes?: string[];
  paused: boolean;
  /** The oldest unread messages. */
  inbox: Message[];
  /** The locations of the remaining unread messages, oldest first. */
  backlog: Backlog[];
  /** The calls that the next execution resumes. */
  unsettled: PendingToolCall[];
  /** After continue-as-new in mid-turn: the turn's unfinished calls. */
  carried?: PendingToolCall[];
  /** Whether the current turn's calls run one at a time. */
  serial?: boolean;
  /** While a compensation undoes a call: that call's agent and actor. */
  undoScope?: ActivityScope;
  /** The run is one tool call, one question or a compensation, and has no model. */
  isTool?: boolean;
  /** A notification workflow is already waiting for the run's closing event. */
  endWatched?: boolean;
  session?: SessionState;
}

/** The id of the run's first execution, from the input and the id of any of them. */
export const getSeed = ({ resumes }: RunInput, execution: string): string => resumes?.state.seed ?? execution;

/** `execution` is the run's first. */
export function createInitialState(input: RunInput, execution: string): RunState {
  return {
    seed: execution,
    windowIn: execution,
    turn: 0,
    approvalsAsked: 0,
    repairs: 0,
    usage: ZERO_USAGE,
    unreported: ZERO_USAGE,
    activeMillis: 0,
    doubts: { ...input.lineage?.doubts },
    paused: false,
    inbox: [],
    backlog: [],
    unsettled: [],
    session: input.sessionId ? { seen: [], closed: false } : undefined,
  };
}

/** By record id: the id of the resolution that the run has applied, or `null` while the call is in doubt. */
export type RecordStatuses = Record<string, string | null>;

export interface SessionState {
  /** The most recent message ids, for deduplication. */
  seen: string[];
  closed: boolean;
  answering?: { messageId: string; usageBefore: Usage; actor?: Actor };
}

export interface Message {
  id: string;
  content: Content;
  /** Read at the next turn, instead of after the current answer. */
  steer?: true;
  actor?: Actor;
}

/** An execution's message signals, starting at the index `from`. */
export interface Backlog {
  execution: string;
  from: number;
  /** Set once the messages are stored in pages: the index after the last. */
  to?: number;
  /** The messages themselves, if they arrived while the execution was storing its pages. */
  messages?: Message[];
}

/** `from` is the index of the page's first message. */
export const getMessagePageId = (execution: string, from: number): string => `messages.${execution}.${from}`;

/** A signal from a run to its parent. The parent answers each report that is not `idle` with a `Permit`. */
export interface Report {
  key: string;
  serial: number;
  /** The usage since the previous report. */
  spent: Usage;
  doubts?: DoubtMap;
  records?: RecordStatuses;
  /** The run or one of its sub-agents is waiting for an approval, a resolution or the end of a wait. */
  asking: boolean;
  /** The run is blocked until a person acts or a wait ends. */
  idle: boolean;
  /** The model call for which an item has become idle. */
  call?: PooledCall;
}

export interface Permit {
  /** The serial of the report that this answers. */
  serial: number;
  /** Set if the shared budget allows no more model calls. */
  overspent?: Failure;
  doubts?: DoubtMap;
}

/** A run's last journal record: the workflow's result, or the details of its failure. */
export interface RunOutcome {
  v: number;
  events: [ClosingEntry];
  /** Set if `events` omits a sub-agent's output or error message: the execution whose journal has it. */
  withheldIn?: string;
  unreported?: Usage;
  doubts?: DoubtMap;
  /** The ids of the in-doubt records that were unresolved when the run closed. */
  inDoubt?: string[];
  /** Those of `inDoubt` whose repeat a person approved. */
  repeated?: string[];
  /** Set on a failure. `run.retry()` resumes from it. */
  state?: RunState;
}

export const createRunOutcome = (entry: ClosingEntry): RunOutcome => ({ v: FORMAT_VERSION, events: [entry] });

/** The outcome of a run that was closed from outside the engine. `cause` completes "The run was … in Temporal". */
export const createExternalFailureOutcome = (cause: string): RunOutcome =>
  createRunOutcome({
    type: "run.failed",
    error: { code: "engine_error", message: `The run was ${cause} in Temporal.` },
  });

/** The journal entries that an execution's input represents. */
export function getInitialEntries({ agent, key, input, user, context, sessionId, parent, resumes }: RunInput): Entry[] {
  if (resumes) return resumes.reason === "retry" ? [{ type: "run.retried" }] : [];
  return [{ type: "run.started", agent, key, input, user, context, sessionId, parentId: parent?.id }];
}

/** The entries of earlier executions that opened the requests and waits which this one has taken over. */
export const getCarriedEntries = ({ resumes }: RunInput): Entry[] =>
  (resumes?.state.carried ?? []).flatMap(({ id: callId, name, wait, openRequest, claims: { key } = {} }): Entry[] => [
    ...(key?.reply?.status === "waiting"
      ? [{ type: "key.waiting", callId, name, key: key.claim.key, holder: key.reply.holder } as const]
      : []),
    ...(wait ? [{ type: "tool.suspended", callId, name, wait: toWaitSummary(wait) } as const] : []),
    ...(openRequest ? [{ type: "approval.requested", approval: openRequest.approval } as const] : []),
  ]);

export const getSuccessorInput = (input: RunInput, resumes: NonNullable<RunInput["resumes"]>): RunInput => ({
  ...input,
  v: FORMAT_VERSION,
  // An agent's input is in its context window, but a tool's arguments are needed again.
  input: resumes.state.isTool !== false ? input.input : undefined,
  resumes,
});

/** The input of the execution that resumes the failed `execution`. */
export const createRetryInput = (input: RunInput, execution: string, state: RunState): RunInput =>
  getSuccessorInput(
    { ...input, parent: undefined },
    {
      execution,
      reason: "retry",
      state: { ...state, repairs: 0, paused: false, unreported: ZERO_USAGE, endWatched: false },
    },
  );

/** Applies the budget given to `retry()`. `raised` is also passed down to each sub-agent that the retry resumes. */
export const withBudget = (input: RunInput, raised?: StoredBudget): RunInput => ({
  ...input,
  budget: { ...input.budget, ...raised },
  resumes: input.resumes && { ...input.resumes, raised },
});
