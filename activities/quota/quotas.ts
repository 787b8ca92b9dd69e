import type { ResolvedModel } from "../../agent/model-list.js";
import type { NamedRateLimit } from "../../agent/rate-limit.js";
import { concurrencyKind } from "../../protocol/concurrency-quota.js";
import { rateKind } from "../../protocol/rate-quota.js";
import { withTimeout } from "../../protocol/timeout.js";
import { KeyedChannel } from "../../store/keyed-channel.js";
import type { Store } from "../../store/store.js";
import { AdaptiveRate } from "./adaptive-rate.js";
import { type Admission, Gate, type Limiter, type QueuedCall, type WaitingSlots } from "./gate.js";
import { LeasedConcurrency } from "./leased-concurrency.js";
import { LeasedRate } from "./leased-rate.js";
import { ReservedSlots } from "./reserved-slots.js";

const RELEASE_TIMEOUT_MS = 1000;

/** Decides when each of a worker's model requests and tool bodies may start. */
export class Quotas implements AsyncDisposable {
  private readonly gates = new Map<string, { gate: Gate; adaptiveRate: AdaptiveRate }>();
  private readonly slotGate: Gate;
  private readonly waitingSlots: WaitingSlots;
  private readonly resources = new AsyncDisposableStack();

  constructor(
    private readonly store: Store,
    /** By name. A model that declares none is still bound by one that has its name. */
    private readonly rateLimits: ReadonlyMap<string, NamedRateLimit>,
    concurrency: number,
  ) {
    this.waitingSlots = { freeCount: Math.ceil(concurrency / 4) };
    this.slotGate = new Gate(this.waitingSlots, () => [new ReservedSlots(concurrency)]);
  }

  async admit(quotaName: string | undefined, call: QueuedCall, signal: AbortSignal): Promise<Admission> {
    // Waiting for a slot would hold a reserved one.
    const slot = await this.slotGate.admit({ ...call, maxWaitMs: 0 }, signal);
    if ("delayMs" in slot || quotaName === undefined) return slot;
    const { gate } = this.gates.getOrInsertComputed(quotaName, () => this.createGate(quotaName));
    const admission = await gate.admit(call, signal);
    if ("delayMs" in admission) {
      slot.finish();
      return admission;
    }
    return {
      finish(outcome) {
        admission.finish(outcome);
        slot.finish();
      },
    };
  }

  hasTokenLimit({ quotaName }: ResolvedModel): boolean {
    return this.rateLimits.get(quotaName)?.tokensPerMinute !== undefined;
  }

  /** How much longer the provider has asked for no requests. */
  getPauseMs({ quotaName, model }: ResolvedModel): number {
    return Math.max(0, (this.gates.get(quotaName)?.adaptiveRate.getPauseEnd(model) ?? 0) - performance.now());
  }

  /** For how long the provider has answered every request with 429. */
  getRefusingMs({ quotaName }: ResolvedModel): number {
    return this.gates.get(quotaName)?.adaptiveRate.refusingMs ?? 0;
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.resources.disposeAsync();
  }

  private createGate(name: string): { gate: Gate; adaptiveRate: AdaptiveRate } {
    const { store, resources } = this;
    const limit = this.rateLimits.get(name);
    const key = JSON.stringify([store.taskQueue, name]);
    const adaptiveRate = new AdaptiveRate();
    const gate = new Gate(this.waitingSlots, (onChange) => {
      const limiters: Limiter[] = [adaptiveRate];
      if (limit?.requestsPerMinute || limit?.tokensPerMinute)
        limiters.push(new LeasedRate(limit, resources.use(new KeyedChannel(store, rateKind, key)), onChange));
      if (limit?.concurrency) {
        const channel = resources.use(new KeyedChannel(store, concurrencyKind, key, onChange));
        const limiter = new LeasedConcurrency(limit.concurrency, channel, onChange);
        resources.defer(() => withTimeout(limiter.close(), RELEASE_TIMEOUT_MS, () => undefined));
        limiters.push(limiter);
      }
      return limiters;
    });
    return { gate, adaptiveRate };
  }
}
