// The context window that is sent to the model, as a pure reduction of the journal. Stored at each continue-as-new.
import { type Content, type Json, prependNote, toContent, toContentBlocks, truncateText } from "./content.js";
import { type Entry, extractToolCalls, type ModelCompleted, type ToolStatus } from "./events.js";
import { limits } from "./limits.js";

export interface UserMessage {
  role: "user";
  content: Content;
  /** Starts an answer in a session. */
  opens?: true;
}

/** Holds the results of its calls, so that compaction cannot separate a call from its result. */
export interface AssistantMessage extends Pick<ModelCompleted, "turn" | "provider" | "parts" | "setting"> {
  role: "assistant";
  results: Record<string, { status: ToolStatus; content: Content }>;
  /** The provider interrupted this response, and continues it in the next turn. */
  isPaused?: true;
}

export type Message = UserMessage | AssistantMessage;

/** A call made earlier in the run. Compaction removes its `args`. */
export interface PastCall {
  id: string;
  name: string;
  args?: Json;
  status?: ToolStatus;
  turn: number;
}

export interface ContextWindow {
  messages: Message[];
  compactedCalls: PastCall[];
  compactions: number;
  /** The latest turn, and the latest one before the current user message. */
  turn: number;
  turnAtQuestion: number;
  /** The size that the provider last reported; 0 just after a compaction. */
  tokens: number;
  justCompacted: boolean;
  /** The keys of what a provider has rejected. A compaction keeps only those of the remaining messages' texts. */
  omitted?: string[];
  /** The provider rejected the latest request, and no message has arrived since. */
  wasRejected?: true;
  /** How many of the messages were in a request that the provider rejected. A response resets it. */
  rejectedCount?: number;
  /** The part of a predecessor's window that has been copied so far. */
  copied?: string;
}

/** Locates the text of a message, or of one of its results, by the message's index. */
export type TextKey = `text/${number}/${string}`;

export const getTextKey = (index: number, callId = ""): TextKey => `text/${index}/${callId}`;

export const EMPTY_WINDOW: ContextWindow = {
  messages: [],
  compactedCalls: [],
  compactions: 0,
  turn: 0,
  turnAtQuestion: 0,
  tokens: 0,
  justCompacted: false,
};

const WINDOW_ENTRY_TYPES: readonly Entry["type"][] = [
  "run.started",
  "message.received",
  "model.completed",
  "model.corrected",
  "tool.completed",
  "context.compacted",
  "_note",
  "_rejected",
  "_window",
];

export const isWindowEntry = (entry: Entry): boolean => WINDOW_ENTRY_TYPES.includes(entry.type);

export function reduceWindow(before: ContextWindow, entries: Entry[]): ContextWindow {
  let window = { ...before, messages: [...before.messages] };
  for (const entry of entries) window = applyEntry(window, entry);
  return window;
}

function applyEntry(window: ContextWindow, entry: Entry): ContextWindow {
  const { messages } = window;
  switch (entry.type) {
    case "run.started":
      if (entry.input !== undefined) messages.push({ role: "user", content: toContent(entry.input) });
      return window;
    case "message.received":
      messages.push({ role: "user", content: entry.content, ...(!entry.steer && { opens: true }) });
      return {
        ...window,
        justCompacted: false,
        wasRejected: undefined,
        turnAtQuestion: entry.steer ? window.turnAtQuestion : window.turn,
      };
    case "model.corrected":
      messages.push({ role: "user", content: entry.problem });
      return window;
    case "_note":
      messages.push({ role: "user", content: entry.text });
      return window;
    case "_rejected":
      return { ...window, wasRejected: true, rejectedCount: messages.length };
    case "model.completed": {
      const { turn, provider, parts, setting, usage } = entry;
      const isPaused = entry.finish === "paused" || undefined;
      messages.push({ role: "assistant", turn, provider, parts, setting, results: {}, isPaused });
      const omitted = entry.omitted ? [...(window.omitted ?? []), ...entry.omitted] : window.omitted;
      const tokens = usage.inputTokens + usage.outputTokens;
      return {
        ...window,
        turn,
        tokens,
        justCompacted: false,
        omitted,
        wasRejected: undefined,
        rejectedCount: undefined,
      };
    }
    case "tool.completed": {
      const index = messages.findLastIndex((message) => message.role === "assistant");
      const reply = messages[index];
      const result = { status: entry.status, content: truncateResult(prependNote(entry.content, entry.note)) };
      if (reply?.role === "assistant")
        messages[index] = { ...reply, results: { ...reply.results, [entry.callId]: result } };
      return window;
    }
    case "context.compacted": {
      const summary = `The conversation so far was summarised to save space:\n\n${entry.summary}`;
      const dropped = messages.splice(0, entry.dropped, { role: "user", content: summary });
      const compactedCalls = pruneCompactedCalls([
        ...window.compactedCalls,
        ...extractPastCalls(dropped).map(({ args: _, ...call }) => call),
      ]);
      return {
        ...window,
        compactedCalls,
        compactions: window.compactions + 1,
        tokens: 0,
        justCompacted: true,
        omitted: window.omitted?.flatMap((key) => shiftTextKey(key, entry.dropped)),
        rejectedCount: window.rejectedCount && Math.max(0, window.rejectedCount - entry.dropped) + 1,
      };
    }
    case "_window": {
      const copied = (window.copied ?? "") + entry.chunk;
      return entry.last ? JSON.parse(copied) : { ...window, copied };
    }
    default:
      return window;
  }
}

