// A queue of calls in front of some limiters. A call waits here only briefly, because it holds an activity slot. After
// that it is deferred: its activity ends, and Temporal dispatches it again shortly before its turn.
import { addAbortListener } from "node:events";
import { PRIORITIES, type Priority } from "../../protocol/priority.js";

/** `max` bounds how long a call stays away after those ahead of it have been cancelled. */
const DEFERRAL_MS = { min: 100, max: 15 * 60_000 };
/** A deferred call should return before its turn, so that the quota is never idle. */
const QUEUE_TIME_FRACTION = 0.9;
/** While nothing says when a call can start, its deferrals grow with the time that it has waited. */
const WAITED_TIME_FRACTION = 0.1;
/** How late a deferred call may return and still be counted in the queue. */
const RETURN_GRACE_MS = 2000;

export interface QueuedCall {
  /** The same in each attempt. */
  id: string;
  priority: Priority;
  /** When it first asked to start, in epoch milliseconds. */
  queuedAt: number;
  /** Set for a model request. */
  model?: object;
  tokens: number;
  maxWaitMs: number;
}

export interface Waiter extends QueuedCall {
  /** When it is deferred. A limiter extends this for a model's call whose capacity it has reserved. */
  deadline: number;
}

export interface CallOutcome {
  /** What the call really used. */
  tokens?: number;
  /** Set if the provider refused it for its rate. */
  throttle?: { retryAfterMs?: number };
}

/** Times are those of `performance.now()`. */
export interface Limiter {
  /** A time before which `call` cannot start, or `undefined` if it cannot start until further notice. */
  getStartTime(call: QueuedCall): number | undefined;
  /** Returns what to call when `call` has ended. */
  start(call: QueuedCall): (outcome: CallOutcome) => void;
  /** How long `call` delays those behind it. It should err on the short side. */
  estimateInterval(call: QueuedCall): number;
  /** Without this, `setWaiters` gets only the calls that the limiters before it would start now. */
  readonly leasesAhead?: true;
  /** Tells a limiter that leases its capacity what is waiting for it, first in line first. */
  setWaiters?(waiters: readonly Waiter[]): void;
}

export type Admission = { finish(outcome?: CallOutcome): void } | { delayMs: number };

/** How many more of a worker's activity slots waiting calls may hold. */
export interface WaitingSlots {
  freeCount: number;
}

const compareCalls = (a: QueuedCall, b: QueuedCall): number =>
  PRIORITIES.indexOf(a.priority) - PRIORITIES.indexOf(b.priority) || a.queuedAt - b.queuedAt;

export class Gate {
  private readonly limiters: Limiter[];
  private readonly waiters: (Waiter & { resolve(admission: Admission): void })[] = [];
  private readonly deferred = new Map<string, QueuedCall & { returnsAt: number }>();
  private timer?: NodeJS.Timeout;

  /** A limiter calls `onChange` when it has gained capacity. */
  constructor(
    private readonly waitingSlots: WaitingSlots,
    createLimiters: (onChange: () => void) => Limiter[],
  ) {
    this.limiters = createLimiters(() => this.advance());
  }

  /** If `signal` aborts first, the call is deferred. */
  async admit(call: QueuedCall, signal: AbortSignal): Promise<Admission> {
    const { promise, resolve } = Promise.withResolvers<Admission>();
    const waiter = { ...call, deadline: performance.now() + call.maxWaitMs, resolve };
    this.deferred.delete(call.id);
    this.waiters.splice(this.waiters.findLastIndex((other) => compareCalls(other, call) <= 0) + 1, 0, waiter);
    this.waitingSlots.freeCount--;
    this.advance(waiter);
    if (!this.waiters.includes(waiter)) return promise;
    using _listener = addAbortListener(signal, () => {
      this.settle(waiter, { delayMs: DEFERRAL_MS.min });
      this.advance();
    });
    return await promise;
  }

  /** Starts or defers each waiter that it can, in order. */
  private advance(newcomer?: Waiter): void {
    clearTimeout(this.timer);
    const now = performance.now();
    let wakeAt = Infinity;
    for (const waiter of [...this.waiters]) {
      const startTimes = this.limiters.map((limiter) => limiter.getStartTime(waiter));
      const [startTime, isKnown] = [
        Math.max(now, ...startTimes.map((time) => time ?? now)),
        !startTimes.includes(undefined),
      ];
      const isFarBack =
        waiter === newcomer && waiter !== this.waiters[0] && this.estimateQueueTime(waiter) > waiter.maxWaitMs;
      if (isKnown && startTime <= now) this.start(waiter);
      else if (startTime >= waiter.deadline || isFarBack) this.defer(waiter, startTime);
      else wakeAt = Math.min(wakeAt, startTime > now ? startTime : waiter.deadline);
    }
    // The first waiter stays, or no capacity would be leased.
    for (const waiter of this.waiters.slice(1).reverse()) if (this.waitingSlots.freeCount < 0) this.defer(waiter, now);
    let ready = this.waiters;
    for (const limiter of this.limiters) {
      limiter.setWaiters?.(limiter.leasesAhead ? this.waiters : ready);
      ready = ready.filter((waiter) => (limiter.getStartTime(waiter) ?? Infinity) <= performance.now());
    }
    if (this.waiters.length > 0) this.timer = setTimeout(() => this.advance(), Math.ceil(wakeAt - now));
  }

  private start(waiter: Gate["waiters"][number]): void {
    const finishers = this.limiters.map((limiter) => limiter.start(waiter));
    this.settle(waiter, {
      finish: (outcome = {}) => {
        for (const finish of finishers) finish(outcome);
        this.advance();
      },
    });
  }

  private defer(waiter: Gate["waiters"][number], startTime: number): void {
    const now = performance.now();
    const blockedMs = Math.max(0, startTime - now - waiter.maxWaitMs / 2);
    // Some call must be here when the limiters reopen, even if it is not that call's turn.
    const isNeeded =
      blockedMs > 0 && !this.deferred.values().some(({ returnsAt }) => now < returnsAt && returnsAt <= startTime);
    const expectedMs = blockedMs + (isNeeded ? 0 : this.estimateQueueTime(waiter) * QUEUE_TIME_FRACTION);
    const backoffMs =
      blockedMs === 0 && waiter.deadline <= now ? (Date.now() - waiter.queuedAt) * WAITED_TIME_FRACTION : 0;
    const delayMs = Math.ceil(Math.min(Math.max(expectedMs, backoffMs, DEFERRAL_MS.min), DEFERRAL_MS.max));
    this.deferred.set(waiter.id, { ...waiter, returnsAt: now + delayMs });
    this.settle(waiter, { delayMs });
  }

  private settle(waiter: Gate["waiters"][number], admission: Admission): void {
    const index = this.waiters.indexOf(waiter);
    if (index < 0) return;
    this.waiters.splice(index, 1);
    this.waitingSlots.freeCount++;
    waiter.resolve(admission);
  }

  /** The time that the calls ahead of `call` will take, including those that are deferred. */
  private estimateQueueTime(call: QueuedCall): number {
    const now = performance.now();
    // One that has not returned has gone to another worker, or was cancelled.
    for (const [id, { returnsAt }] of this.deferred) if (returnsAt + RETURN_GRACE_MS < now) this.deferred.delete(id);
    const ahead = [...this.waiters, ...this.deferred.values()].filter(
      (other) => other !== call && compareCalls(other, call) <= 0,
    );
    const sumIntervals = (limiter: Limiter): number =>
      ahead.reduce((sum, other) => sum + limiter.estimateInterval(other), 0);
    return Math.max(...this.limiters.map(sumIntervals));
  }
}
