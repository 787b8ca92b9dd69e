// Runs random interleavings of events on one approval request against a real engine. The invariants use only what
// voters read and sent and which payments executed, so they are independent of the engine's approval logic.
import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import * as fc from "fast-check";
import type { Approval } from "perdure";
import { expect } from "vitest";
import { createTestEngine } from "../support/engine.js";
import { temporalClient } from "../support/temporal-client.js";
import {
  createApprovalHelpers,
  createPayCall,
  createPaymentAgent,
  createUser,
  director,
  finance1,
  finance2,
  finance3,
  getPayments,
  requester,
} from "./helpers.js";

const voters = [finance1, finance2, finance3, director, requester, createUser("intern-1", "support")];
const createWeightedConstant = <T>(weight: number, value: T) => ({ weight, arbitrary: fc.constant(value) });
const mostlyFalse = fc.oneof(createWeightedConstant(3, false), createWeightedConstant(1, true));

const actionArbitrary = fc.record({
  kind: fc.oneof(
    createWeightedConstant(18, "approve"),
    createWeightedConstant(4, "lower"),
    createWeightedConstant(3, "raise"),
    createWeightedConstant(1, "deny"),
    createWeightedConstant(1, "cancel"),
  ),
  user: fc.constantFrom(...voters),
  /** The vote targets the original approval request, even if an edit has replaced it. */
  stale: mostlyFalse,
  duplicated: mostlyFalse,
  /** Sent as a raw signal with a forged timestamp, so that client-side validation cannot mask a workflow bug. */
  rawSignal: mostlyFalse,
});

const interleavingArbitrary = fc.record({
  policy: fc.record({
    roles: fc.constantFrom(["finance"], ["finance", "director"], undefined),
    quorum: fc.integer({ min: 1, max: 3 }),
    editable: mostlyFalse.map((readOnly) => !readOnly),
    allowSelf: mostlyFalse,
  }),
  /** The actions in one round are sent concurrently. */
  rounds: fc.array(fc.array(actionArbitrary, { minLength: 1, maxLength: 3 }), { minLength: 3, maxLength: 5 }),
  /** The index of the first round sent after expiry. If `undefined`, the approval request does not expire. */
  firstLateRound: fc.oneof(createWeightedConstant(2, undefined), fc.integer({ min: 0, max: 2 })),
});

type Interleaving = typeof interleavingArbitrary extends fc.Arbitrary<infer Value> ? Value : never;
type Action = Interleaving["rounds"][number][number];
type Rule = { roles?: string[]; quorum: number; allowSelf?: boolean };

const largeAmountPolicy: Rule = { roles: ["director"], quorum: 1 };

/** Runs `count` interleavings, eight concurrently, and returns their distinct outcomes. */
export async function runInterleavings(seed: number, count: number): Promise<string[]> {
  const engine = await createTestEngine({ agents: [createPaymentAgent()] });
  const queue = await fc.sample(interleavingArbitrary, { seed, numRuns: count, unbiased: true });
  const outcomes = new Set<string>();
  const drainQueue = async () => {
    for (let next = queue.pop(); next; next = queue.pop())
      outcomes.add(checkInvariants(next, await runInterleaving(next, engine.client)));
  };
  await Promise.all(Array.from({ length: 8 }, drainQueue)).finally(() => engine.stop());
  return [...outcomes].sort();
}

