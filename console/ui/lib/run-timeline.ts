// Reduces a run's events to the items that the UI renders. It mutates in place, because runs have thousands of events.

import type { Approval } from "../../../protocol/approval.js";
import { type ApprovalRecord, reduceApprovalRecord } from "../../../protocol/approval-record.js";
import { type Content, type Json, toContent } from "../../../protocol/content.js";
import {
  type ClosingEntry,
  closingTypes,
  type Entry,
  type RunEvent,
  type ToolCall,
  type ToolCompleted,
} from "../../../protocol/events.js";
import { formatCount } from "../../../protocol/format.js";
import { COMPENSATION_REASONS, NOT_UNDONE_REASONS } from "../../../protocol/format-rules.js";
import type { Resolution } from "../../../protocol/in-doubt-record.js";
import { appendWait, endOpenWait, findOpenWait, type TimelineWait } from "./call-waits.js";

/** An interval of a tool call: an attempt, a wait for approval, or all of the tool's own consecutive waits. */
export interface Span {
  kind: "attempt" | "wait" | "suspension";
  start: number;
  end?: number;
}

export interface TimelineCall extends ToolCall {
  spans: Span[];
  attempt: number;
  /** The call's latest approval request. */
  approval?: TimelineApproval;
  /** The latest question that the tool asked with `waitForAnswer`. */
  question?: TimelineApproval;
  waits: TimelineWait[];
  /** By record id. Each attempt can have a record. */
  inDoubtRecords?: Map<string, TimelineInDoubtRecord>;
  keyEvent?: Extract<RunEvent, { type: "key.waiting" | "key.claimed" }>;
  /** The latest event of each limit, by its name. */
  limitEvents?: Map<string, Extract<RunEvent, { limit: unknown }>>;
  progress?: Json;
  result?: ToolCompleted;
  subRunId?: string;
}

export interface TimelineInDoubtRecord {
  id: string;
  /** Set until the run's events have a `resolution`. */
  reason?: string;
  resolution?: Resolution;
}

export interface TimelineApproval extends ApprovalRecord {
  /** The id of the user whose edit created this approval request. */
  editedBy?: string;
}

export interface TimelineTurn {
  kind: "turn";
  response?: Extract<RunEvent, { type: "model.completed" }>;
  calls: TimelineCall[];
}

export type TimelineItem = { at: string } & (
  | TimelineTurn
  | { kind: "message"; sender: string; content: Content }
  | { kind: "output"; value: Json }
  | { kind: "resolution"; tool: string; resolution: Resolution }
  | { kind: "note"; text: string; detail?: string; isError?: boolean }
);

export class RunTimeline {
  readonly items: TimelineItem[] = [];
  readonly approvals = new Map<string, TimelineApproval>();
  eventCount = 0;
  /** Whether the items begin at the run's start, or at the oldest event still within retention. */
  includesStart = false;
  /** The partial text of the response that the model is streaming. */
  streamingText = "";
  retrying?: Extract<RunEvent, { type: "model.retrying" }>;
  private readonly calls = new Map<string, TimelineCall>();

