// The run's side of the protocol in `protocol/cumulative-limit.ts`.
import type { HeldClaim, LimitClaim } from "../../protocol/claim.js";
import type { LimitCharge } from "../../protocol/cumulative-limit.js";
import { CLAIM_REPLY_TIMEOUT_MS } from "../tool-call/claim-tracker.js";
import { type SuspensionHandler, waitUntil } from "./suspension.js";

/** Reserves all of a call's amounts, or none. It never waits for another call, so two calls cannot block each other. */
export const reserveLimits: SuspensionHandler<"limits"> = async (run, call, { needs }) => {
  const { state } = call;
  const { id: callId, name } = state;
  if (run.stop.isStopped) return call.handleFact({ type: "runStopped" });
  const findStaleId = (workflowId: string): string | undefined =>
    state.claims?.limits?.find(({ claim }) => claim.workflowId === workflowId)?.claim.id;
  const requests = needs.map(({ claim }) => ({ claim: { ...claim, id: findStaleId(claim.workflowId) } }));
  const held: HeldClaim<LimitClaim>[] = await run.claims.request(requests);
  state.claims ??= {};
  state.claims.limits = held;
  const isOver = (): boolean => held.every(({ reply }) => reply) || run.stop.isStopped;
  while (!isOver()) {
    if (!(await waitUntil(isOver, Date.now() + CLAIM_REPLY_TIMEOUT_MS)))
      await run.claims.request(held.filter(({ reply }) => !reply));
  }
  if (run.stop.isStopped) return call.handleFact({ type: "runStopped" });
  const charges = held.map((limit, index) => ({ limit: toCharge(limit), approval: needs[index]?.approval }));
  const excesses = charges.filter((_, index) => held[index]?.reply?.status === "exceeded");
  // Nobody is asked to approve a call that another limit would then block.
  const excess = excesses.find(({ approval }) => !approval) ?? excesses[0];
  if (excess) await run.claims.releaseLimits(state.claims);
  const type = excess ? "limit.exceeded" : "limit.reserved";
  await run.journal.record(
    ...(excess ? excesses : charges).map(({ limit }) => ({ type, callId, name, limit }) as const),
  );
  return call.handleFact(excess ? { type: "limitExceeded", ...excess } : { type: "claimed" });
};

function toCharge({ claim: { name, key, amount, max, period }, reply }: HeldClaim<LimitClaim>): LimitCharge {
  return { name, key, amount, max, period, used: (reply && "used" in reply && reply.used) || 0 };
}
