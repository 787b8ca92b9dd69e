// A limit on calls in flight. Each worker leases some of its slots, and renews the lease while it has calls.
import { isObject } from "./content.js";
import type { KeyedKind, TimestampedRequest } from "./keyed.js";

/** After this long without a renewal, a worker's slots go to the others. */
export const SLOT_LEASE_MS = 15_000;

export interface SlotRequest extends TimestampedRequest {
  worker: string;
  /** Increases with each request of the worker. */
  serial: number;
  limit: number;
  /** The slots that the worker is using or may use before it reads the reply. It keeps these in any case. */
  usedCount: number;
  /** The slots that it asks for. */
  targetCount: number;
  /** Its calls in flight and waiting. */
  demand: number;
}

export interface SlotLease extends Pick<SlotRequest, "worker" | "serial" | "demand"> {
  count: number;
  expiresAt: number;
}

/** In order of each worker's first request since it last had a slot. */
export type SlotState = SlotLease[];

export const getOtherLeases = (state: SlotState, worker: string): SlotLease[] =>
  state.filter((lease) => lease.worker !== worker);

export const countFreeSlots = (state: SlotState, worker: string, limit: number): number =>
  getOtherLeases(state, worker).reduce((free, { count }) => free - count, limit);

/** What is left for `worker` once every other has its equal share. Workers with no slot get the remainder first. */
export function getFairShare(state: SlotState, worker: string, limit: number): number {
  const joining = state.some((lease) => lease.worker === worker) ? [] : [{ worker, count: 0, demand: 1 }];
  const contenders = [...state, ...joining]
    .filter((lease) => lease.demand > 0 || lease.worker === worker)
    .sort((a, b) => Math.sign(a.count) - Math.sign(b.count));
  return contenders.reduce((left, lease, index) => {
    const share = Math.ceil((limit - index) / contenders.length);
    return lease.worker === worker ? left : left - Math.min(lease.demand, share);
  }, limit);
}

const isSlotRequest = (request: unknown): request is SlotRequest =>
  isObject(request) &&
  [request.serial, request.limit, request.usedCount, request.targetCount, request.demand].every(Number.isFinite);

export const concurrencyKind: KeyedKind<SlotState, SlotRequest> = {
  name: "concurrency",
  initialState: [],
  reduce(state, request, now) {
    if (!isSlotRequest(request)) return state;
    const { worker, serial, limit, usedCount, targetCount, demand, storedAt = now } = request;
    const leases = state.filter(({ expiresAt }) => expiresAt > storedAt);
    const previous = leases.find((lease) => lease.worker === worker);
    if (previous && previous.serial >= serial) return state;
    const count = Math.max(usedCount, Math.min(targetCount, countFreeSlots(leases, worker, limit)));
    const lease = { worker, serial, demand, count, expiresAt: storedAt + SLOT_LEASE_MS };
    const keepsPosition = previous && (count > 0 || previous.count === 0);
    return keepsPosition ? leases.with(leases.indexOf(previous), lease) : [...getOtherLeases(leases, worker), lease];
  },
  getEffects: () => ({}),
  getTtl: () => 4 * SLOT_LEASE_MS,
};