  applyEvent(event: RunEvent): void {
    const { at } = event;
    this.eventCount++;
    this.includesStart ||= event.type === "run.started" || event.type === "history.cut";
    const addNote = (text: string, detail?: string, isError?: boolean): number =>
      this.items.push({ kind: "note", at, text, detail, isError });
    if (STREAM_ENDING_TYPES.includes(event.type)) this.clearLiveState();
    if (isClosingEvent(event)) {
      for (const { id, status } of this.approvals.values()) if (status === "pending") this.updateApproval(id, event);
      for (const call of this.calls.values())
        if (findOpenWait(call.waits) || call.keyEvent?.type === "key.waiting") stopCall(call, at);
    }
    switch (event.type) {
      case "run.started":
        if (event.input === undefined) return;
        this.items.push({ kind: "message", at, sender: event.user?.id ?? "Input", content: toContent(event.input) });
        return;
      case "message.received": {
        const sender = event.user?.id ?? (event.steer ? "Steering" : "Message");
        this.items.push({ kind: "message", at, sender, content: event.content });
        return;
      }
      case "text.reset":
        this.streamingText = "";
        return;
      case "text.delta":
        this.streamingText += event.text;
        this.retrying = undefined;
        return;
      case "model.retrying":
        this.retrying = event;
        return;
      case "model.completed":
        this.items.push({ kind: "turn", at, response: event, calls: event.calls.map((call) => this.addCall(call)) });
        return;
      case "tool.started": {
        const call = this.getOrAddCall(event.callId, event.name, event.args, at);
        Object.assign(call, { args: event.args, attempt: event.attempt, subRunId: event.subRunId, result: undefined });
        advanceSpans(call, at, "attempt");
        return;
      }
      case "tool.progress": {
        const call = this.calls.get(event.callId);
        if (call) call.progress = event.data;
        return;
      }
      case "tool.suspended": {
        const call = this.getOrAddCall(event.callId, event.name, {}, at);
        Object.assign(call, { waits: appendWait(call.waits, event.wait), result: undefined });
        if (!isSuspended(call)) advanceSpans(call, at, "suspension");
        return;
      }
      case "tool.resumed": {
        const call = this.getOrAddCall(event.callId, event.name, {}, at);
        call.name = event.name;
        if (!findOpenWait(call.waits)) call.waits = appendWait(call.waits);
        endOpenWait(call.waits, at, event.outcome);
        return;
      }
      case "tool.completed": {
        const call = this.getOrAddCall(event.callId, event.name, {}, at);
        call.result = event;
        stopCall(call, at);
        return;
      }
      case "tool.in_doubt": {
        const call = this.getOrAddCall(event.callId, event.name, event.args, at);
        setInDoubtRecord(call, { id: event.id, reason: event.reason });
        advanceSpans(call, at);
        return;
      }
      case "tool.resolved": {
        const call = this.calls.get(event.callId);
        if (call) setInDoubtRecord(call, { id: event.id, resolution: event });
        // The call is among the earlier events, which have not been loaded.
        else this.items.push({ kind: "resolution", at, tool: event.name, resolution: event });
        return;
      }
      case "approval.requested":
        if (event.approval.replaces) this.updateApproval(event.approval.replaces, event);
        this.addApproval(event.approval, at);
        return;
      case "key.waiting":
      case "key.claimed": {
        const call = this.getOrAddCall(event.callId, event.name, {}, at);
        if (event.type === "key.waiting") advanceSpans(dropOpenAttempt(call), at, "suspension");
        else if (call.keyEvent?.type === "key.waiting") advanceSpans(call, at);
        call.keyEvent = event;
        return;
      }
      case "limit.reserved":
      case "limit.exceeded": {
        const call = this.getOrAddCall(event.callId, event.name, {}, at);
        call.limitEvents ??= new Map();
        call.limitEvents.set(event.limit.name, event);
        return;
      }
      case "compensation.started":
        addNote(`Compensation started ${COMPENSATION_REASONS[event.reason]}`, event.user && `By ${event.user.id}`);
        return;
      case "tool.compensated":
        addNote(`Undone: ${event.call.tool}`);
        return;
      case "tool.not_compensated":
        addNote(`Not undone: ${event.call.tool}`, `Skipped, because ${NOT_UNDONE_REASONS.unsupported}.`);
        return;
      case "compensation.failed":
        // The `run.failed` event that follows has the error.
        if (event.call) addNote(`Not undone: ${event.call.tool}`);
        return;
      case "approval.escalated":
      case "approval.advanced":
        this.updateApproval(event.approvalId, event);
        return;
      case "approval.voted": {
        const approval = this.updateApproval(event.approvalId, event);
        if (approval && event.edited) approval.editedBy = event.user.id;
        return;
      }
      case "approval.decided": {
        this.updateApproval(event.approvalId, event);
        const call = this.getOrAddCall(event.callId, "", event.args, at);
        if (!isSuspended(call)) advanceSpans(call, at);
        return;
      }
      case "answer.completed":
      case "run.completed": {
        // A text output is already rendered as the last turn.
        const last = this.items.at(-1);
        const isAlreadyShown = event.output === null || (last?.kind === "turn" && last.response?.text === event.output);
        if (!isAlreadyShown) this.items.push({ kind: "output", at, value: event.output });
        if (event.type === "run.completed") addNote("Completed");
        return;
      }
      case "answer.failed":
      case "run.failed":
        addNote(`Failed: ${event.error.code}`, event.error.message, true);
        return;
      case "model.corrected":
        addNote("The model was asked to correct its reply", event.error?.message ?? event.problem);
        return;
      case "run.blocked":
        addNote("Waiting for an MCP server", event.reason);
        return;
      case "context.compacted":
        addNote(`Summarised ${formatCount(event.dropped, "earlier message")}`, event.summary);
        return;
      default: {
        const text = NOTE_TEXT_BY_EVENT_TYPE[event.type];
        if (text) addNote(text);
      }
    }
  }

