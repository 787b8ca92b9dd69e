import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import {
  countFreeSlots,
  getFairShare,
  getOtherLeases,
  SLOT_LEASE_MS,
  type SlotRequest,
  type SlotState,
} from "../../protocol/concurrency-quota.js";
import type { KeyedChannel } from "../../store/keyed-channel.js";
import type { Limiter, Waiter } from "./gate.js";
import { HoldTime } from "./hold-time.js";

const RENEWAL_INTERVAL_MS = SLOT_LEASE_MS / 3;
/** Calls start only in this part of a lease. */
const USABLE_LEASE_MS = (SLOT_LEASE_MS * 2) / 3;
const RETRY_DELAY_MS = 250;

/** A worker's part of a `concurrency` limit: the slots that it has leased. */
export class LeasedConcurrency implements Limiter {
  private readonly worker = randomUUID();
  private readonly holdTime = new HoldTime();
  private serial = 0;
  /** How many calls may be in flight. It is lowered before a request gives slots up. */
  private allowedCount = 0;
  /** As the server last confirmed it. */
  private lease = { count: 0, demand: 0, renewedAt: -Infinity };
  private blockedSince = Infinity;
  private isClosed = false;
  private request?: Promise<void>;
  private timer?: NodeJS.Timeout;

  constructor(
    private readonly limit: number,
    private readonly channel: KeyedChannel<SlotState, SlotRequest>,
    private readonly onChange: () => void,
  ) {}

  getStartTime(): number | undefined {
    const isLeased = performance.now() < this.lease.renewedAt + USABLE_LEASE_MS;
    return isLeased && this.holdTime.inFlightCount < this.allowedCount ? 0 : undefined;
  }

  start(): () => void {
    this.blockedSince = Infinity;
    return this.holdTime.start();
  }

  /** A worker that has had no slot knows only how long it has been blocked. */
  estimateInterval(): number {
    return (this.holdTime.estimateMs || Math.max(0, performance.now() - this.blockedSince)) / this.limit;
  }

  /** Sends a request only if it changes something, or the lease is due for renewal. */
  setWaiters(waiters: readonly Waiter[]): void {
    const { worker, limit, lease, channel } = this;
    const now = performance.now();
    clearTimeout(this.timer);
    if (waiters.length > 0) this.blockedSince = Math.min(this.blockedSince, now);
    const demand = this.holdTime.inFlightCount + waiters.length;
    if (this.isClosed || this.request || demand + lease.count + lease.demand === 0) return;
    const renewAt = lease.renewedAt + RENEWAL_INTERVAL_MS;
    const isContended = getOtherLeases(channel.state, worker).some((other) => other.demand > other.count);
    // Spare slots are kept until the next renewal, so that calls in sequence do not each need a request.
    const expectedCount = isContended || now >= renewAt ? demand : Math.max(demand, lease.count);
    const targetCount = Math.min(expectedCount, getFairShare(channel.state, worker, limit));
    this.allowedCount = Math.min(lease.count, targetCount);
    const usedCount = Math.max(this.holdTime.inFlightCount, this.allowedCount);
    const canGain = Math.min(targetCount, countFreeSlots(channel.state, worker, limit)) > lease.count;
    const hasWaitingChanged = demand > lease.count !== lease.demand > lease.count && lease.count < limit;
    if (now >= renewAt || canGain || usedCount < lease.count || hasWaitingChanged)
      this.request = this.sendRequest({ usedCount, targetCount, demand });
    else this.timer = setTimeout(this.onChange, Math.ceil(renewAt - now)).unref();
  }

  /** Gives the slots up, so that other workers need not wait for the lease to expire. */
  async close(): Promise<void> {
    this.isClosed = true;
    clearTimeout(this.timer);
    await this.request;
    if (this.lease.count + this.lease.demand > 0) await this.sendRequest({ usedCount: 0, targetCount: 0, demand: 0 });
  }

  private async sendRequest(counts: Pick<SlotRequest, "usedCount" | "targetCount" | "demand">): Promise<void> {
    const { worker, limit } = this;
    try {
      const { state, sentAt } = await this.channel.send({ worker, serial: ++this.serial, limit, ...counts });
      const count = state.find((lease) => lease.worker === worker)?.count ?? 0;
      this.lease = { count, demand: counts.demand, renewedAt: sentAt };
      this.allowedCount = Math.min(count, counts.targetCount);
    } catch {
      // The request may have been stored, so only what it kept is certain.
      this.lease.count = Math.min(this.lease.count, counts.usedCount);
      await sleep(RETRY_DELAY_MS);
    }
    this.request = undefined;
    this.onChange();
  }
}
