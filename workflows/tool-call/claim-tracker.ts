import { condition } from "@temporalio/workflow";
import {
  type CallClaims,
  type Claim,
  type ClaimReply,
  type ClaimRequest,
  createSettleRequests,
  type HeldClaim,
  listClaims,
  type NewClaim,
  REPLY_ORDER,
} from "../../protocol/claim.js";
import type { CallResult } from "../../protocol/events.js";
import { signals } from "../../protocol/stored-names.js";
import type { PendingToolCall } from "../../protocol/tool-call.js";
import { localActivities } from "../activities.js";
import { signalWorkflow } from "../children.js";

/** A keyed workflow that has not replied by then may have been terminated. Sending the claim again starts a new one. */
export const CLAIM_REPLY_TIMEOUT_MS = 60_000;

/** Sends a run's claims on keys and limits, stores the replies in their calls' states, and settles them. */
export class ClaimTracker {
  private readonly heldById = new Map<string, HeldClaim>();
  private pendingCount = 0;

  /** A reply can arrive before a call that this execution takes over has started again. */
  constructor(calls: PendingToolCall[]) {
    for (const held of calls.flatMap(({ claims }) => listClaims(claims))) this.heldById.set(held.claim.id, held);
  }

  /** Sends new claims, or repeats those that have an id. Each object gets its claim's id, and later its reply. */
  async request<Held extends { claim: NewClaim }>(requests: Held[]): Promise<(Held & { claim: { id: string } })[]> {
    this.pendingCount++;
    const ids = await localActivities.requestClaims(requests.map(({ claim }) => claim));
    for (const [index, held] of requests.entries()) {
      held.claim.id = ids[index];
      this.heldById.set(ids[index] as string, held as HeldClaim);
    }
    this.pendingCount--;
    return requests as (Held & { claim: { id: string } })[];
  }

  /** Releases a claim that this run does not have, which a lost workflow task can leave behind. */
  async receive(reply: ClaimReply): Promise<void> {
    const { claimId, workflowId, status } = reply;
    if (!this.heldById.has(claimId)) await condition(() => this.pendingCount === 0);
    const held = this.heldById.get(claimId);
    if (!held && status !== "used") await sendCommand(workflowId, { type: "release", claimId });
    if (held && REPLY_ORDER.indexOf(status) >= REPLY_ORDER.indexOf(held.reply?.status ?? status)) held.reply = reply;
  }

  async releaseKey(claims: CallClaims): Promise<void> {
    await this.release(listClaims({ key: claims.key }));
    claims.key = undefined;
  }

  async releaseLimits(claims: CallClaims): Promise<void> {
    await this.release(claims.limits ?? []);
    claims.limits = undefined;
  }

  /** Starts the limits' period. The amounts are refunded if the call turns out to have had no effect. */
  spendLimits({ limits }: CallClaims): Promise<void> {
    return localActivities.sendClaimRequests(createSettleRequests({ limits }, "in_doubt"));
  }

  /** The result is already in history, so a local activity is safe, and saves the workflow task that a command needs. */
  async settleApplied(claims: CallClaims | undefined, result: CallResult): Promise<void> {
    await localActivities.sendClaimRequests(createSettleRequests(claims, "applied", result));
    this.forgetClaims(claims);
  }

  async settleNotApplied(claims: CallClaims = {}): Promise<void> {
    // A duplicate never held its key, unless a late result took it away.
    const isDuplicate = claims.key?.reply?.status === "used" && !claims.key.idempotencyKey;
    const requests = createSettleRequests(isDuplicate ? { limits: claims.limits } : claims, "not_applied");
    await Promise.all(requests.map((request) => sendCommand(request.claim.workflowId, request)));
    this.forgetClaims(claims);
  }

  /** An in-doubt call's record may settle its claims before `run.retry()` resumes the call, which must then repeat them. */
  keepForRetry(claims?: CallClaims): void {
    for (const held of listClaims(claims)) held.isStale = true;
  }

  private async release(claims: HeldClaim[]): Promise<void> {
    const sendRelease = ({ id, workflowId }: Claim): Promise<boolean> =>
      sendCommand(workflowId, { type: "release", claimId: id });
    await Promise.all(claims.map(({ claim }) => sendRelease(claim)));
    for (const { claim } of claims) this.heldById.delete(claim.id);
  }

  /** Only once the claims are settled: a repeated reply would release them, and that could overtake the settlement. */
  private forgetClaims(claims: CallClaims = {}): void {
    for (const { claim } of listClaims(claims)) this.heldById.delete(claim.id);
    Object.assign(claims, { key: undefined, limits: undefined });
  }
}

/** A command, not a local activity: if the workflow task is lost, its next attempt may decide differently. */
const sendCommand = (workflowId: string, request: ClaimRequest): Promise<boolean> =>
  signalWorkflow(workflowId, signals.keyedRequest, request);
