// The pure parts of quotas, on a simulated clock.
import * as fc from "fast-check";
import { describe, expect, it, vi } from "vitest";
import { AdaptiveRate } from "../../dist/activities/quota/adaptive-rate.js";
import { LeasedConcurrency } from "../../dist/activities/quota/leased-concurrency.js";
import { concurrencyKind, getFairShare } from "../../dist/protocol/concurrency-quota.js";
import { rateKind } from "../../dist/protocol/rate-quota.js";

const parameters = { seed: 17, numRuns: 100 };

describe("slices of a per-minute quota", () => {
  const requestSlice = (state, index: number, now: number, fields: object) =>
    rateKind.reduce(
      state,
      { requestId: `r${index}`, validMs: 1250, maxLeadMs: 5000, graceMs: 0, ...fields } as any,
      now,
    );

  it("never put more than the quota in a minute, whenever each is used", () => {
    const request = fc.record({
      gapMs: fc.nat(3000),
      costMs: fc.oneof(fc.integer({ min: 1, max: 1000 }), fc.integer({ min: 1, max: 60_000 })),
      validMs: fc.integer({ min: 1250, max: 16_000 }),
      maxLeadMs: fc.nat(120_000),
      graceMs: fc.constantFrom(0, 76_000),
      usedAtFraction: fc.constantFrom(0, 0.5, 1),
    });
    const property = fc.property(fc.array(request, { minLength: 50, maxLength: 150 }), (requests) => {
      let [state, now] = [rateKind.initialState, 0];
      const uses = requests.flatMap(({ gapMs, usedAtFraction, ...fields }, index) => {
        now += gapMs;
        state = requestSlice(state, index, now, fields);
        const slice = state.find(({ id }) => id === `r${index}`);
        return slice ? { at: slice.startsAt + fields.validMs * usedAtFraction, costMs: slice.costMs } : [];
      });
      for (const first of uses) {
        const inMinute = uses.filter(({ at }) => at >= first.at && at <= first.at + 60_000);
        expect(inMinute.reduce((sum, { costMs }) => sum + costMs, 0)).toBeLessThanOrEqual(60_000);
      }
    });
    fc.assert(property, parameters);
  });

  it.each([1, 7, 60, 90, 250, 10_000])("grant over 95% of %i requests a minute", (requestsPerMinute) => {
    const callCount = Math.max(1, Math.floor(requestsPerMinute / 60));
    let [state, now, grantedCount] = [rateKind.initialState, 0, 0];
    for (let index = 0; now < 3_600_000; index++, grantedCount += callCount) {
      state = requestSlice(state, index, now, { costMs: (callCount * 60_000) / requestsPerMinute, maxLeadMs: 1e6 });
      now = state.at(-1)!.startsAt;
    }
    expect(grantedCount / 60 / requestsPerMinute).toBeGreaterThan(0.95);
  });

  it("grant a large request while small ones keep the quota full", () => {
    let [state, now] = [rateKind.initialState, 0];
    for (let index = 0; now < 120_000; index++) {
      state = requestSlice(state, index, now, { costMs: 1000 });
      now = state.at(-1)!.startsAt;
    }
    state = requestSlice(state, -1, now, { costMs: 30_000, graceMs: 76_000 });
    expect(state.at(-1)).toMatchObject({ id: "r-1", costMs: 30_000 });
  });

  it("ignore a repeated or malformed request", () => {
    const state = requestSlice([], 1, 0, { costMs: 100 });
    expect(requestSlice(state, 1, 50, { costMs: 100 })).toBe(state);
    expect(requestSlice(state, 2, 50, { costMs: "100" })).toBe(state);
  });
});

