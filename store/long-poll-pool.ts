// A stock server allows 1,200 open long polls of history for each namespace and frontend, and refuses the rest.
import { addAbortListener } from "node:events";
import { isLongPollRefusal, type RetryingConnection } from "./retrying-connection.js";

/** Leaves some of the server's limit to other clients. */
export const MAX_LONG_POLLS = 1000;

/** After a refusal, a pool keeps this `fraction` of its open polls, but at least `minLimit`, for `durationMs`. */
const BACKOFF = { fraction: 0.8, minLimit: 20, durationMs: 60_000 };

/**
 * Bounds one connection's open long polls. A new wait, such as a vote's, is the likeliest to end soon, so it preempts the
 * oldest poll. Preempted and expired polls queue for a slot. History is stored, so they see an event late but miss none.
 */
export class LongPollPool {
  /** Oldest first. */
  private readonly slots = new Set<AbortController>();
  private readonly queue = new Map<AbortController, () => void>();
  private backoff = { limit: 0, endsAt: 0 };

  constructor(
    private readonly connection: RetryingConnection,
    private readonly maxLimit: number,
  ) {}

  /** `isRenewal` means that the caller's previous poll expired without an event. */
  async run<T>(sendPoll: () => Promise<T>, isRenewal: boolean): Promise<T> {
    for (let mayPreempt = !isRenewal; ; mayPreempt = false) {
      const slot = new AbortController();
      let backoffAtStart = this.backoff;
      try {
        if (mayPreempt) this.preemptDownTo(this.limit - 1);
        if (this.slots.size < this.limit) this.slots.add(slot);
        else await this.waitForSlot(slot);
        backoffAtStart = this.backoff;
        return await this.connection.withAbortSignal(slot.signal, sendPoll);
      } catch (error) {
        if (slot.signal.aborted && error === slot.signal.reason) continue;
        // Polls are refused in bursts, and each burst counts once.
        if (isLongPollRefusal(error) && backoffAtStart === this.backoff) this.reduceLimit();
        throw error;
      } finally {
        this.releaseSlot(slot);
      }
    }
  }

  private get limit(): number {
    return performance.now() < this.backoff.endsAt ? this.backoff.limit : this.maxLimit;
  }

  private waitForSlot(slot: AbortController): Promise<void> {
    return this.connection.runAbortable(async (signal) => {
      const { promise, resolve, reject } = Promise.withResolvers<void>();
      addAbortListener(signal, reject);
      this.queue.set(slot, resolve);
      await promise;
    });
  }

  private releaseSlot(released: AbortController): void {
    this.slots.delete(released);
    this.queue.delete(released);
    for (const [slot, resume] of this.queue) {
      if (this.slots.size >= this.limit) return;
      this.queue.delete(slot);
      this.slots.add(slot);
      resume();
    }
  }

  /** Other clients hold the rest of the server's limit, and their new waits need room too. */
  private reduceLimit(): void {
    const limit = Math.max(Math.floor(this.slots.size * BACKOFF.fraction), BACKOFF.minLimit);
    this.backoff = { limit, endsAt: performance.now() + BACKOFF.durationMs };
    this.preemptDownTo(limit);
  }

  private preemptDownTo(slotCount: number): void {
    for (const slot of this.slots) {
      if (this.slots.size <= slotCount) return;
      this.slots.delete(slot);
      slot.abort();
    }
  }
}
