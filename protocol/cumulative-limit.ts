// The state of one limit for one key: a keyed workflow that grants amounts until their sum over a period reaches `max`.
import {
  type ClaimOutbox,
  type ClaimRequest,
  createReply,
  getClaimEffects,
  type Inspection,
  isClaim,
  type LimitClaim,
  type SettleRequest,
  scheduleInspection,
} from "./claim.js";
import type { ClockRequest, KeyedKind } from "./keyed.js";
import { formatDuration } from "./time.js";

/** How much of a limit is used. `period` is in milliseconds. */
export interface LimitUsage {
  name: string;
  key?: string;
  max: number;
  period: number;
  /** By calls that ran within the period, and by those that are about to run or are running. */
  used: number;
}

/** What one call asks of a limit. `used` excludes its `amount`. */
export interface LimitCharge extends LimitUsage {
  amount: number;
}

/** The amount of a call that has run, with the time in epoch milliseconds. One without `id` is the sum of several. */
interface Spending {
  id?: string;
  amount: number;
  at: number;
  /** It does not count. A late result can still overturn "not_applied". */
  refund?: "not_applied" | "compensated";
  /** Set once the call is known to be applied: the in-doubt record that said so, which alone can overturn it, or "". */
  appliedBy?: string;
}

export interface LimitState extends ClaimOutbox {
  /** As the latest claim declared it. */
  limit?: Omit<LimitUsage, "used">;
  /** These never expire, because their calls may yet run at any time. */
  reservations: { claim: LimitClaim; inspection: Inspection }[];
  /** Oldest first. */
  spendings: Spending[];
}

/** Older spendings are merged, which bounds the state. They can then no longer be refunded. */
const REFUNDABLE_SPENDINGS = 2000;
const MERGED_SPENDINGS_PER_PERIOD = 1000;

export const limitKind: KeyedKind<LimitState, ClaimRequest> = {
  name: "limit",
  initialState: { reservations: [], spendings: [] },
  reduce(state, request, now) {
    const spendings = state.spendings.filter(({ at }) => at + (state.limit?.period ?? 0) > now);
    return applyRequest({ ...state, spendings, replies: [], inspections: [] }, request, now) ?? state;
  },
  getEffects: getClaimEffects,
  getNextTick: ({ reservations }) => Math.min(...reservations.map(({ inspection }) => inspection.at)),
  getTtl: ({ reservations, spendings, limit }) =>
    reservations.length > 0 ? Infinity : spendings.length > 0 ? (limit?.period ?? 0) : 0,
};

/** Returns `undefined` if the request is malformed or obsolete. */
function applyRequest(state: LimitState, request: ClaimRequest | ClockRequest, now: number): LimitState | undefined {
  const { reservations, spendings } = state;
  switch (request?.type) {
    case "claim":
      return isClaim(request.claim) && request.claim.kind === "limit" ? addClaim(state, request.claim, now) : undefined;
    case "release":
      return { ...state, reservations: reservations.filter(({ claim }) => claim.id !== request.claimId) };
    case "settle":
      return isClaim(request.claim) ? settleClaim(state, request, now) : undefined;
    case "inspect":
      return {
        ...state,
        inspections: reservations.flatMap(({ claim }) => (claim.id === request.claimId ? claim : [])),
      };
    case "tick":
      return {
        ...state,
        reservations: reservations.map(({ claim, inspection }) => ({
          claim,
          inspection: inspection.at > now ? inspection : scheduleInspection(inspection.count + 1, now),
        })),
        inspections: reservations.flatMap(({ claim, inspection }) => (inspection.at > now ? [] : claim)),
      };
    case "advanceTime":
      return {
        ...state,
        reservations: reservations.map(({ claim, inspection }) => ({
          claim,
          inspection: { ...inspection, at: inspection.at - request.millis },
        })),
        spendings: spendings.map((spending) => ({ ...spending, at: spending.at - request.millis })),
      };
    default:
      return undefined;
  }
}