describe("leases on a concurrency limit", () => {
  let serial = 0;
  const requestSlots = (state, worker: string, now: number, fields: object) =>
    concurrencyKind.reduce(state, { worker, serial: ++serial, limit: 3, usedCount: 0, ...fields } as any, now);
  const getCounts = (state) => Object.fromEntries(state.map(({ worker, count }) => [worker, count]));

  it("grant only free slots, and those of a worker whose lease has expired", () => {
    const first = requestSlots([], "a", 0, { targetCount: 2, demand: 2 });
    const second = requestSlots(first, "b", 1000, { targetCount: 3, demand: 3 });
    expect(getCounts(second)).toEqual({ a: 2, b: 1 });
    expect(getCounts(requestSlots(second, "b", 15_000, { targetCount: 3, demand: 3 }))).toEqual({ b: 3 });
  });

  it("are not requested again after the worker has closed, even if Temporal is unreachable", async () => {
    const channel: any = { state: [], send: vi.fn().mockRejectedValue(new Error("Unavailable.")) };
    const waiters: any[] = [{}];
    const limiter = new LeasedConcurrency(1, channel, () => limiter.setWaiters(waiters));
    limiter.setWaiters(waiters);
    await limiter.close();
    expect(channel.send).toHaveBeenCalledOnce();
  });

  it("pass a single slot to each waiting worker in turn", () => {
    let state = concurrencyKind.initialState;
    const holders: string[] = [];
    for (let step = 0; step < 30; step++) {
      const worker = "abc"[step % 3]!;
      state = requestSlots(state, worker, 0, { limit: 1, targetCount: getFairShare(state, worker, 1), demand: 5 });
      const holder = state.find(({ count }) => count > 0)?.worker;
      if (holder && holder !== holders.at(-1)) holders.push(holder);
      expect(state.filter(({ count }) => count > 0).length).toBeLessThanOrEqual(1);
    }
    expect(holders.slice(0, 6).join("")).toBe("abcabc");
  });
});

describe("an undeclared quota", () => {
  /** Each returns 0 to accept a request at `now`, or else the milliseconds until it would. */
  const providers = {
    "token bucket": (perSecond: number, seconds: number) => {
      let [tokens, updatedAt] = [perSecond * seconds, 0];
      return (now: number) => {
        tokens = Math.min(perSecond * seconds, tokens + ((now - updatedAt) * perSecond) / 1000);
        updatedAt = now;
        return tokens >= 1 ? tokens-- && 0 : ((1 - tokens) * 1000) / perSecond;
      };
    },
    "fixed window": (perSecond: number, seconds: number) => {
      let [endsAt, count] = [0, 0];
      return (now: number) => {
        if (now >= endsAt) [endsAt, count] = [now - (now % (seconds * 1000)) + seconds * 1000, 0];
        return ++count <= perSecond * seconds ? 0 : endsAt - now;
      };
    },
    "sliding window": (perSecond: number, seconds: number) => {
      const expiries: number[] = [];
      return (now: number) => {
        while (expiries[0]! <= now) expiries.shift();
        return expiries.length < perSecond * seconds ? expiries.push(now + seconds * 1000) && 0 : expiries[0]! - now;
      };
    },
  };
  const cases = Object.keys(providers).flatMap((name) =>
    [5, 20].flatMap((perSecond) => [1, 60].map((seconds) => ({ name, perSecond, seconds }))),
  );

  it("is still probed every few seconds while every request is refused", () => {
    let now = 0;
    vi.stubGlobal("performance", { now: () => now });
    using _restore = { [Symbol.dispose]: () => vi.unstubAllGlobals() };
    const [limiter, call] = [new AdaptiveRate(), {} as any];
    for (; now < 3_600_000; now = Math.max(now + 100, limiter.getStartTime(call)))
      limiter.start(call)({ throttle: {} });
    expect(now).toBeLessThanOrEqual(3_605_000);
    expect(limiter.refusingMs).toBeGreaterThan(3_590_000);
  });

  it.each(cases)("is learned from a $name of $seconds s at $perSecond a second", ({ name, perSecond, seconds }) => {
    let now = 0;
    vi.stubGlobal("performance", { now: () => now });
    using _restore = { [Symbol.dispose]: () => vi.unstubAllGlobals() };
    const [provider, unpaced] = [0, 1].map(() => providers[name](perSecond, seconds));
    const [limiter, call] = [new AdaptiveRate(), {} as any];
    const counts = { served: 0, refused: 0, possible: 0, waiting: 0 };
    const timers = new Map<number, (() => unknown)[]>();
    const schedule = (delayMs: number, callback: () => unknown) => timers.getOrInsert(now + delayMs, []).push(callback);
    for (let index = 0; index < 100; index++) schedule(index * 30, () => counts.waiting++);
    for (; now < 300_000; now += 5) {
      while (unpaced(now) === 0) counts.possible++;
      for (const callback of timers.get(now) ?? []) callback();
      for (; counts.waiting > 0 && limiter.getStartTime(call) <= now; counts.waiting--) {
        const finish = limiter.start(call);
        const retryAfterMs = Math.ceil(provider(now) / 1000) * 1000;
        counts[retryAfterMs ? "refused" : "served"]++;
        if (retryAfterMs) schedule(80, () => finish({ throttle: { retryAfterMs } }));
        schedule(retryAfterMs || 1000, () => counts.waiting++);
      }
    }
    expect(counts.served / counts.possible).toBeGreaterThan(0.9);
    expect(counts.refused / counts.served).toBeLessThan(0.2);
  });
});