async function runInterleaving({ policy, rounds, firstLateRound }: Interleaving, client) {
  const approvalHelpers = createApprovalHelpers(client);
  const expiresIn = firstLateRound === undefined ? undefined : "2s";
  const { run, request } = await approvalHelpers.startAndWaitForApproval({
    policy: { ...policy, expiresIn },
    largeAmountPolicy: { ...largeAmountPolicy, editable: true },
  });
  const deadline = request.expiresAt ? Date.parse(request.expiresAt) : Infinity;
  const approvalVotes: { user: Action["user"]; amount: number }[] = [];
  const voteResults: string[] = [];
  let [editCount, cancelled] = [0, false];

  async function getLatestRequest(id = request.id) {
    const record = await client.approvals.get(id);
    return record.replacedBy ? getLatestRequest(record.replacedBy) : record;
  }

  async function performAction(
    { kind, user, duplicated, rawSignal }: Action,
    targetRequest: Approval,
    isClosed: boolean,
  ) {
    if (kind === "cancel") {
      cancelled = true;
      // The run may have ended.
      return run.cancel().catch(() => {});
    }
    // Each edit has a unique amount, so the amount identifies the approval request that a voter read.
    const edit =
      kind === "lower" || kind === "raise" ? createPayCall("A", ++editCount + (kind === "raise" ? 5000 : 50)) : {};
    const { args } = edit as { args?: object };
    const decision = kind === "deny" ? "deny" : "approve";
    if (decision === "approve" && !isClosed)
      approvalVotes.push({ user, amount: ((args ?? targetRequest.args) as any).amount });
    const voteSignal = {
      id: randomUUID(),
      approvalId: targetRequest.id,
      decision,
      user,
      args,
      at: request.requestedAt,
    };
    const sendVote = async () => {
      if (!rawSignal)
        return voteResults.push(await approvalHelpers[decision](targetRequest.id, user, args && { args }));
      await temporalClient.workflow
        .getHandle(run.id)
        .signal("vote", voteSignal)
        .catch(() => {});
    };
    await Promise.all([sendVote(), duplicated && sendVote()]);
  }

  for (const [index, round] of rounds.entries()) {
    if (index === firstLateRound) await sleep(deadline + 1 - Date.now());
    const current = await getLatestRequest();
    const isClosed = cancelled || Date.now() >= deadline || voteResults.includes("denied");
    await Promise.all(round.map((action) => performAction(action, action.stale ? request : current, isClosed)));
  }
  if ((await getLatestRequest()).status === "pending" && deadline === Infinity) await run.cancel().catch(() => {});
  await run.result().catch(() => {});
  return {
    payments: getPayments(run),
    approvalVotes,
    voteResults,
    cancelled,
    status: (await getLatestRequest()).status as string,
  };
}

function checkInvariants(interleaving: Interleaving, trace: Awaited<ReturnType<typeof runInterleaving>>): string {
  const { payments, approvalVotes, voteResults, cancelled, status } = trace;
  const failureMessage = JSON.stringify({ interleaving, trace });
  const decidingResults = voteResults.filter((result) => result === "approved" || result === "denied");
  expect(payments.length, failureMessage).toBeLessThanOrEqual(status === "approved" ? 1 : 0);
  expect(voteResults, failureMessage).not.toContain("unconfirmed");
  expect([[], [status]], failureMessage).toContainEqual(decidingResults);
  if (decidingResults[0] === "approved" && !cancelled) expect(payments, failureMessage).toHaveLength(1);
  if (!payments[0]) return status === "approved" ? "cancelled" : status;

  const { args, approvedBy } = payments[0];
  const rules: Rule[] = args.amount > 1000 ? [interleaving.policy, largeAmountPolicy] : [interleaving.policy];
  for (const { roles, quorum, allowSelf } of rules) {
    const eligibleVotes = approvalVotes
      .filter(({ user, amount }) => amount === args.amount && approvedBy?.includes(user.id))
      .filter(({ user }) => !roles || user.roles.some((role) => roles.includes(role)))
      .filter(({ user }) => allowSelf || user !== requester);
    expect(new Set(eligibleVotes.map(({ user }) => user.id)).size, failureMessage).toBeGreaterThanOrEqual(quorum);
  }
  if (args.amount === 500) return "paid";
  expect(interleaving.policy.editable, failureMessage).toBe(true);
  return "paid as edited";
}

export const ALL_OUTCOMES = ["cancelled", "denied", "expired", "paid", "paid as edited"];
