// The state of one tool key: a keyed workflow that lets one call at a time try the write, until one succeeds.
import {
  type CallRef,
  type ClaimOutbox,
  type ClaimRequest,
  createReply,
  getClaimEffects,
  type Inspection,
  isClaim,
  type KeyClaim,
  type KeyedWrite,
  type KeyRelease,
  type SettleRequest,
  scheduleInspection,
} from "./claim.js";
import type { ClockRequest, KeyedKind } from "./keyed.js";
import { toTimestamp } from "./time.js";

export const DEFAULT_KEY_TTL_MS = 400 * 86_400_000;

const REMEMBERED_RELEASES = 100;

/** `claimId` is that of the write that the user saw, so that a repeated request cannot release a later one. */
export type ToolKeyRequest =
  ClaimRequest | ({ type: "releaseKey"; claimId: string } & Pick<KeyRelease, "user" | "note">);

export interface ToolKeyState extends ClaimOutbox {
  tool?: string;
  key?: string;
  /** The number of releases so far. It is part of the idempotency key, so that a deliberate second write gets a new one. */
  generation: number;
  /** With `recordId` the call is in doubt, and its record settles it. */
  holder?: { claim: KeyClaim; since: string; recordId?: string; inspection?: Inspection };
  /** Oldest first, as are `releases`. */
  waiters: KeyClaim[];
  /** `recordId` is set if an in-doubt record said that the write was applied. */
  used?: { claimId: string; write: KeyedWrite; expiresAt: number; recordId?: string; isCompensating?: boolean };
  releases: (KeyRelease & { claimId: string })[];
}

export const toolKeyKind: KeyedKind<ToolKeyState, ToolKeyRequest> = {
  name: "tool-key",
  initialState: { generation: 0, waiters: [], releases: [] },
  reduce(state, request, now) {
    const next = applyRequest(expireWrite({ ...state, replies: [], inspections: [] }, now), request, now);
    return next ? answerWaiters(next, now) : state;
  },
  getEffects: getClaimEffects,
  getNextTick: ({ holder, used }) => Math.min(holder?.inspection?.at ?? Infinity, getExpiry(used)),
  // A free key stays open for its generation and its releases, and for a late result.
  getTtl: ({ holder, used, key }) => (holder || used ? Infinity : key === undefined ? 0 : DEFAULT_KEY_TTL_MS),
};

/** Returns `undefined` if the request is malformed or obsolete. */
function applyRequest(
  state: ToolKeyState,
  request: ToolKeyRequest | ClockRequest,
  now: number,
): ToolKeyState | undefined {
  const { holder, used } = state;
  switch (request?.type) {
    case "claim":
      return isClaim(request.claim) && request.claim.kind === "tool-key"
        ? addClaim(state, request.claim, now)
        : undefined;
    case "release":
      return holder?.claim.id === request.claimId && holder?.recordId ? undefined : removeClaim(state, request.claimId);
    case "settle":
      return isClaim(request.claim) ? settleClaim(state, request, now) : undefined;
    case "releaseKey": {
      const { claimId, user, note } = request;
      return used && used.claimId === claimId
        ? releaseWrite(state, { reason: "released", user, note }, now)
        : undefined;
    }
    case "mark":
      return used && used.claimId === request.claim?.id
        ? { ...state, used: { ...used, isCompensating: request.isCompensating } }
        : undefined;
    case "inspect":
      if (holder?.claim.id !== request.claimId) return removeClaim(state, request.claimId);
      return holder?.inspection && { ...state, inspections: [holder.claim] };
    case "tick": {
      if (!holder?.inspection || holder.inspection.at > now) return state;
      const inspection = scheduleInspection(holder.inspection.count + 1, now, state.waiters.length > 0);
      return { ...state, holder: { ...holder, inspection }, inspections: [holder.claim] };
    }
    case "advanceTime": {
      const inspection = holder?.inspection && { ...holder.inspection, at: holder.inspection.at - request.millis };
      return {
        ...state,
        holder: holder && { ...holder, inspection },
        used: used && { ...used, expiresAt: used.expiresAt - request.millis },
      };
    }
    default:
      return undefined;
  }
}

function addClaim(state: ToolKeyState, claim: KeyClaim, now: number): ToolKeyState {
  const { holder, used } = state;
  if (holder?.claim.id === claim.id && !used) return { ...state, replies: [createGrant(state, claim)] };
  const waiters = state.waiters.some(({ id }) => id === claim.id) ? state.waiters : [...state.waiters, claim];
  const next = { ...state, tool: claim.tool, key: claim.key, waiters };
  if (used?.isCompensating)
    return { ...next, replies: [createReply(claim, { status: "waiting", holder: toCallRef(used.write) })] };
  if (!holder || used) return next;
  const inspection = holder.inspection && scheduleInspection(1, now, true);
  return {
    ...next,
    holder: {
      ...holder,
      inspection: inspection && { ...inspection, at: Math.min(inspection.at, holder.inspection?.at ?? Infinity) },
    },
    replies: [createReply(claim, { status: "waiting", holder: toCallRef(holder.claim) })],
  };
}