/** The key after a summary has replaced the first `dropped` messages, or none if it locates no remaining text. */
function shiftTextKey(key: string, dropped: number): string[] {
  const [, prefix, index, callId] = /^(.*:)text\/(\d+)\/(.*)$/.exec(key) ?? [];
  return Number(index) >= dropped ? [prefix + getTextKey(Number(index) - dropped + 1, callId)] : [];
}

/** Every continue-as-new copies these, so beyond the limit only the latest call of each name and status is kept. */
function pruneCompactedCalls(calls: PastCall[]): PastCall[] {
  const oldest = calls.slice(0, -limits.compactedCalls);
  const kept = new Map(oldest.map((call) => [`${call.status} ${call.name}`, call]));
  return [...kept.values()].sort((a, b) => a.turn - b.turn).concat(calls.slice(-limits.compactedCalls));
}

/** Independent of the order in which results arrived, because different workers may copy different chunks. */
export function serializeWindow(window: ContextWindow): string {
  const sortResults = (message: Message): Message =>
    message.role === "user"
      ? message
      : {
          ...message,
          results: Object.fromEntries(Object.entries(message.results).sort(([a], [b]) => (a < b ? -1 : 1))),
        };
  return JSON.stringify({ ...window, messages: window.messages.map(sortResults) });
}

function truncateResult(content: Content): Content {
  const length = toContentBlocks(content).reduce(
    (sum, block) => sum + (typeof block === "string" ? block.length : 0),
    0,
  );
  if (length <= limits.shownResult) return content;
  const blocks = toContentBlocks(content);
  const text = truncateText(blocks.filter((block) => typeof block === "string").join("\n"), limits.shownResult);
  const truncated = `${text}\n\n[Cut: only the first ${text.length} of ${length} characters are shown.]`;
  return typeof content === "string" ? truncated : [truncated, ...blocks.filter((block) => typeof block !== "string")];
}

function extractPastCalls(messages: Message[]): PastCall[] {
  const replies = messages.filter((message) => message.role === "assistant");
  // After a pause, a provider's result is in a later reply than its call.
  const failedIds = new Set(
    replies.flatMap(({ parts }) =>
      parts.flatMap((part) => (part.type === "provider-result" && part.isError ? part.providerId : [])),
    ),
  );
  return replies.flatMap(({ parts, results, turn }) => [
    ...parts
      .filter((part) => part.type === "provider-call")
      .map(
        ({ providerId: id, name, args }): PastCall => ({
          id,
          name,
          args,
          status: failedIds.has(id) ? "error" : "ok",
          turn,
        }),
      ),
    ...extractToolCalls(parts).map((call) => ({ ...call, status: results[call.id]?.status, turn })),
  ]);
}

/** The index at which the messages that are being answered start. In a session, earlier ones may have failed. */
export const findUnansweredIndex = (messages: Message[]): number =>
  Math.max(
    messages.findLastIndex((message) => message.role === "assistant") + 1,
    messages.findLastIndex((message) => message.role === "user" && message.opens),
  );

export const getPastCalls = (window: ContextWindow): PastCall[] => [
  ...window.compactedCalls,
  ...extractPastCalls(window.messages),
];
