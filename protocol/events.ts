// The entries of a run's journal. These shapes are stored: add fields, but never change or remove one.
import type { Approval, Vote, VoteOutcome } from "./approval.js";
import type { Usage } from "./budget.js";
import type { CallRef, KeyRelease } from "./claim.js";
import type { CompensatedCall, CompensationTarget } from "./compensation.js";
import type { Content, Json, JsonObject, User } from "./content.js";
import type { LimitCharge } from "./cumulative-limit.js";
import type { Failure } from "./errors.js";
import type { Resolution } from "./in-doubt-record.js";
import type { WaitEnd, WaitSummary } from "./wait.js";

export interface ToolCall {
  /** The engine's own id, unique in the run. */
  id: string;
  name: string;
  args: Json;
}

/** A part of a model's response. `meta` is provider data, such as a signature, and is sent only to that provider. */
export type Part = { meta?: Record<string, JsonObject> } & (
  | { type: "text" | "reasoning"; text: string }
  | ({ type: "call"; providerId?: string } & ToolCall)
  | ProviderToolPart
);

/** A call that the provider executed itself, such as a web search, or its result. */
export type ProviderToolPart = { providerId: string; name: string } & (
  | { type: "provider-call"; args: Json }
  /** `result` is absent if it was too large to store. */
  | { type: "provider-result"; result?: Json; isError?: boolean }
);

/** A call that the provider executed itself. */
export interface ProviderCall extends ToolCall {
  /** Set if the call failed: the error as the provider's package reports it. */
  error?: Json;
}

/** A page or a document that a provider's tool found, or that the response cites. */
export interface Source {
  url?: string;
  title?: string;
}

export type NotRunStatus = "invalid" | "blocked" | "denied" | "expired" | "cancelled";
export type ToolStatus = "ok" | "error" | "timeout" | "unknown" | NotRunStatus;

/** Why `content` is not the tool's own, complete result. */
export type ResultCode = "empty" | "unstorable" | "too_large" | "unavailable" | "duplicate" | "not_applied";

export interface CallResult {
  status: ToolStatus;
  code?: ResultCode;
  /** Sent to the model. */
  content: Content;
  /** Set when `content` is the JSON text of the value that the tool returned. */
  json?: true;
  /** For user interfaces; never sent to the model. */
  ui?: Json;
  /** For operators; never sent to the model. */
  error?: { type: string; message: string };
  /** Sent to the model before `content`: approvers' notes, or that the call was a duplicate. */
  note?: string;
  /** The call did not run, because this one had succeeded with the same `key` and arguments. */
  duplicateOf?: CallRef;
  /** Whether the body succeeded. Set only if `afterTool` has made `status` say otherwise. */
  isApplied?: boolean;
  /** Set if `afterTool` failed, or replaced a JSON value. */
  hookEffect?: "withheld" | "replacedJson";
  /** Set if `content` starts with a note on an approver's edit: its length in characters or blocks, and the `json` of the rest. */
  editNote?: { length: number; json?: true };
}

export interface ToolCompleted extends CallResult {
  type: "tool.completed";
  callId: string;
  name: string;
  /** The call is in doubt: it may have taken effect, so the next call of this tool needs approval. */
  doubtful?: true;
  /** A sub-agent's usage. */
  usage?: Usage;
}

export interface ModelCompleted {
  type: "model.completed";
  turn: number;
  provider: string;
  model: string;
  parts: Part[];
  /** `PREFIX:MODEL`, digests of all that its reasoning was signed under and of the model id. 0.1.0 stored only the first. */
  setting?: string;
  finish: string;
  usage: Usage;
  /** Set if the provider's batch API gave the response. */
  batched?: true;
  sources?: Source[];
  /** What the provider's package or the engine ignored or changed in the request. */
  warnings?: string[];
  /** The keys of what the provider rejected in this turn, which later requests omit too. */
  omitted?: string[];
}

export type ClosingEntry =
  | { type: "run.completed"; output: Json; usage: Usage }
  | { type: "run.failed"; error: Failure; usage?: Usage }
  | { type: "run.cancelled" };

