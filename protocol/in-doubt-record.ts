// The record of a call whose outcome is unknown: a keyed workflow that stays open until the call is resolved.
import type { Notification } from "./activities.js";
import { getApproverRoles } from "./approval.js";
import { toResultValue } from "./call-result.js";
import { type CallClaims, createSettleRequests } from "./claim.js";
import { contentToText, isObject, type Json, truncateWithEllipsis, type User } from "./content.js";
import type { CallResult, Entry } from "./events.js";
import { type Doubt, toDoubt } from "./in-doubt-calls.js";
import type { ClockRequest, KeyedEffects, KeyedKind } from "./keyed.js";
import { signals } from "./stored-names.js";
import { toTimestamp } from "./time.js";
import { getIdempotencyKey, type PendingToolCall } from "./tool-call.js";

export type CallOutcome = "applied" | "not_applied";

/** A call that may or may not have taken effect. */
export interface InDoubtCall {
  id: string;
  runId: string;
  agent: string;
  /** The root run, if the call is a sub-agent's. */
  root?: { runId: string; agent: string };
  callId: string;
  tool: string;
  args: Json;
  reason: string;
  /** What the body received as `ctx.idempotencyKey`, for finding the call in the other system. */
  idempotencyKey: string;
  at: string;
  /** A person needs one of these to resolve it. */
  roles?: string[];
  resolution?: Resolution;
}

export interface Resolution {
  outcome: CallOutcome;
  /** The tool's `verify`, the late result of the worker that ran the call, or a person. */
  by: "verify" | "worker" | "person";
  at: string;
  result?: Json;
  user?: User;
  note?: string;
  /** The earlier resolution that a worker's late result proved wrong. Whatever was done because of it needs a check. */
  contradicts?: Omit<Resolution, "result" | "contradicts">;
}

export interface StoredResolution extends Omit<Resolution, "result"> {
  id: string;
  result?: CallResult;
}

interface OpenRequest {
  type: "open";
  call: InDoubtCall;
  /** The `dispatchCount` of the attempt that is in doubt. */
  dispatch?: number;
  /** For the `tool.resolved` handlers, which are called also after the run has ended. */
  notification: Omit<Notification, "entry">;
}

interface ResolveRequest {
  type: "resolve";
  resolution: StoredResolution;
  /** Set by a worker: the `dispatchCount` of its attempt. */
  dispatch?: number;
}

/** A late error, which does not say whether the call took effect, but which whoever resolves it should see. */
interface LateErrorRequest {
  type: "lateError";
  text: string;
}

/** Hands a call's claims to the record, which settles them when it is resolved, also after the run has ended. */
interface ClaimsRequest {
  type: "claims";
  claims: CallClaims;
  /** The record is for an attempt before the call's last, so only "applied" says anything about the claims. */
  isEarlier?: boolean;
}

/** Asks for the `resolved` signal. */
interface WatchRequest {
  type: "watch";
  runId: string;
}

export type InDoubtRequest = OpenRequest | ResolveRequest | LateErrorRequest | ClaimsRequest | WatchRequest;

export interface InDoubtState {
  opened?: OpenRequest;
  resolution?: StoredResolution;
  lateError?: string;
  /** Late results that arrived before the run opened the record. */
  early?: ResolveRequest[];
  claims?: ClaimsRequest;
  watchers?: string[];
}

/** The payload of the `resolved` signal, from a record to its run and root run, and from each run to its sub-agents. */
export interface ResolvedCall {
  call: Doubt & { id: string };
  resolution: StoredResolution;
  /** The result is truncated, because this copy goes to every run in the tree. The call's own run gets a complete one. */
  isSummary?: true;
}

/** The `PerdureStatus` of an unresolved record. */
export const IN_DOUBT_STATUS = "in_doubt";

/** The memo key of a run's unresolved record ids, including its sub-agents'. */
export const IN_DOUBT_MEMO = "inDoubt";

/** How long a resolved record can still be corrected by a late result. */
const RESOLVED_TTL_MS = 30 * 86_400_000;

export const mayResolve = ({ roles }: Pick<InDoubtCall, "roles">, user?: User): boolean =>
  roles?.some((role) => Array.isArray(user?.roles) && user.roles.includes(role)) ?? true;

export const inDoubtKind: KeyedKind<InDoubtState, InDoubtRequest> = {
  name: "in-doubt",
  initialState: {},
  reduce: reduceInDoubtState,
  getEffects(before, after) {
    const { opened, resolution, watchers = [] } = after;
    const isNewlyResolved = resolution !== before.resolution;
    const settlements = isNewlyResolved || after.claims !== before.claims ? getSettlements(after) : [];
    if (!opened || !resolution) return { signals: settlements };
    const { call, notification } = opened;
    const payload = toResolvedCall(call, resolution);
    const targets = isNewlyResolved ? [{ workflowId: call.runId, payload }] : [];
    if (isNewlyResolved && call.root)
      targets.push({ workflowId: call.root.runId, payload: summarizeResolvedCall(payload) });
    if (isNewlyResolved || after.watchers !== before.watchers)
      targets.push(...watchers.map((workflowId) => ({ workflowId, payload })));
    return {
      signals: [...settlements, ...targets.map((target) => ({ ...target, name: signals.resolved }))],
      notifications: isNewlyResolved ? [{ ...notification, entry: createResolvedEntry(payload) }] : [],
    };
  },
  getStatus: (state) => (isUnresolved(state) ? IN_DOUBT_STATUS : "resolved"),
  getTtl: (state) => (isUnresolved(state) ? Infinity : RESOLVED_TTL_MS),
};

