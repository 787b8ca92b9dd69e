import { randomUUID } from "node:crypto";
import { EventEmitter, once } from "node:events";
import type { KeyedKind, TimestampedRequest } from "../protocol/keyed.js";
import { readHistory } from "./history.js";
import { getKeyedId, reduceHistoryEvent, signalWithStart } from "./keyed.js";
import type { Store } from "./store.js";

/** Longer than a workflow task on a frozen worker can keep a signal out of the history. */
const REPLY_TIMEOUT_MS = 15_000;
/** Shorter than any kind's TTL, so that the execution which is being followed is still open. */
const IDLE_TIMEOUT_MS = 20_000;

export interface KeyedReply<State> {
  requestId: string;
  /** The state just after the request. */
  state: State;
  /** When the server stored the request, by its own clock. By `performance.now()`, that was between the other two. */
  storedAt: number;
  sentAt: number;
  acknowledgedAt: number;
}

/** For frequent requests to one keyed workflow. It follows the history, so each event is read once. */
export class KeyedChannel<State, Request extends TimestampedRequest> implements Disposable {
  state: State;
  private readonly workflowId: string;
  private readonly replies = new EventEmitter();
  private following?: AbortController;
  private readonly idleTimer = setTimeout(() => this.stopFollowing(), IDLE_TIMEOUT_MS).unref();

  constructor(
    private readonly store: Store,
    private readonly kind: KeyedKind<State, Request>,
    key: string,
    private readonly onChange?: () => void,
  ) {
    this.state = kind.initialState;
    this.workflowId = getKeyedId(kind, key);
  }

  /** Rejects if the request has not appeared in the history in time. It may have been stored all the same. */
  async send(body: Omit<Request, "requestId">): Promise<KeyedReply<State>> {
    const { store, kind, workflowId } = this;
    const [requestId, sentAt] = [randomUUID(), performance.now()];
    const signal = AbortSignal.timeout(REPLY_TIMEOUT_MS);
    const sendRequest = async (): Promise<number> => {
      const target = { kind: kind.name, workflowId };
      const execution = await store.withSignal(signal, () => signalWithStart(store, target, { ...body, requestId }));
      this.idleTimer.refresh();
      if (!this.following) void this.follow(execution);
      return performance.now();
    };
    try {
      const [[state, storedAt], acknowledgedAt] = await Promise.all([
        once(this.replies, requestId, { signal }),
        sendRequest(),
      ]);
      return { requestId, state, storedAt, sentAt, acknowledgedAt };
    } catch (error) {
      this.stopFollowing();
      throw error;
    }
  }

  [Symbol.dispose](): void {
    clearTimeout(this.idleTimer);
    this.stopFollowing();
  }

  private stopFollowing(): void {
    this.following?.abort();
    this.following = undefined;
  }

  /** Never rejects: the next request follows the history again. */
  private async follow(execution: string): Promise<void> {
    const { store, kind, workflowId: id } = this;
    const following = new AbortController();
    this.following = following;
    let state = kind.initialState;
    try {
      for await (const { events } of readHistory(
        store,
        { id, execution },
        { follow: true, signal: following.signal },
      )) {
        const previous = state;
        for (const event of events) {
          const { request, state: next } = await reduceHistoryEvent(kind, state, event);
          state = next;
          if (request) this.replies.emit((request as Request).requestId, state, Date.parse(event.at));
        }
        this.state = state;
        if (state !== previous) this.onChange?.();
      }
    } catch {}
    if (this.following === following) this.following = undefined;
  }
}