type PublicEntry =
  | {
      type: "run.started";
      agent: string;
      key?: string;
      input?: Json;
      user?: User;
      context?: Json;
      sessionId?: string;
      parentId?: string;
    }
  | ModelCompleted
  /** `problem` is sent to the model. `error`, an exception of the `output` schema, never is. */
  | { type: "model.corrected"; problem: string; error?: CallResult["error"] }
  | {
      type: "tool.started";
      callId: string;
      name: string;
      args: Json;
      attempt: number;
      approvedBy?: User[];
      subRunId?: string;
    }
  | { type: "tool.suspended"; callId: string; name: string; wait: WaitSummary }
  | { type: "tool.resumed"; callId: string; name: string; outcome: WaitEnd }
  | ToolCompleted
  /** `id` is the in-doubt record's. */
  | { type: "tool.in_doubt"; id: string; callId: string; name: string; args: Json; reason: string; roles?: string[] }
  | ({ type: "tool.resolved"; id: string; callId: string; name: string } & Resolution)
  | { type: "key.waiting"; callId: string; name: string; key: string; holder: CallRef }
  /** `release` is set if an earlier write had used the key. */
  | { type: "key.claimed"; callId: string; name: string; key: string; release?: KeyRelease }
  | { type: "limit.reserved" | "limit.exceeded"; callId: string; name: string; limit: LimitCharge }
  | { type: "compensation.started"; targetRunId: string; reason: CompensationTarget["reason"]; user?: User }
  | { type: "tool.compensated" | "tool.not_compensated"; call: CompensatedCall; args: Json }
  | { type: "compensation.completed"; targetRunId: string }
  | { type: "compensation.failed"; targetRunId: string; error: Failure; call?: CompensatedCall }
  | { type: "approval.requested"; approval: Approval }
  | ({ type: "approval.voted"; approvalId: string; callId: string; args: Json } & VoteEffect & Vote)
  | { type: "approval.escalated" | "approval.advanced"; approvalId: string; callId: string; approval: Approval }
  | {
      type: "approval.decided";
      approvalId: string;
      callId: string;
      outcome: ApprovalOutcome;
      args: Json;
      votes: Vote[];
    }
  | { type: "message.received"; messageId: string; content: Content; user?: User; steer?: true }
  | { type: "answer.completed"; messageId: string; output: Json; usage: Usage }
  | { type: "answer.failed"; messageId: string; error: Failure; usage: Usage }
  | { type: "context.compacted"; summary: string; dropped: number; usage: Usage }
  /** The run waits for an MCP server. `callId` is set if a call needs it, instead of the next model request. */
  | { type: "run.blocked"; reason: string; callId?: string }
  | { type: "run.paused" | "run.resumed" | "run.retried" }
  | ClosingEntry
  /** Never stored: a reader emits it if retention has deleted the start of the run. */
  | { type: "history.cut" };

interface VoteEffect {
  edited?: true;
  /** The stage in which it counts, starting at 1. */
  stage?: number;
  /** Only its edit applies: the request has gone back to a stage that is not the voter's, or has new evidence. */
  isUncounted?: true;
}

export type ApprovalOutcome = "approved" | "denied" | "expired" | "cancelled";

/** Internal entries, which `events()` omits. */
type PrivateEntry =
  | { type: "_verdict"; ballotId: string; verdict: VoteOutcome }
  | { type: "_waitMoved"; callId: string; wait: WaitSummary }
  | { type: "_compensationPlan"; calls: CompensatedCall[] }
  | { type: "_note"; text: string }
  /** The provider rejected a request whose question has attachments. */
  | { type: "_rejected" }
  | { type: "_closing"; entry: ClosingEntry }
  | { type: "_repeated"; messageId: string }
  | { type: "_window"; chunk: string; last: boolean };

/** Without `at`, an entry has the timestamp of its history event. */
export type Entry = (PublicEntry | PrivateEntry) & { at?: string };

type ModelEvent = Omit<ModelCompleted, "parts" | "setting" | "omitted"> & {
  text: string;
  reasoning?: string;
  calls: ToolCall[];
  /** The calls that the provider executed itself. */
  providerCalls?: ProviderCall[];
};
export type EventBody = Exclude<PublicEntry, ModelCompleted> | ModelEvent;

/** Not stored; delivered only to current subscribers. */
export type LiveBody =
  | { type: "text.delta"; turn: number; text: string }
  | { type: "text.reset"; turn: number }
  | { type: "model.retrying"; attempt: number; delay: number; message: string }
  | { type: "tool.progress"; callId: string; data: Json };

interface EventMetadata {
  runId: string;
  /** Pass it as `after` to resume after this event. */
  cursor: string;
  /** ISO 8601. */
  at: string;
}

