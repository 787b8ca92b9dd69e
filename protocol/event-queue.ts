// The queue of one event key: a keyed workflow that offers each event to one wait at a time, until a wait consumes it.
// It also decides timeouts, because only it knows whether the server stored an event before a deadline.
import type { Json } from "./content.js";
import { getJsonByteLength } from "./json.js";
import type { ClockRequest, KeyedKind, TimestampedRequest } from "./keyed.js";
import { limits } from "./limits.js";
import { signals } from "./stored-names.js";
import { getBackoffDelay } from "./time.js";

/** Times are in epoch milliseconds. */
export interface StoredQueuedEvent {
  /** A hash of the sender's id. */
  id: string;
  data: Json;
  /** What it adds to the queue's size. */
  bytes: number;
  sentAt: number;
  expiresAt: number;
}

interface Waiter {
  subscriptionId: string;
  runId: string;
  deadline: number;
  /** An unanswered offer is repeated, which is how the queue finds out that its run was terminated. */
  offer?: { eventId: string; count: number; repeatAt: number };
}

/** Without `consumedId`, any event that was offered to the wait is queued again. */
export interface UnsubscribeRequest {
  type: "unsubscribe";
  subscriptionId: string;
  consumedId?: string;
}

export type EventQueueRequest =
  | ({ type: "send"; id: string; data: Json; ttl: number } & TimestampedRequest)
  | ({ type: "subscribe"; queueId: string; expectsReply?: boolean } & Omit<Waiter, "offer">)
  | UnsubscribeRequest;

/** The signal from a queue to a run: an offer, a timeout, or neither if the queue has nothing for the wait yet. */
export interface QueueReply {
  subscriptionId: string;
  queueId: string;
  event?: StoredQueuedEvent;
  isTimedOut?: true;
}

export interface EventQueueState {
  /** Oldest first, as are `waiters` and `seenIds`. */
  events: StoredQueuedEvent[];
  waiters: Waiter[];
  seenIds: string[];
  queueId?: string;
  /** The waiters to signal because of the latest request. */
  replies?: (Waiter & { isTimedOut?: true })[];
}

export const DEFAULT_EVENT_TTL_MS = 30 * 86_400_000;

/** With `storage`, the size of a queue's history says little about that of its events. */
export const QUEUE_FULL_STATUS = "full";

/** Bounds the signals of one step, so that the workflow can continue as new between steps. */
const MAX_TIMEOUTS_PER_TICK = 500;

/** An offer that was sent this many times may stay unanswered for long, so it delays no other wait's timeout. */
const STALLED_OFFER_COUNT = 3;

export const eventQueueKind: KeyedKind<EventQueueState, EventQueueRequest> = {
  name: "events",
  initialState: { events: [], waiters: [], seenIds: [] },
  reduce(state, request, now) {
    const next = applyRequest({ ...state, replies: [] }, request, now);
    return next ? offerEvents(next, now) : state;
  },
  getEffects(before, after) {
    const { replies = [], events, queueId = "" } = after;
    if (after === before) return {};
    return {
      signals: replies.map(({ subscriptionId, runId, offer, isTimedOut }) => ({
        workflowId: runId,
        name: signals.queueReply,
        payload: { subscriptionId, queueId, isTimedOut, event: offer && events.find(({ id }) => id === offer.eventId) },
        onUndeliverable: { type: "unsubscribe", subscriptionId },
      })),
    };
  },
  getStatus: ({ events }) =>
    events.reduce((sum, { bytes }) => sum + bytes, 0) < limits.eventQueue ? undefined : QUEUE_FULL_STATUS,
  getNextTick(state) {
    const [offeredIds, mayTimeOut] = [getOfferedIds(state), createTimeoutFilter(state)];
    return [
      ...state.waiters.map((waiter) => waiter.offer?.repeatAt ?? (mayTimeOut(waiter) ? waiter.deadline : Infinity)),
      ...state.events.map(({ id, expiresAt }) => (offeredIds.has(id) ? Infinity : expiresAt)),
    ].reduce((earliest, time) => Math.min(earliest, time), Infinity);
  },
  getTtl({ events, waiters, seenIds }) {
    if (events.length + waiters.length > 0) return Infinity;
    return seenIds.length > 0 ? DEFAULT_EVENT_TTL_MS : 0;
  },
};

