// A keyed workflow holds a small state that outlives any run. Requests are signals, and a pure reducer applies them, so
// a client computes the current state from history with no worker.
import type { Notification } from "./activities.js";
import type { Claim } from "./claim.js";
import { isObject } from "./content.js";

export interface KeyedEffects<Request> {
  /** If a signal's workflow is closed, its `onUndeliverable` is applied. */
  signals?: { workflowId: string; name: string; payload: unknown; onUndeliverable?: Request }[];
  notifications?: Notification[];
  /** An activity settles each of these whose run has closed, by sending a request. */
  inspections?: Claim[];
}

/** The requests that the workflow itself makes. A tick follows every request that the server stored before it. */
export type ClockRequest = { type: "tick" } | { type: "advanceTime"; millis: number };

/** A request that reaches its reducer with the time at which the server stored it. `requestId` must be unique. */
export interface TimestampedRequest {
  requestId: string;
  storedAt?: number;
}

export const needsTimestamp = (request: unknown): request is TimestampedRequest =>
  isObject(request) && typeof request.requestId === "string";

export interface KeyedKind<State, Request> {
  /** Stored in the workflow's id and input. */
  name: string;
  initialState: State;
  /** Must ignore a repeated or malformed request, and return `state` itself if nothing changes. */
  reduce(state: State, request: Request | ClockRequest, now: number): State;
  getEffects(before: State, after: State): KeyedEffects<Request>;
  /** The `PerdureStatus` by which lists find the workflow. */
  getStatus?(state: State): string | undefined;
  /** When the reducer needs a tick, in epoch milliseconds. That tick must move it later. */
  getNextTick?(state: State): number;
  /** How long the workflow stays open after its last request, in milliseconds. May be `Infinity`. */
  getTtl(state: State): number;
}

export interface KeyedInput<State = unknown> {
  v: number;
  kind: string;
  /** Set after continue-as-new, with the requests that have not been applied to it. */
  state?: State;
  requests?: unknown[];
}
