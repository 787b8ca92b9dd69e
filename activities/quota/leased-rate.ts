import { setTimeout as sleep } from "node:timers/promises";
import type { RateLimit } from "../../agent/rate-limit.js";
import {
  COST_TOLERANCE_MS,
  getEarliestGrant,
  MINUTE_MS,
  type RateState,
  type SliceRequest,
} from "../../protocol/rate-quota.js";
import type { KeyedChannel } from "../../store/keyed-channel.js";
import type { CallOutcome, Limiter, QueuedCall, Waiter } from "./gate.js";

/** What one request reserves, unless one call costs more or replies are slow. Shorter slices mean more server writes. */
const SLICE_MS = 1000;
/** How much longer than its cost a slice is valid. This counts against the quota, so it grows only with the round trip. */
const SLACK_MS = { min: 250, max: 8000 };
/** Calls are spaced by this fraction of their cost, so that those which start late catch up. */
const PACING_FRACTION = 0.9;
/** Models' calls differ in cost. The largest may need every other slice to leave the window. */
const MODEL_GRACE_MS = MINUTE_MS + 2 * SLACK_MS.max;
/** A slice that starts just after its waiter has left is wasted. */
const LEAD_MARGIN_MS = 400;
const RETRY_DELAY_MS = 250;

interface HeldSlice {
  creditMs: number;
  /** A slice for one large call is not spent on a small one, because the rest of it would expire unused. */
  minCostMs: number;
  /** When its next call may start. */
  nextStartAt: number;
  startsAt: number;
  expiresAt: number;
}

const canPay = ({ creditMs, minCostMs }: HeldSlice, costMs: number): boolean =>
  minCostMs <= costMs && costMs <= creditMs + COST_TOLERANCE_MS;

const getLatestStart = (waiters: Waiter[]): number =>
  Math.max(...waiters.map(({ deadline }) => deadline)) - LEAD_MARGIN_MS;

/** A worker's part of `requestsPerMinute` and `tokensPerMinute`: the slices that it has reserved. */
export class LeasedRate implements Limiter {
  readonly leasesAhead = true;
  private slices: HeldSlice[] = [];
  private recentCalls: { startedAt: number; costMs: number }[] = [];
  /** What calls have used beyond their estimates. The next slice pays for it. */
  private debtMs = 0;
  /** After a refusal: when the quota has room. */
  private refusedUntil = 0;
  private slackMs = SLACK_MS.min;
  private isRequesting = false;
  private timer?: NodeJS.Timeout;

  constructor(
    private readonly limit: RateLimit,
    private readonly channel: KeyedChannel<RateState, SliceRequest>,
    private readonly onChange: () => void,
  ) {}

  getStartTime(call: QueuedCall): number | undefined {
    const slice = this.findSlice(call);
    if (slice) return slice.nextStartAt;
    return this.refusedUntil > performance.now() ? this.refusedUntil : undefined;
  }

  start(call: QueuedCall): (outcome: CallOutcome) => void {
    const [slice, costMs] = [this.findSlice(call), this.getCost(call.tokens)];
    if (slice) {
      slice.creditMs -= costMs;
      slice.nextStartAt += costMs * PACING_FRACTION;
    }
    this.recentCalls.push({ startedAt: performance.now(), costMs });
    return ({ tokens = call.tokens }) => {
      this.debtMs = Math.max(0, this.debtMs + this.getCost(tokens) - costMs);
    };
  }

  estimateInterval(call: QueuedCall): number {
    return this.getCost(call.tokens);
  }

  /** Requests a slice for the waiters that those held do not cover, but holds no more than one that has yet to start. */
  setWaiters(waiters: readonly Waiter[]): void {
    const now = performance.now();
    clearTimeout(this.timer);
    this.slices = this.slices.filter(({ expiresAt }) => expiresAt > now);
    this.recentCalls = this.recentCalls.filter(({ startedAt }) => startedAt > now - SLICE_MS);
    const uncovered = this.listUncovered(waiters);
    if (this.isRequesting || uncovered.length === 0) return;
    const requestAt = Math.max(
      ...this.slices.map(({ startsAt }) => startsAt),
      this.refusedUntil > getLatestStart(uncovered) ? this.refusedUntil : 0,
    );
    if (requestAt > now) this.timer = setTimeout(this.onChange, Math.ceil(requestAt - now)).unref();
    else void this.requestSlice(uncovered);
  }

  private getCost(tokens: number): number {
    const { requestsPerMinute = Infinity, tokensPerMinute = Infinity } = this.limit;
    return MINUTE_MS * Math.min(1, Math.max(1 / requestsPerMinute, tokens / tokensPerMinute));
  }

  private findSlice({ tokens }: QueuedCall): HeldSlice | undefined {
    const now = performance.now();
    return this.slices.find(
      (slice) => Math.max(now, slice.nextStartAt) < slice.expiresAt && canPay(slice, this.getCost(tokens)),
    );
  }

  private listUncovered(waiters: readonly Waiter[]): Waiter[] {
    const slices = this.slices.map((slice) => ({ ...slice }));
    return waiters.filter(({ tokens }) => {
      const slice = slices.find((candidate) => canPay(candidate, this.getCost(tokens)));
      if (slice) slice.creditMs -= this.getCost(tokens);
      return !slice;
    });
  }

  /** As many calls as in the last second are expected again, so that a light load does not need a request for each. */
  private getSliceCost(uncovered: Waiter[], sliceMs: number): number {
    const costs = [
      ...uncovered.map(({ tokens }) => this.getCost(tokens)),
      ...this.recentCalls.map(({ costMs }) => costMs),
    ];
    return costs.reduce((sum, costMs) => (sum + costMs <= sliceMs + COST_TOLERANCE_MS ? sum + costMs : sum));
  }

  private async requestSlice(waiters: Waiter[]): Promise<void> {
    this.isRequesting = true;
    const [first] = waiters;
    const sliceMs = Math.max(SLICE_MS, this.slackMs);
    const creditMs = this.getSliceCost(waiters, sliceMs);
    const costMs = Math.min(creditMs + this.debtMs, MINUTE_MS);
    const maxLeadMs = Math.max(0, getLatestStart(waiters) - performance.now());
    const request = { costMs, validMs: sliceMs + this.slackMs, maxLeadMs, graceMs: first?.model ? MODEL_GRACE_MS : 0 };
    try {
      const { requestId, state, storedAt, sentAt, acknowledgedAt } = await this.channel.send(request);
      const slackMs = Math.max(2 * (performance.now() - sentAt), 0.7 * this.slackMs, SLACK_MS.min);
      this.slackMs = Math.min(slackMs, SLACK_MS.max);
      const slice = state.find(({ id }) => id === requestId);
      // The clocks' offset is known only within the round trip, so a slice starts late and expires early.
      const startsAt = acknowledgedAt + (slice?.startsAt ?? getEarliestGrant(state, request, storedAt)) - storedAt;
      this.refusedUntil = slice ? 0 : startsAt;
      if (slice) {
        const expiresAt = sentAt + slice.expiresAt - storedAt;
        const minCostMs = creditMs > sliceMs + COST_TOLERANCE_MS ? creditMs / 2 : 0;
        this.slices.push({ creditMs, minCostMs, startsAt, nextStartAt: startsAt, expiresAt });
        this.debtMs = Math.max(0, this.debtMs - (costMs - creditMs));
        if (first?.model) first.deadline = Math.max(first.deadline, expiresAt);
      }
    } catch {
      await sleep(RETRY_DELAY_MS);
    }
    this.isRequesting = false;
    this.onChange();
  }
}
