// The run's side of the protocol in `protocol/tool-key.ts`.
import type { HeldKey } from "../../protocol/claim.js";
import type { KeyNeed, PendingToolCall } from "../../protocol/tool-call.js";
import type { RunComponents, RunParts } from "../run/components.js";
import { CLAIM_REPLY_TIMEOUT_MS } from "../tool-call/claim-tracker.js";
import { type SuspensionHandler, waitUntil } from "./suspension.js";

/** A waiting call repeats its claim this often, in case the key's workflow has been terminated. */
const REPEAT_INTERVAL_MS = 86_400_000;

/** Suspends a call until it holds its key, or another call has succeeded with it. */
export const waitForKey: SuspensionHandler<"key"> = async (run, call, { need }) => {
  const { state } = call;
  const { id: callId, name } = state;
  if (run.stop.isStopped && need) return call.handleFact({ type: "runStopped" });
  const held = need ? await requestKey(run, state, need) : (state.claims?.key as HeldKey);
  const { key } = held.claim;
  const isInterrupted = (): boolean => run.stop.isStopped;
  while (!held.reply && !isInterrupted()) {
    if (!(await waitUntil(() => Boolean(held.reply) || isInterrupted(), Date.now() + CLAIM_REPLY_TIMEOUT_MS)))
      await run.claims.request([held]);
  }
  if (held.reply?.status === "waiting") {
    if (need) await run.journal.record({ type: "key.waiting", callId, name, key, holder: held.reply.holder });
    run.status.setWaitReason(callId, { type: "key" });
    if (await run.status.trackBlockedTask(() => waitForHolder(run, held))) return call.handleFact({ type: "carried" });
  }
  run.status.setWaitReason(callId, undefined);
  held.isPending = false;
  if (run.stop.isStopped) return call.handleFact({ type: "runStopped" });
  if (held.reply?.status === "granted" && held.reply.idempotencyKey !== held.idempotencyKey) {
    held.idempotencyKey = held.reply.idempotencyKey;
    await run.journal.record({ type: "key.claimed", callId, name, key, release: held.reply.release });
  }
  return call.handleFact({ type: "claimed" });
};

/** Repeats the call's claim if its key is unchanged, and otherwise releases that and makes a new one. */
async function requestKey(run: RunParts<"claims">, state: PendingToolCall, need: KeyNeed): Promise<HeldKey> {
  state.claims ??= {};
  const { claims } = state;
  if (claims.key && claims.key.claim.workflowId !== need.claim.workflowId) await run.claims.releaseKey(claims);
  const claim = { ...need.claim, id: claims.key?.claim.id };
  const request = Object.assign(claims.key ?? {}, {
    ...need,
    claim,
    reply: undefined,
    isPending: true,
    isStale: false,
  } as const);
  [claims.key] = await run.claims.request([request]);
  return claims.key as HeldKey;
}

/** Resolves with `true` if the call must be carried through continue-as-new. */
async function waitForHolder({ rollover, stop, claims }: RunComponents, held: HeldKey): Promise<boolean> {
  const isOver = (): boolean => held.reply?.status !== "waiting" || stop.isStopped;
  let isCarried = false;
  rollover.beginSuspension("key");
  while (!isCarried && !isOver()) {
    if (!(await waitUntil(() => isOver() || rollover.isDue, Date.now() + REPEAT_INTERVAL_MS)))
      await claims.request([held]);
    isCarried = rollover.isDue && (await rollover.park());
  }
  rollover.endSuspension();
  return isCarried;
}
