// A worker's caches. Their contents can be read again from history, so any worker can run any activity.

import { randomBytes } from "node:crypto";
import { activityInfo } from "@temporalio/activity";
import { LRUCache } from "lru-cache";
import type { ConversationPosition } from "../protocol/activities.js";
import {
  type ContextWindow,
  EMPTY_WINDOW,
  isWindowEntry,
  reduceWindow,
  serializeWindow,
} from "../protocol/context-window.js";
import type { Entry } from "../protocol/events.js";
import type { Priority } from "../protocol/priority.js";
import { type Actor, getSeed, type RunInput } from "../protocol/run.js";
import { type Execution, readHistoryReverse } from "../store/history.js";
import { decodeJournalEntries, readRunStart } from "../store/journal.js";
import type { Store } from "../store/store.js";
import { getCurrentExecution } from "./execution.js";

const MB = 1024 * 1024;

/** The parts of a run's input that its activities need. */
export interface RunMetadata extends Actor {
  runId: string;
  sessionId?: string;
  seed: string;
  stream?: boolean;
  priority?: Priority;
}

export interface Conversation {
  window: ContextWindow;
  /** Roughly its size as JSON. */
  bytes: number;
  /** The id of the model activity that it was built for. */
  upTo?: string;
}

const getJsonLength = (value: unknown): number => JSON.stringify(value).length;

export class ConversationCache {
  private readonly recordIdPrefix = randomBytes(6).toString("base64url");
  private recordCount = 0;
  private readonly runMetadata = new LRUCache<string, RunMetadata>({
    max: 5000,
    maxSize: 8 * MB,
    sizeCalculation: getJsonLength,
  });
  private readonly records = new LRUCache<string, Entry[]>({ max: 5000, maxSize: 32 * MB });
  private readonly conversations = new LRUCache<string, Conversation>({ max: 5000, maxSize: 64 * MB });
  private readonly finalWindows = new LRUCache<string, string>({
    max: 100,
    maxSize: 64 * MB,
    // Even the largest is cached, because otherwise copying each chunk would read the whole history.
    sizeCalculation: (text) => Math.min(text.length, 64 * MB),
  });

  constructor(private readonly store: Store) {}

  cacheRunMetadata(input: RunInput, { id, execution }: Required<Execution> = getCurrentExecution()): RunMetadata {
    const { user, context, stream, priority, sessionId, parentSessionId } = input;
    const seed = getSeed(input, execution);
    const metadata = { runId: id, sessionId: sessionId ?? parentSessionId, user, context, stream, priority, seed };
    this.runMetadata.set(execution, metadata);
    return metadata;
  }

  async getRunMetadata(run: Required<Execution> = getCurrentExecution()): Promise<RunMetadata> {
    return (
      this.runMetadata.get(run.execution) ?? this.cacheRunMetadata((await readRunStart(this.store, run)).input, run)
    );
  }

  /** An activity can run twice, so its entries count only once the workflow names their id. */
  cacheEntries(entries: Entry[]): { id: string; bytes: number } {
    const id = `${this.recordIdPrefix}${(this.recordCount++).toString(36)}`;
    const text = JSON.stringify(entries);
    // A JSON round trip, so that the model is sent the same bytes as after a read from history.
    this.records.set(id, JSON.parse(text), { size: text.length });
    return { id, bytes: text.length };
  }

  /** The conversation up to the current model call. */
  getConversation(position: ConversationPosition): Promise<Conversation> {
    return this.readConversation(getCurrentExecution(), activityInfo().activityId, position);
  }

  /** The conversation of `run` up to its model activity `upTo`. `position` can save a read of its history. */
  async readConversation(
    run: Required<Execution>,
    upTo: string,
    position?: ConversationPosition,
  ): Promise<Conversation> {
    const { execution } = run;
    const { after, fresh = [] } = position ?? {};
    const cached = this.conversations.get(execution);
    if (cached?.upTo === upTo) return cached;
    const records = fresh.map((id) => this.records.get(id));
    for (const id of fresh) this.records.delete(id);
    const isCached = position && cached?.upTo === after && records.every((record) => record !== undefined);
    const { base, entries } = isCached
      ? { base: cached, entries: records.flat() }
      : await this.readMissingEntries(run, cached, upTo);
    const window = reduceWindow(base?.window ?? EMPTY_WINDOW, entries);
    const isRewritten = entries.some((entry) => entry.type === "context.compacted" || entry.type === "_window");
    const getAddedSize = (): number =>
      getJsonLength(window.messages.slice(Math.max(0, (base?.window.messages.length ?? 0) - 1)));
    const getLastMessageSize = (): number => getJsonLength(base?.window.messages.slice(-1) ?? []);
    const bytes =
      base && !isRewritten ? base.bytes + getAddedSize() - getLastMessageSize() : getJsonLength(window.messages);
    const conversation = { window, bytes, upTo };
    this.conversations.set(execution, conversation, { size: Math.min(Math.max(1, bytes), 64 * MB) });
    return conversation;
  }

  /** The window that a closed execution of this run ended with, as JSON. */
  async getFinalWindow(execution: string): Promise<string> {
    const cached = this.finalWindows.get(execution);
    if (cached) return cached;
    const { base, entries } = await this.readMissingEntries(
      { id: getCurrentExecution().id, execution },
      this.conversations.get(execution),
    );
    const text = serializeWindow(reduceWindow(base?.window ?? EMPTY_WINDOW, entries));
    this.conversations.delete(execution);
    this.finalWindows.set(execution, text);
    return text;
  }

  /** Reads the entries that `cached` lacks, backwards from the scheduling of `upTo` or from the end of the history. */
  private async readMissingEntries(
    target: { id: string; execution: string },
    cached?: Conversation,
    upTo?: string,
  ): Promise<{ base?: Conversation; entries: Entry[] }> {
    const records: Entry[][] = [];
    let hasReachedEnd = upTo === undefined;
    for await (const event of readHistoryReverse(this.store, target)) {
      const scheduled = event.type === "activityScheduled" ? event.activityId : undefined;
      if (hasReachedEnd && scheduled && scheduled === cached?.upTo)
        return { base: cached, entries: records.reverse().flat() };
      if (hasReachedEnd && !scheduled) records.push((await decodeJournalEntries(event)).filter(isWindowEntry));
      hasReachedEnd ||= scheduled === upTo;
    }
    if (!hasReachedEnd) throw new Error(`Model activity "${upTo}" is not in history yet.`);
    return { entries: records.reverse().flat() };
  }
}
