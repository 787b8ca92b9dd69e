// A workflow cannot signal-with-start, so claims on keys and limits are sent by these activities.
import { randomBytes } from "node:crypto";
import {
  type Claim,
  type ClaimRequest,
  createSettleRequests,
  listClaims,
  type MarkRequest,
  type NewClaim,
  type SettleRequest,
} from "../protocol/claim.js";
import { FORMAT_VERSION } from "../protocol/format-version.js";
import { inDoubtKind } from "../protocol/in-doubt-record.js";
import { type DispatchedCall, readCallHistory } from "../store/call-history.js";
import { sendKeyedRequest, signalKeyedWorkflow } from "../store/keyed.js";
import { getExecutionInfo, isOpen } from "../store/runs.js";
import type { Store } from "../store/store.js";
import { type RunOrigin, readCallOutcome } from "./call-outcome.js";
import { withHeartbeat } from "./heartbeat.js";
import type { Services } from "./services.js";

const sendRequest = (store: Store, claim: Claim, request: ClaimRequest): Promise<void> =>
  signalKeyedWorkflow(store, claim, request);

export function requestClaims({ store }: Services, claims: NewClaim[]): Promise<string[]> {
  const requestClaim = async ({ id = randomBytes(12).toString("base64url"), ...rest }: NewClaim): Promise<string> => {
    const claim = { ...rest, id };
    await sendRequest(store, claim, { type: "claim", claim });
    return id;
  };
  return Promise.all(claims.map(requestClaim));
}

export async function sendClaimRequests(
  { store }: Pick<Services, "store">,
  requests: (SettleRequest | MarkRequest)[],
): Promise<void> {
  await Promise.all(requests.map((request) => sendRequest(store, request.claim, request)));
}

export const inspectClaims = ({ store }: Services, claims: Claim[]): Promise<void> =>
  withHeartbeat(async () => {
    for (const claim of claims) await inspectClaim(store, claim);
  });

async function inspectClaim(store: Store, claim: Claim): Promise<void> {
  if (isOpen(await getExecutionInfo(store, claim.runId))) return;
  const history = await readCallHistory(store, claim.runId);
  if (!history) return settleDeletedCall(store, claim);
  // A retry has begun meanwhile.
  if (!history.isClosed) return;
  const call = history.calls
    .values()
    .find(({ state }) => listClaims(state.claims).some((held) => held.claim.id === claim.id));
  if (call) return settleCall(store, history, call);
  return sendRequest(store, claim, { type: "release", claimId: claim.id });
}

async function settleCall(store: Store, run: RunOrigin, call: DispatchedCall): Promise<void> {
  const { claims = {} } = call.state;
  const stored = await readCallOutcome(store, run, call);
  if (stored.outcome === "in_doubt")
    return sendKeyedRequest(store, inDoubtKind, stored.recordId, { type: "claims", claims });
  const result = stored.outcome === "applied" ? stored.result : undefined;
  return sendClaimRequests({ store }, createSettleRequests(claims, stored.outcome, result));
}

/** Nothing shows whether the call ran, so its amount counts, and a person must resolve its key. */
function settleDeletedCall(store: Store, claim: Claim): Promise<void> {
  if (claim.kind === "limit") return sendRequest(store, claim, { type: "settle", claim, outcome: "in_doubt" });
  const { id: seed, runId, callId: id, agent, tool: name, key } = claim;
  const args = { key };
  const plan = { effect: "write", timeout: 0, attempts: 1 } as const;
  const state = {
    id,
    name,
    args,
    plan,
    attempt: 1,
    claims: { key: { claim, args, digest: "", idempotencyKey: claim.idempotencyKey } },
  };
  return settleCall(
    store,
    { runId, execution: "", seed, input: { v: FORMAT_VERSION, agent } },
    { state, scope: { agent }, at: "" },
  );
}