function getSettlements({ opened, resolution, claims }: InDoubtState): NonNullable<KeyedEffects<never>["signals"]> {
  if (!opened || !claims || (claims.isEarlier && resolution?.outcome !== "applied")) return [];
  return createSettleRequests(claims.claims, resolution?.outcome ?? "in_doubt", resolution?.result).map((request) => ({
    workflowId: request.claim.workflowId,
    name: signals.keyedRequest,
    payload: { ...request, recordId: opened.call.id },
  }));
}

const isUnresolved = ({ opened, resolution }: InDoubtState): boolean => opened !== undefined && !resolution;

function reduceInDoubtState(state: InDoubtState, request: InDoubtRequest | ClockRequest): InDoubtState {
  if (request?.type === "open" && isObject(request.call as unknown))
    return state.opened
      ? state
      : (state.early ?? []).reduce(reduceInDoubtState, { opened: request, lateError: state.lateError });
  if (request?.type === "claims" && isObject(request.claims as unknown)) return { ...state, claims: request };
  if (request?.type === "watch" && typeof request.runId === "string")
    return { ...state, watchers: [...new Set([...(state.watchers ?? []), request.runId])] };
  if (request?.type === "lateError") return { ...state, lateError: String(request.text) };
  if (request?.type !== "resolve" || !["applied", "not_applied"].includes(request.resolution?.outcome)) return state;
  const { resolution, dispatch } = request;
  if (!state.opened) return dispatch === undefined ? state : { ...state, early: [...(state.early ?? []), request] };
  if (resolution.by === "person" && !mayResolve(state.opened.call, resolution.user)) return state;
  // That an earlier dispatch had no effect says nothing about the one in doubt.
  if (resolution.outcome === "not_applied" && dispatch !== undefined && dispatch !== state.opened.dispatch)
    return state;
  if (!state.resolution) return { ...state, resolution };
  // The first resolution stands, except that the worker that ran the call knows better than anyone else.
  const { id: _id, result: _result, ...earlier } = state.resolution;
  if (resolution.by !== "worker" || earlier.by === "worker") return state;
  const isContradicted = earlier.outcome !== resolution.outcome;
  return { ...state, resolution: isContradicted ? { ...resolution, contradicts: earlier } : resolution };
}

/** What a person must check after a late result has contradicted an earlier resolution. */
export const CONTRADICTION_ADVICE: Record<CallOutcome, string> = {
  applied: "Check whether the call was repeated since, and so took effect twice.",
  not_applied: "Check whether the call still needs to be made.",
};

export function toResolution({ id: _id, result, ...rest }: StoredResolution): Resolution {
  if (!result || result.code === "empty") return rest;
  return { ...rest, result: toResultValue(result) };
}

export function getResolverRoles({ plan, grant, limitGrants, undo }: PendingToolCall): string[] | undefined {
  const approval = grant ?? limitGrants?.[0];
  return plan.inDoubt?.roles ?? (approval ? getApproverRoles(approval) : undo?.roles);
}

/** `seed` is that of the call's run. */
export function createInDoubtCall(
  call: PendingToolCall,
  seed: string,
  fields: Pick<InDoubtCall, "id" | "runId" | "agent" | "root" | "reason">,
): InDoubtCall {
  return {
    ...fields,
    callId: call.id,
    tool: call.name,
    args: call.args,
    idempotencyKey: getIdempotencyKey(seed, call),
    at: toTimestamp(),
    roles: getResolverRoles(call),
  };
}

export function toInDoubtCall({ opened, resolution, lateError }: InDoubtState): InDoubtCall | undefined {
  if (!opened) return undefined;
  const { call } = opened;
  const reason = lateError ? `${call.reason} It later ended with an error: ${lateError}` : call.reason;
  return { ...call, reason, ...(resolution && { resolution: toResolution(resolution) }) };
}

export const toResolvedCall = (call: InDoubtCall, resolution: StoredResolution): ResolvedCall => ({
  call: toDoubt(call),
  resolution,
});

export function summarizeResolvedCall({ call, resolution }: ResolvedCall): ResolvedCall {
  const result = resolution.result && { status: resolution.result.status, content: formatResult(resolution.result) };
  return { call, resolution: { ...resolution, result }, isSummary: true };
}

export const formatResult = ({ content }: CallResult): string => truncateWithEllipsis(contentToText(content), 4000);

export const createResolvedEntry = ({ call, resolution }: ResolvedCall): Entry => ({
  type: "tool.resolved",
  id: call.id,
  callId: call.callId,
  name: call.tool,
  ...toResolution(resolution),
});

/** What a model is told at its next turn. */
export function formatResolutionNote({ call, resolution }: ResolvedCall): string {
  const args = truncateWithEllipsis(JSON.stringify(call.args), 500);
  const subject = `The earlier call of ${call.tool} with ${args}, whose outcome was unknown,`;
  const result = resolution.result && formatResult(resolution.result);
  const outcome =
    resolution.outcome === "applied"
      ? `${subject} did take effect. Do not repeat it.${result ? ` Its result: ${result}` : ""}`
      : `${subject} did not take effect.`;
  if (resolution.contradicts) return `${outcome} This corrects what you were told earlier; report that it was wrong.`;
  return resolution.note ? `${outcome}\nNote from the person who checked: ${resolution.note}` : outcome;
}
