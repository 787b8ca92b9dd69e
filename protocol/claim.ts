// A claim is a call's hold on a tool key, or on part of a limit. This is what the two kinds of keyed workflow share.
import { getOwnResult, truncateToBytes } from "./call-result.js";
import type { Json, User } from "./content.js";
import type { CallResult } from "./events.js";
import type { KeyedEffects } from "./keyed.js";
import { limits } from "./limits.js";
import { signals } from "./stored-names.js";
import { getBackoffDelay } from "./time.js";

/** Identifies a tool call across runs. */
export interface CallRef {
  runId: string;
  callId: string;
}

interface BaseClaim extends CallRef {
  /** Chosen by the activity that first sends it, so that a claim left by a lost workflow task is unknown to its run. */
  id: string;
  /** The keyed workflow that decides it. */
  workflowId: string;
}

export interface KeyClaim extends BaseClaim {
  kind: "tool-key";
  agent: string;
  tool: string;
  key: string;
  /** In milliseconds. */
  ttl: number;
  /** Set by the key's workflow, once it has granted the claim. */
  idempotencyKey?: string;
}

export interface LimitClaim extends BaseClaim {
  kind: "limit";
  name: string;
  key?: string;
  amount: number;
  max: number;
  /** In milliseconds. */
  period: number;
  /** Approvers have allowed it to exceed `max`. */
  isApproved?: true;
}

export type Claim = KeyClaim | LimitClaim;

/** A claim that has not been sent yet. */
export type NewClaim<Kind extends Claim = Claim> = Kind extends Claim ? Omit<Kind, "id"> & { id?: string } : never;

/** A keyed call's arguments. Long values are abbreviated, so `digest` decides equality. */
export interface KeyedArgs {
  args: Json;
  digest: string;
}

/** The call that has used a key. */
export interface KeyedWrite extends CallRef, KeyedArgs {
  at: string;
  /** Missing if a person resolved the call as applied and gave no result. */
  result?: CallResult;
}

/** Why a key that had been used became free again. */
export interface KeyRelease extends CallRef {
  reason: "released" | "compensated" | "expired";
  at: string;
  user?: User;
  note?: string;
}

/** A signal from a keyed workflow to a run. */
export type ClaimReply = { claimId: string; workflowId: string } & (
  | { status: "waiting"; holder: CallRef }
  /** `used` excludes this claim. */
  | { status: "exceeded"; used: number }
  | { status: "granted"; used?: number; idempotencyKey?: string; release?: KeyRelease }
  | { status: "used"; write: KeyedWrite }
);

/** Signals can overtake each other, so a run keeps the reply that is latest in this order. */
export const REPLY_ORDER: ClaimReply["status"][] = ["waiting", "exceeded", "granted", "used"];

export interface HeldClaim<Kind extends Claim = Claim> {
  claim: Kind;
  reply?: ClaimReply;
  /** The call's arguments may have changed, or the claim may have been settled, so it is computed and sent again. */
  isStale?: boolean;
}

export interface HeldKey extends HeldClaim<KeyClaim>, KeyedArgs {
  /** Kept while the claim is repeated, which clears `reply`. */
  idempotencyKey?: string;
  /** The call is waiting for the key. */
  isPending?: boolean;
}

/** Copies of a call share this object, so a claim that is settled also leaves the copy that `run.retry()` resumes. */
export interface CallClaims {
  key?: HeldKey;
  limits?: HeldClaim<LimitClaim>[];
}

/** Ends a claim. An in-doubt call keeps its key, and counts against its limits. */
export interface SettleRequest {
  type: "settle";
  claim: Claim;
  outcome: "applied" | "not_applied" | "in_doubt" | "compensated";
  recordId?: string;
  /** For a key. */
  write?: KeyedArgs & { result?: CallResult };
}

/** While a write is about to be undone, later calls with its key wait instead of relying on it. */
export interface MarkRequest {
  type: "mark";
  claim: Claim;
  isCompensating: boolean;
}

export type ClaimRequest =
  | { type: "claim"; claim: Claim }
  /** Ends a claim whose call has not run. It has no effect once the claim is settled. */
  | { type: "release"; claimId: string }
  /** A reply could not be delivered, so the claim's run has closed. */
  | { type: "inspect"; claimId: string }
  | MarkRequest
  | SettleRequest;

export const listClaims = ({ key, limits = [] }: CallClaims = {}): HeldClaim[] => [...(key ? [key] : []), ...limits];

/** A request for each of a call's claims. */
export function createSettleRequests(
  claims: CallClaims | undefined,
  outcome: SettleRequest["outcome"],
  result?: CallResult,
): SettleRequest[] {
  const { args = null, digest = "" } = claims?.key ?? {};
  const write = { args, digest, result: result && truncateToBytes(getOwnResult(result), limits.keyedResult) };
  return listClaims(claims).map(({ claim }) => ({
    type: "settle",
    claim,
    outcome,
    write: claim.kind === "tool-key" ? write : undefined,
  }));
}

/** A terminated run settles nothing, so an unsettled claim's run is inspected from time to time. */
export interface Inspection {
  count: number;
  /** In epoch milliseconds. */
  at: number;
}

const INSPECTION_DELAYS_MS = { routine: [60_000, 12 * 3_600_000], contended: [5000, 3_600_000] } as const;

export function scheduleInspection(count: number, now: number, isContended = false): Inspection {
  const [initial, max] = INSPECTION_DELAYS_MS[isContended ? "contended" : "routine"];
  return { count, at: now + getBackoffDelay(count, initial, max) };
}

/** What the latest request makes a keyed workflow do. */
export interface ClaimOutbox {
  replies?: { runId: string; reply: ClaimReply }[];
  inspections?: Claim[];
}

export function getClaimEffects(before: ClaimOutbox, after: ClaimOutbox): KeyedEffects<ClaimRequest> {
  if (after === before) return {};
  return {
    signals: after.replies?.map(({ runId, reply }) => ({
      workflowId: runId,
      name: signals.claimReply,
      payload: reply,
      onUndeliverable: { type: "inspect", claimId: reply.claimId },
    })),
    inspections: after.inspections,
  };
}

type ReplyBody<Reply = ClaimReply> = Reply extends ClaimReply ? Omit<Reply, "claimId" | "workflowId"> : never;

export const createReply = (
  { id, workflowId, runId }: Claim,
  body: ReplyBody,
): { runId: string; reply: ClaimReply } => ({
  runId,
  reply: { claimId: id, workflowId, ...body },
});

/** Anyone with access to Temporal can send a signal, and a malformed one must not fail the workflow task. */
export const isClaim = (claim?: Claim): boolean =>
  [claim?.id, claim?.runId, claim?.workflowId].every((field) => typeof field === "string");