/** Returns `undefined` if the request changes nothing. */
function applyRequest(
  state: EventQueueState,
  request: EventQueueRequest | ClockRequest,
  now: number,
): EventQueueState | undefined {
  const { events, waiters, seenIds } = state;
  switch (request?.type) {
    case "send": {
      const { id, data, ttl, storedAt: sentAt = now } = request;
      if (typeof id !== "string" || !(ttl > 0) || seenIds.includes(id)) return undefined;
      return {
        ...state,
        events: [...events, { id, data, bytes: getJsonByteLength(request), sentAt, expiresAt: sentAt + ttl }],
        seenIds: [...seenIds.slice(1 - limits.rememberedEvents), id],
      };
    }
    case "subscribe": {
      const { subscriptionId, runId, deadline, queueId, expectsReply } = request;
      if (typeof runId !== "string" || typeof deadline !== "number") return undefined;
      const existing = waiters.find((waiter) => waiter.subscriptionId === subscriptionId);
      const waiter: Waiter = existing ?? { subscriptionId, runId, deadline };
      const replies = expectsReply || waiter.offer ? [waiter] : [];
      return { ...dropExpiredEvents(state, now), queueId, waiters: existing ? waiters : [...waiters, waiter], replies };
    }
    case "unsubscribe":
      return {
        ...state,
        events: events.filter(({ id }) => id !== request.consumedId),
        waiters: waiters.filter(({ subscriptionId }) => subscriptionId !== request.subscriptionId),
      };
    case "tick":
      return repeatOffers(timeOutWaiters(dropExpiredEvents(state, now), now), now);
    case "advanceTime":
      return {
        ...state,
        events: events.map((event) => ({ ...event, expiresAt: event.expiresAt - request.millis })),
        waiters: waiters.map((waiter) => ({ ...waiter, deadline: waiter.deadline - request.millis })),
      };
    default:
      return undefined;
  }
}

const getOfferedIds = ({ waiters }: EventQueueState): Set<string> =>
  new Set(waiters.flatMap(({ offer }) => offer?.eventId ?? []));

function dropExpiredEvents(state: EventQueueState, now: number): EventQueueState {
  const offeredIds = getOfferedIds(state);
  return { ...state, events: state.events.filter(({ id, expiresAt }) => expiresAt > now || offeredIds.has(id)) };
}

const withOffer = (waiter: Waiter, eventId: string, now: number): Waiter => {
  const count = (waiter.offer?.count ?? 0) + 1;
  return { ...waiter, offer: { eventId, count, repeatAt: now + getBackoffDelay(count, 5000, 6 * 3_600_000) } };
};

/** Offers the oldest event to the oldest wait whose deadline it precedes, and so on. */
function offerEvents(state: EventQueueState, now: number): EventQueueState {
  if (state.events.length === 0) return state;
  const offeredIds = getOfferedIds(state);
  const available = state.events.filter(({ id }) => !offeredIds.has(id));
  return updateWaiters(state, (waiter) => {
    const event = !waiter.offer && available[0] && available[0].sentAt < waiter.deadline && available.shift();
    return event ? withOffer(waiter, event.id, now) : waiter;
  });
}

const repeatOffers = (state: EventQueueState, now: number): EventQueueState =>
  updateWaiters(state, (waiter) =>
    waiter.offer && waiter.offer.repeatAt <= now ? withOffer(waiter, waiter.offer.eventId, now) : waiter,
  );

/** Each waiter that `update` changes is signalled. */
function updateWaiters(state: EventQueueState, update: (waiter: Waiter) => Waiter): EventQueueState {
  const waiters = state.waiters.map(update);
  const changed = waiters.filter((waiter, index) => waiter !== state.waiters[index]);
  const changedIds = new Set(changed.map(({ subscriptionId }) => subscriptionId));
  const otherReplies = state.replies?.filter(({ subscriptionId }) => !changedIds.has(subscriptionId)) ?? [];
  return { ...state, waiters, replies: [...otherReplies, ...changed] };
}

/** A wait does not time out while an event that precedes its deadline may yet be declined by another wait. */
function createTimeoutFilter({ waiters, events }: EventQueueState): (waiter: Waiter) => boolean {
  const activeIds = new Set(
    waiters.flatMap(({ offer }) => (offer && offer.count < STALLED_OFFER_COUNT ? offer.eventId : [])),
  );
  const oldestSentAt = events.find(({ id }) => activeIds.has(id))?.sentAt ?? Infinity;
  return ({ offer, deadline }) => !offer && deadline <= oldestSentAt;
}

function timeOutWaiters(state: EventQueueState, now: number): EventQueueState {
  const mayTimeOut = createTimeoutFilter(state);
  const due = new Set(
    state.waiters.filter((waiter) => waiter.deadline <= now && mayTimeOut(waiter)).slice(0, MAX_TIMEOUTS_PER_TICK),
  );
  return {
    ...state,
    waiters: state.waiters.filter((waiter) => !due.has(waiter)),
    replies: [...due].map((waiter) => ({ ...waiter, isTimedOut: true })),
  };
}