export type StoredEvent = EventBody & EventMetadata;
export type RunEvent = (EventBody | LiveBody) & EventMetadata;

/** Every stored event type, for validating `on`. */
export const eventTypes: readonly string[] = [
  ...["run.started", "run.paused", "run.resumed", "run.retried", "run.completed", "run.failed", "run.cancelled"],
  ...["model.completed", "model.corrected", "tool.started", "tool.completed", "context.compacted"],
  ...["tool.suspended", "tool.resumed", "tool.in_doubt", "tool.resolved"],
  ...["approval.requested", "approval.voted", "approval.escalated", "approval.advanced", "approval.decided"],
  ...["key.waiting", "key.claimed", "limit.reserved", "limit.exceeded", "tool.compensated", "tool.not_compensated"],
  ...["compensation.started", "compensation.completed", "compensation.failed"],
  ...["message.received", "answer.completed", "answer.failed", "run.blocked"],
];

export const closingTypes: readonly string[] = ["run.completed", "run.failed", "run.cancelled"];

/** Adjacent parts are fragments of one text, split at citations. A provider's tool call between them ends a paragraph. */
export function extractText(parts: Pick<Part, "type">[], type: "text" | "reasoning" = "text"): string {
  let [text, separator] = ["", ""];
  for (const part of parts) {
    if (text && isProviderToolPart(part)) separator = "\n\n";
    if (part.type === type && "text" in part && part.text) [text, separator] = [text + separator + part.text, ""];
  }
  return text;
}

export const extractToolCalls = (parts: Part[]): ToolCall[] =>
  parts.flatMap((part) => (part.type === "call" ? [{ id: part.id, name: part.name, args: part.args }] : []));

/** A call that fails after a pause has only its result in `parts`, so its `args` are `null`. */
export function extractProviderCalls(parts: Part[]): ProviderCall[] {
  const calls: ProviderCall[] = [];
  for (const part of parts.filter(isProviderToolPart)) {
    const { providerId: id, name } = part;
    if (part.type === "provider-call") calls.push({ id, name, args: part.args });
    else if (part.isError) {
      const error = part.result ?? "No details were stored.";
      const call = calls.findLast((candidate) => candidate.id === id);
      if (call) call.error = error;
      else calls.push({ id, name, args: null, error });
    }
  }
  return calls;
}

export const isProviderToolPart = (part: Pick<Part, "type">): part is Part & ProviderToolPart =>
  part.type === "provider-call" || part.type === "provider-result";

/** Whether a response has anything that only its own provider can be sent. */
export const hasProviderData = (parts: Part[]): boolean =>
  parts.some((part) => part.meta || part.type === "reasoning" || isProviderToolPart(part));

/** The public form of an entry, or `undefined` for an internal or unknown type. */
export function toEventBody(entry: Entry): EventBody | undefined {
  if (entry.type !== "model.completed") {
    return entry.type === "history.cut" || eventTypes.includes(entry.type) ? (entry as EventBody) : undefined;
  }
  const { parts, setting: _, omitted: __, ...rest } = entry;
  const [reasoning, providerCalls] = [extractText(parts, "reasoning"), extractProviderCalls(parts)];
  return {
    ...rest,
    text: extractText(parts),
    ...(reasoning && { reasoning }),
    calls: extractToolCalls(parts),
    ...(providerCalls.length > 0 && { providerCalls }),
  };
}

/** An activity's heartbeat details, from which subscribers derive live events. */
export interface Heartbeat {
  /** Set in every heartbeat of a fenced call, whose body starts only after one is acknowledged. */
  mayHaveStarted?: true;
  turn?: number;
  attempt?: number;
  /** The response text so far, starting at the character index `offset`. */
  text?: string;
  offset?: number;
  /** If `offset` is not 0: one segment of the text before it. Successive heartbeats cycle through the segments. */
  earlier?: { offset: number; text: string };
  retrying?: {
    attempt: number;
    delay: number;
    message: string;
    /** The duration of all attempts and delays so far. */
    waited: number;
    emptyAnswers: number;
    /** The indexes of the agent's models that have been unavailable for this call. */
    failedModels?: number[];
  };
  progress?: { callId: string; serial: number; data: Json };
  /** The latest attempt on a worker that lacked the agent, the delays since one that had it, and their total number. */
  deferred?: { attempt: number; waitedMs: number; count: number };
}
