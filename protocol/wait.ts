// What a tool waits for after its body has returned, and how that wait ends. These shapes are stored.
import type { Approval } from "./approval.js";
import type { CallRef } from "./claim.js";
import type { Json, User } from "./content.js";
import type { ApprovalOutcome, Entry } from "./events.js";
import type { Question } from "./question.js";
import { toTimestamp } from "./time.js";
import type { PendingToolCall } from "./tool-call.js";

/** In milliseconds: a delay from the start of the wait, or a time since the epoch. */
export type Deadline = { after: number } | { at: number };

/** `hasResume` is set if the tool had a `resume` when it returned the wait. */
export type WaitRequest = { state?: Json; hasResume?: true } & (
  | { type: "event"; keys: string[]; deadline: Deadline }
  | { type: "time"; deadline: Deadline }
  | { type: "answer"; question: Question }
);

/** How a question ended. */
export type AnswerOutcome<Answer extends string = string> =
  | { type: "answer"; answer: Answer; user: User; note?: string }
  | { type: "declined"; user: User; note?: string }
  | { type: "timeout" };

/** How a wait ended. `sentAt` is when the server stored the event, in ISO 8601. */
export type WaitEnd =
  | { type: "event"; key: string; data: Json; sentAt: string }
  | { type: "elapsed" }
  | { type: "interrupted" }
  | AnswerOutcome;

/** How a wait ended, with the `state` that the tool gave it. */
export type WaitOutcome<State = unknown> = WaitEnd & { state: State };

/** `queueIds` has the workflow id of each key's queue. */
export interface Subscription {
  id: string;
  queueIds: string[];
}

/** The wait of a call whose body has finished. */
export interface PendingWait {
  request: WaitRequest;
  /** 1 for the call's first wait. */
  serial: number;
  /** Set while it is subscribed to its keys' queues. */
  subscription?: Subscription;
  /** When it ends at the latest, in epoch milliseconds. */
  until?: number;
  /** Set once it has ended, for `resume`. */
  end?: WaitEnd;
}

/** A wait, as events and `describe()` show it. */
export interface WaitSummary {
  type: WaitRequest["type"];
  keys?: string[];
  /** ISO 8601. */
  until?: string;
}

/** A call that is waiting. */
export interface SuspendedCall extends Omit<WaitSummary, "type"> {
  /** "key": another call holds its tool's `key`, which is in `keys`. */
  type: WaitSummary["type"] | "key";
  /** The call that held the key when this one began to wait. */
  holder?: CallRef;
  /** The run or sub-agent that made the call. */
  runId: string;
  callId: string;
  tool: string;
}

export const toWaitSummary = ({ request, until }: PendingWait): WaitSummary => ({
  type: request.type,
  ...(request.type === "event" && { keys: request.keys }),
  ...(until !== undefined && { until: toTimestamp(until) }),
});

/** Applies one journal entry of the run `runId` to its waiting calls, which `calls` holds by call id. */
export function reduceSuspendedCalls(calls: Map<string, SuspendedCall>, runId: string, entry: Entry): void {
  if (entry.type === "tool.suspended")
    calls.set(entry.callId, { runId, callId: entry.callId, tool: entry.name, ...entry.wait });
  if (entry.type === "_waitMoved") Object.assign(calls.get(entry.callId) ?? {}, entry.wait);
  if (entry.type === "key.waiting") {
    const { callId, name: tool, key, holder } = entry;
    calls.set(callId, { runId, callId, tool, type: "key", keys: [key], holder });
  }
  if (entry.type === "tool.resumed" || entry.type === "key.claimed" || entry.type === "tool.completed")
    calls.delete(entry.callId);
}

export const toWaitOutcome = ({ end, request }: PendingWait): WaitOutcome<Json | undefined> =>
  ({ ...end, state: request.state }) as WaitOutcome<Json | undefined>;

export function getWaitDeadline(request: WaitRequest, now: number): number | undefined {
  if (request.type === "answer") return request.question.policy.expiresIn && now + request.question.policy.expiresIn;
  return "at" in request.deadline ? request.deadline.at : now + request.deadline.after;
}

/** For a question that was not withdrawn. */
export function toAnswerOutcome(outcome: ApprovalOutcome, { votes }: Approval): AnswerOutcome {
  const vote = votes.at(-1);
  if (!vote || (outcome !== "approved" && outcome !== "denied")) return { type: "timeout" };
  const { user, note, answer = note ?? "yes" } = vote;
  return outcome === "approved" ? { type: "answer", answer, user, note } : { type: "declined", user, note };
}

/** A body that has returned a wait has run, so a call that is not a read is uncertain until it has a result. */
export function beginWait({ wait, plan }: PendingToolCall, request: WaitRequest): Partial<PendingToolCall> {
  return {
    wait: { request, serial: (wait?.serial ?? 0) + 1 },
    attempt: 1,
    redispatchCount: undefined,
    uncertain: plan.effect !== "read",
  };
}

/** Consuming an event is an effect, even of a read, so a `resume` that then keeps failing needs a person. */
export const endWait = ({ wait, uncertain }: PendingToolCall, end: WaitEnd): Partial<PendingToolCall> => ({
  wait: wait && { ...wait, end },
  uncertain: uncertain || end.type === "event",
});