function addClaim(state: LimitState, claim: LimitClaim, now: number): LimitState {
  const { id, name, key, amount, max, period, isApproved } = claim;
  const next = { ...state, limit: { name, key, max, period } };
  // A lost workflow task can leave a reservation for the same call, which its run is about to release.
  const others = state.reservations.filter(
    ({ claim: { runId, callId } }) => runId !== claim.runId || callId !== claim.callId,
  );
  // `run.retry()` repeats the claim of an in-doubt call, whose amount may have been refunded since.
  const spendings = state.spendings.filter((spending) => spending.id !== id);
  const used = getUsedAmount({ reservations: others, spendings });
  const isCounted = state.spendings.some((spending) => spending.id === id && !spending.refund);
  if (isCounted || state.reservations.some((reservation) => reservation.claim.id === id))
    return { ...next, replies: [createReply(claim, { status: "granted", used })] };
  if (!(isApproved || amount === 0 || addAmounts([used, amount]) <= max))
    return { ...next, replies: [createReply(claim, { status: "exceeded", used })] };
  return {
    ...next,
    spendings,
    reservations: [...state.reservations, { claim, inspection: scheduleInspection(1, now) }],
    replies: [createReply(claim, { status: "granted", used })],
  };
}

function settleClaim(state: LimitState, { claim: { id }, outcome, recordId }: SettleRequest, now: number): LimitState {
  const refund = outcome === "not_applied" || outcome === "compensated" ? outcome : undefined;
  const appliedBy = outcome === "applied" ? (recordId ?? "") : undefined;
  const reservation = state.reservations.find(({ claim }) => claim.id === id);
  if (reservation) {
    const { amount, period } = reservation.claim;
    const spendings = mergeOldSpendings([...state.spendings, { id, amount, at: now, refund, appliedBy }], period);
    return { ...state, reservations: state.reservations.filter((other) => other !== reservation), spendings };
  }
  const isChanged = (spending: Spending): boolean =>
    spending.id === id &&
    spending.refund !== "compensated" &&
    outcome !== "in_doubt" &&
    (outcome !== "not_applied" || spending.appliedBy === undefined || spending.appliedBy === recordId);
  return {
    ...state,
    spendings: state.spendings.map((spending) => (isChanged(spending) ? { ...spending, refund, appliedBy } : spending)),
  };
}

/** A merged amount expires with its newest part, so the limit errs on the strict side, by a thousandth of its period. */
function mergeOldSpendings(spendings: Spending[], period: number): Spending[] {
  const index = spendings.length - REFUNDABLE_SPENDINGS - 1;
  const [previous, spending] = [spendings[index - 1], spendings[index]];
  if (!spending?.id) return spendings;
  if (spending.refund === "compensated") return spendings.toSpliced(index, 1);
  const getSlot = ({ at }: Spending): number => Math.floor((at * MERGED_SPENDINGS_PER_PERIOD) / period);
  const amount = spending.refund ? 0 : spending.amount;
  return previous && !previous.id && getSlot(previous) === getSlot(spending)
    ? spendings.toSpliced(index - 1, 2, { amount: addAmounts([previous.amount, amount]), at: spending.at })
    : spendings.with(index, { amount, at: spending.at });
}

/** Rounded to the digits that a double holds, so that 0.1 and 0.2 fit a `max` of 0.3. */
const addAmounts = (amounts: number[]): number =>
  amounts.reduce(
    (sum, amount) => (Number.isInteger(sum + amount) ? sum + amount : Number((sum + amount).toPrecision(15))),
    0,
  );

export const getUsedAmount = ({ reservations, spendings }: LimitState): number =>
  addAmounts([
    ...reservations.map(({ claim }) => claim.amount),
    ...spendings.map(({ amount, refund }) => (refund ? 0 : amount)),
  ]);

export const formatLimitName = ({ name, key }: Pick<LimitUsage, "name" | "key">): string =>
  key === undefined ? `"${name}"` : `"${name}" for ${JSON.stringify(key)}`;

export const formatExcess = (charge: LimitCharge): string =>
  `It would exceed the limit ${formatLimitName(charge)}: ${charge.used} of ${charge.max} per ${formatDuration(charge.period)} is used, and it needs ${charge.amount}.`;