  getCall(id: string): TimelineCall | undefined {
    return this.calls.get(id);
  }

  clearLiveState(): void {
    this.streamingText = "";
    this.retrying = undefined;
  }

  private addCall(toolCall: ToolCall): TimelineCall {
    const call = { ...toolCall, spans: [], waits: [], attempt: 1 };
    this.calls.set(call.id, call);
    return call;
  }

  /** A call or question from a custom workflow has no model turn, so this adds a turn to hold it. */
  private getOrAddCall(id: string, name: string, args: Json, at: string): TimelineCall {
    const existing = this.calls.get(id);
    if (existing) return existing;
    const call = this.addCall({ id, name, args });
    this.items.push({ kind: "turn", at, calls: [call] });
    return call;
  }

  private addApproval(approval: Approval, at: string): void {
    const call = this.getOrAddCall(approval.callId, approval.tool, approval.args, at);
    const record: TimelineApproval = { ...approval, status: "pending" };
    this.approvals.set(record.id, record);
    if (approval.question && isSuspended(call)) {
      call.question = record;
      return;
    }
    Object.assign(call, { args: approval.args, approval: record, result: undefined });
    advanceSpans(dropOpenAttempt(call), at, "wait");
  }

  /** Updates the record in place, because its call holds a reference to it. */
  private updateApproval(id: string, entry: Entry): TimelineApproval | undefined {
    const approval = this.approvals.get(id);
    return approval && Object.assign(approval, reduceApprovalRecord(approval, entry));
  }
}

/** Events after which the streamed text and the retry notice are stale. */
const STREAM_ENDING_TYPES = ["model.completed", "answer.completed", "answer.failed", ...closingTypes];

const isClosingEvent = (event: RunEvent): event is RunEvent & ClosingEntry => closingTypes.includes(event.type);

const NOTE_TEXT_BY_EVENT_TYPE: Partial<Record<RunEvent["type"], string>> = {
  "run.paused": "Paused",
  "run.resumed": "Resumed",
  "run.retried": "Retried from its last step",
  "run.cancelled": "Cancelled",
  "history.cut": "Earlier steps have passed their retention and are gone",
};

function setInDoubtRecord(call: TimelineCall, record: TimelineInDoubtRecord): void {
  call.inDoubtRecords ??= new Map();
  call.inDoubtRecords.set(record.id, record);
}

const isSuspended = ({ spans }: TimelineCall): boolean =>
  spans.at(-1)?.kind === "suspension" && spans.at(-1)?.end === undefined;

/** For an attempt that only evaluated the tool's key or approval policy, and did not run its body. */
function dropOpenAttempt(call: TimelineCall): TimelineCall {
  if (call.spans.at(-1)?.end === undefined && call.spans.at(-1)?.kind === "attempt") call.spans.pop();
  return call;
}

function stopCall(call: TimelineCall, at: string): void {
  endOpenWait(call.waits, at);
  advanceSpans(call, at);
}

/** Ends the call's open span and, if `kind` is given, starts a new one. */
function advanceSpans(call: TimelineCall, at: string, kind?: Span["kind"]): void {
  const last = call.spans.at(-1);
  if (last) last.end ??= Date.parse(at);
  if (kind) call.spans.push({ kind, start: Date.parse(at) });
}
