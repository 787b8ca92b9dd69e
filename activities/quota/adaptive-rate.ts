import type { CallOutcome, Limiter, QueuedCall } from "./gate.js";

/** The ratio of these two percentages is the number of refusals for each request served, whatever the quota is. */
const SPEEDUP_PER_START = 1.004;
const SLOWDOWN_PER_REFUSAL = 1.05;
/** After a stray refusal, or none for this long, the rate may be far below the quota, so it grows faster. */
const FAST_SPEEDUP = { afterMs: 10_000, factor: 1.025 };
/** A refusal lowers the rate to at most this multiple of the recent accepted rate. */
const MAX_RATE_FACTOR = 1.15;
/** Only refusals for this long mean that a window's quota is spent. A shorter `Retry-After` is often rounded up. */
const EXHAUSTED_MS = 1200;
/** After this long, a request finds out whether the pause is still needed. */
const MAX_PAUSE_MS = { requested: 60_000, guessed: 5000 };
/** A single refusal of light traffic must not slow it for long. */
const MAX_INITIAL_INTERVAL_MS = 1000;
const MAX_INTERVAL_MS = 60_000;
/** Pacing ends after this long without a refusal. */
const RECOVERY_MS = 5 * 60_000;
const HISTORY_MS = 65_000;

/** Learns a model's undeclared quota from its 429 responses. It does nothing until the first. */
export class AdaptiveRate implements Limiter {
  /** Models with one name may use different accounts, so a `Retry-After` pauses only the one that got it. */
  private readonly requestedPauses = new WeakMap<object, number>();
  private guessedPauseEnd = 0;
  private resumedAt = -Infinity;
  private refusalCount = 0;
  private intervalMs = 0;
  private nextStartAt = 0;
  private refusedAt = -Infinity;
  /** The first of the refusals since the last accepted request. */
  private refusingSince = 0;
  /** The start of the last request that has left `accepted` for its age. */
  private forgottenAt = 0;
  /** The recent requests that have not been refused, oldest first. */
  private readonly accepted: { startedAt: number }[] = [];

  /** For how long the provider has refused every request. */
  get refusingMs(): number {
    return this.isRefusing ? this.refusedAt - this.refusingSince : 0;
  }

  private get isRefusing(): boolean {
    return this.refusedAt > (this.accepted.at(-1)?.startedAt ?? this.forgottenAt);
  }

  getPauseEnd(model: object = this): number {
    return this.requestedPauses.get(model) ?? 0;
  }

  getStartTime({ model }: QueuedCall): number {
    return Math.max(this.nextStartAt, this.guessedPauseEnd, this.getPauseEnd(model));
  }

  start({ model = this }: QueuedCall): (outcome: CallOutcome) => void {
    const now = performance.now();
    const quietMs = now - this.resumedAt;
    if (quietMs > RECOVERY_MS) [this.intervalMs, this.refusalCount] = [0, 0];
    const isFarBelow = this.refusalCount === 1 || quietMs > FAST_SPEEDUP.afterMs;
    const isPaced = now - this.nextStartAt < this.intervalMs;
    if (isPaced) this.intervalMs /= isFarBelow ? FAST_SPEEDUP.factor : SPEEDUP_PER_START;
    // A timer that fires late must not lower the rate.
    this.nextStartAt = (isPaced ? Math.max(this.nextStartAt, now - this.intervalMs / 2) : now) + this.intervalMs;
    const request = { startedAt: now, model };
    this.accepted.push(request);
    while (Number(this.accepted[0]?.startedAt) < now - HISTORY_MS)
      this.forgottenAt = Number(this.accepted.shift()?.startedAt);
    return ({ throttle }) => throttle && this.handleRefusal(request, throttle.retryAfterMs);
  }

  /** The rate may have doubled by the time a deferred call returns. */
  estimateInterval(): number {
    return this.intervalMs / 2;
  }

  private handleRefusal(request: { startedAt: number; model: object }, retryAfterMs = 0): void {
    const { accepted } = this;
    const now = performance.now();
    const index = accepted.lastIndexOf(request);
    if (index >= 0) accepted.splice(index, 1);
    if (!this.isRefusing) this.refusingSince = now;
    this.refusedAt = now;
    const { refusingMs } = this;
    const isExhausted = refusingMs > EXHAUSTED_MS;
    this.refusalCount++;
    if (retryAfterMs > EXHAUSTED_MS)
      this.requestedPauses.set(request.model, now + Math.min(retryAfterMs, MAX_PAUSE_MS.requested));
    else if (isExhausted) this.guessedPauseEnd = now + Math.min(refusingMs / 4, MAX_PAUSE_MS.guessed);
    this.resumedAt = Math.max(now, this.getPauseEnd(request.model));
    // Slowing down would waste the next window.
    if (isExhausted) return;
    const acceptedIntervalMs = (now - (accepted[0]?.startedAt ?? now)) / Math.max(1, accepted.length);
    const minIntervalMs = Math.min(Math.max(1, acceptedIntervalMs / MAX_RATE_FACTOR), MAX_INITIAL_INTERVAL_MS);
    this.intervalMs = Math.min(Math.max(this.intervalMs * SLOWDOWN_PER_REFUSAL, minIntervalMs), MAX_INTERVAL_MS);
  }
}