const removeClaim = (state: ToolKeyState, claimId: string): ToolKeyState => ({
  ...state,
  holder: state.holder?.claim.id === claimId ? undefined : state.holder,
  waiters: state.waiters.filter(({ id }) => id !== claimId),
});

function settleClaim(state: ToolKeyState, request: SettleRequest, now: number): ToolKeyState | undefined {
  const { claim, outcome, recordId } = request;
  const { holder, used } = state;
  if (claim.kind !== "tool-key" || state.releases.some(({ claimId }) => claimId === claim.id)) return undefined;
  if (outcome === "in_doubt")
    return holder?.claim.id === claim.id
      ? { ...state, holder: { ...holder, recordId, inspection: undefined } }
      : undefined;
  const settled = removeClaim(state, claim.id);
  // After a wrong "not_applied" two calls can succeed. The first stands.
  if (used && used.claimId !== claim.id) return settled;
  // An attempt that had no effect says nothing about another attempt, so only the same record can overturn "applied".
  if (outcome === "not_applied" || !request.write)
    return recordId && used?.recordId === recordId ? { ...settled, used: undefined } : settled;
  const { result = used?.write.result, ...args } = request.write;
  const write: KeyedWrite = { ...toCallRef(claim), ...args, result, at: used?.write.at ?? toTimestamp(now) };
  const applied = {
    ...settled,
    tool: claim.tool,
    key: claim.key,
    used: { ...used, claimId: claim.id, write, recordId, expiresAt: used?.expiresAt ?? now + claim.ttl },
  };
  if (outcome === "compensated") return releaseWrite(applied, { reason: "compensated" }, now);
  // A late result has overturned a "not_applied", and the call that has taken the key since may not have run yet.
  return settled.holder
    ? { ...applied, replies: [createReply(settled.holder.claim, { status: "used", write })] }
    : applied;
}

/** A key that expired under its waiters would let one repeat a write that was never undone. */
const getExpiry = (used: ToolKeyState["used"]): number => (used && !used.isCompensating ? used.expiresAt : Infinity);

const expireWrite = (state: ToolKeyState, now: number): ToolKeyState =>
  getExpiry(state.used) <= now ? releaseWrite(state, { reason: "expired" }, now) : state;

function releaseWrite(
  { used, ...state }: ToolKeyState,
  cause: Pick<KeyRelease, "reason" | "user" | "note">,
  now: number,
): ToolKeyState {
  if (!used) return state;
  const release = { claimId: used.claimId, ...toCallRef(used.write), ...cause, at: toTimestamp(now) };
  const releases = [...state.releases.slice(1 - REMEMBERED_RELEASES), release];
  return { ...state, generation: state.generation + 1, releases };
}

/** Tells every waiter of the write, or gives a free key to the oldest. */
function answerWaiters(state: ToolKeyState, now: number): ToolKeyState {
  const { holder, used, replies = [] } = state;
  const [claim, ...waiters] = state.waiters;
  if (used?.isCompensating) return state;
  if (used) {
    const answers = state.waiters.map((waiter) => createReply(waiter, { status: "used", write: used.write }));
    return { ...state, waiters: [], replies: [...replies, ...answers] };
  }
  if (holder || !claim) return state;
  return {
    ...state,
    holder: {
      claim: { ...claim, idempotencyKey: getIdempotencyKey(state, claim) },
      since: toTimestamp(now),
      inspection: scheduleInspection(1, now, waiters.length > 0),
    },
    waiters,
    replies: [...replies, createGrant(state, claim)],
  };
}

/** The workflow's id ends in the key's hash. */
const getIdempotencyKey = ({ generation }: ToolKeyState, { workflowId }: KeyClaim): string =>
  `key-${workflowId.split(".").at(-1)}-${generation + 1}`;

function createGrant(state: ToolKeyState, claim: KeyClaim): ReturnType<typeof createReply> {
  const release = state.releases.map(toKeyRelease).at(-1);
  return createReply(claim, { status: "granted", idempotencyKey: getIdempotencyKey(state, claim), release });
}

export const toCallRef = ({ runId, callId }: CallRef): CallRef => ({ runId, callId });

export const toKeyRelease = ({ claimId: _, ...release }: ToolKeyState["releases"][number]): KeyRelease => release;
