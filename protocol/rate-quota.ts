// A per-minute quota as a timeline. A call costs the time that it takes the quota to refill what it uses, and a worker
// reserves a slice of the timeline for the calls that it is about to start.
import { isObject } from "./content.js";
import type { KeyedKind, TimestampedRequest } from "./keyed.js";

/** The cost of a whole minute's quota. */
export const MINUTE_MS = 60_000;
/** Allows for a request that reaches the provider later than the one a minute after it. */
const WINDOW_MS = MINUTE_MS + 250;
/** Costs are fractions whose sum must compare as equal to a minute. */
export const COST_TOLERANCE_MS = 1e-6;

export interface SliceRequest extends TimestampedRequest {
  costMs: number;
  /** How long after its start the slice may be used. */
  validMs: number;
  /** A slice that would start later than this is refused, because its calls will have left the worker. */
  maxLeadMs: number;
  /** How much longer it may wait for earlier slices to leave the window. Otherwise small slices would starve a large one. */
  graceMs: number;
}

/** Times are the server's, in epoch milliseconds. */
export interface Slice {
  id: string;
  costMs: number;
  startsAt: number;
  expiresAt: number;
}

/** The slices that still count against the quota, oldest first. */
export type RateState = Slice[];

/** The first time after the previous slice at which no sliding minute can hold more than the quota. */
function getSliceStart(slices: RateState, costMs: number, now: number): number {
  const last = slices.at(-1);
  let startsAt = Math.max(now, last ? last.startsAt + last.costMs : now);
  let totalMs = costMs;
  for (const slice of slices.toReversed()) {
    totalMs += slice.costMs;
    if (totalMs > MINUTE_MS + COST_TOLERANCE_MS) startsAt = Math.max(startsAt, slice.expiresAt + WINDOW_MS);
  }
  return startsAt;
}

/** A request is granted if this is within its `maxLeadMs`. */
export const getEarliestGrant = (
  slices: RateState,
  { costMs, graceMs }: Pick<SliceRequest, "costMs" | "graceMs">,
  now: number,
): number => Math.max(getSliceStart(slices, 0, now), getSliceStart(slices, costMs, now) - graceMs);

const isSliceRequest = (request: unknown): request is SliceRequest =>
  isObject(request) && [request.costMs, request.validMs, request.maxLeadMs, request.graceMs].every(Number.isFinite);

export const rateKind: KeyedKind<RateState, SliceRequest> = {
  name: "rate",
  initialState: [],
  reduce(state, request, now) {
    if (!isSliceRequest(request) || state.some(({ id }) => id === request.requestId)) return state;
    const { requestId: id, costMs, validMs, maxLeadMs, graceMs, storedAt = now } = request;
    const slices = state.filter(({ expiresAt }) => expiresAt + WINDOW_MS > storedAt);
    if (getEarliestGrant(slices, { costMs, graceMs }, storedAt) > storedAt + maxLeadMs) return state;
    const startsAt = getSliceStart(slices, costMs, storedAt);
    return [...slices, { id, costMs, startsAt, expiresAt: startsAt + validMs }];
  },
  getEffects: () => ({}),
  getTtl: () => 2 * MINUTE_MS,
};
