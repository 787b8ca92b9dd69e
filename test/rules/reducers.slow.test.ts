import * as fc from "fast-check";
import { expect, it } from "vitest";
import { getUsedAmount, limitKind } from "../../dist/protocol/cumulative-limit.js";
import { toolKeyKind } from "../../dist/protocol/tool-key.js";

const createClaim = (id: number, fields: object): any => ({
  id: `claim-${id}`,
  workflowId: "key.kind.hash",
  runId: `run-${id}`,
  callId: "call-1-1",
  ...fields,
});
const createKeyClaim = (id: number) => createClaim(id, { kind: "tool-key", tool: "pay", key: "INV-7", ttl: 1e9 });
const createLimitClaim = (id: number, amount: number, max: number, period: number) =>
  createClaim(id, { kind: "limit", name: "daily", amount, max, period });

/** Applies requests as a keyed workflow does, through JSON as in continue-as-new, and returns each one's replies. */
function createWorkflow(kind: any, isSerialized = true) {
  const workflow = { state: kind.initialState, send };
  function send(request: unknown, now = 0) {
    const after = kind.reduce(workflow.state, request, now);
    const { signals = [] } = kind.getEffects(workflow.state, after);
    workflow.state = isSerialized ? JSON.parse(JSON.stringify(after)) : after;
    return signals.map(({ payload }) => payload);
  }
  return workflow;
}

it("lets one call at a time hold a key, in any order of requests, and answers every waiter", async () => {
  const step = fc.record({
    id: fc.nat(4),
    action: fc.constantFrom("claim", "claim", "applied", "not_applied", "in_doubt", "compensated", "releaseKey"),
  });
  const property = fc.property(fc.array(step, { maxLength: 60, size: "max" }), (steps) => {
    const workflow = createWorkflow(toolKeyKind);
    const calls = new Map<number, { claim: any; phase: string }>();
    const idempotencyKeys = new Set<string>();
    let serial = 0;
    const listCalls = (...phases: string[]) => [...calls.values()].filter(({ phase }) => phases.includes(phase));
    for (const { id, action } of steps) {
      const call = calls.getOrInsertComputed(id, () => ({ claim: createKeyClaim(serial++), phase: "waiting" }));
      const { claim, phase } = call;
      const isEnd = action === "compensated" || action === "releaseKey";
      const isPossible = isEnd
        ? phase === "applied"
        : action === "claim" || phase === "granted" || (action === "not_applied" && phase === "waiting");
      if (!isPossible) continue;
      if (action === "applied") call.phase = "applied";
      if (isEnd || action === "not_applied") calls.delete(id);
      const write = { args: {}, digest: "" };
      const request =
        action === "claim"
          ? { type: action, claim }
          : action === "releaseKey"
            ? { type: action, claimId: claim.id }
            : { type: "settle", claim, outcome: action, write, recordId: "record" };
      // Every request is delivered twice.
      for (const reply of [...workflow.send(request), ...workflow.send(request)]) {
        const [callId, recipient] = [...calls].find(([, other]) => other.claim.id === reply.claimId) ?? [];
        if (reply.status === "granted")
          Object.assign(recipient, { phase: "granted", idempotencyKey: reply.idempotencyKey });
        if (reply.status === "used" && recipient?.phase === "waiting") calls.delete(callId);
      }
      if (action === "applied") {
        expect(idempotencyKeys).not.toContain((call as any).idempotencyKey);
        idempotencyKeys.add((call as any).idempotencyKey);
      }
      expect(listCalls("granted", "applied").length).toBeLessThanOrEqual(1);
      if (listCalls("granted").length === 0) expect(workflow.state.waiters).toEqual([]);
    }
  });
  await fc.assert(property, { seed: 16, numRuns: 300 });
});

it("grants exactly the amounts that fit in a limit's window", async () => {
  const [max, period] = [100, 50];
  const step = fc.record({
    id: fc.nat(5),
    amount: fc.nat(60),
    elapsed: fc.nat(20),
    outcome: fc.constantFrom("applied", "applied", "not_applied"),
  });
  const property = fc.property(fc.array(step, { maxLength: 60, size: "max" }), (steps) => {
    const workflow = createWorkflow(limitKind);
    const reserved = new Map<number, any>();
    const spent: { amount: number; at: number }[] = [];
    let now = 0;
    for (const [index, { id, amount, elapsed, outcome }] of steps.entries()) {
      now += elapsed;
      const held = reserved.get(id);
      if (held) {
        for (const _ of [1, 2]) workflow.send({ type: "settle", claim: held, outcome }, now);
        reserved.delete(id);
        if (outcome === "applied") spent.push({ amount: held.amount, at: now });
        continue;
      }
      const used = [...reserved.values(), ...spent.filter(({ at }) => at > now - period)].reduce(
        (sum, item) => sum + item.amount,
        0,
      );
      const claim = createLimitClaim(index, amount, max, period);
      const status = used + amount <= max ? "granted" : "exceeded";
      for (const _ of [1, 2]) expect(workflow.send({ type: "claim", claim }, now)).toMatchObject([{ status, used }]);
      if (status === "granted") reserved.set(id, claim);
    }
  });
  await fc.assert(property, { seed: 16, numRuns: 200 });
});

it("does not count the reservation that a lost workflow task left against the same call", () => {
  const workflow = createWorkflow(limitKind);
  const [lost, other] = [1, 2].map((id) => createLimitClaim(id, 150, 200, 1000));
  const replies = [lost, { ...lost, id: "repeat" }, other].flatMap((claim) => workflow.send({ type: "claim", claim }));
  expect(replies.map(({ status }) => status)).toEqual(["granted", "granted", "exceeded"]);
});

it.each([
  [undefined, true],
  ["last", true],
  ["first", false],
])("lets only the record that said `applied` overturn that: %s", (recordId, isStillUsed) => {
  const [key, limit] = [createWorkflow(toolKeyKind), createWorkflow(limitKind)];
  for (const [workflow, claim] of [
    [key, createKeyClaim(1)],
    [limit, createLimitClaim(1, 5, 10, 1000)],
  ]) {
    workflow.send({ type: "claim", claim });
    workflow.send({ type: "settle", claim, outcome: "applied", recordId: "first", write: {} });
    workflow.send({ type: "settle", claim, outcome: "not_applied", recordId });
  }
  expect([Boolean(key.state.used), getUsedAmount(limit.state) > 0]).toEqual([isStillUsed, isStillUsed]);
});

it("keeps a busy limit's state small, and never counts less than its window holds", () => {
  const workflow = createWorkflow(limitKind, false);
  const period = 4000;
  for (let now = 0; now < 6000; now++) {
    const claim = createLimitClaim(now, 1, 1e9, period);
    workflow.send({ type: "claim", claim }, now);
    workflow.send({ type: "settle", claim, outcome: "applied" }, now);
  }
  expect(workflow.state.spendings.length).toBeLessThan(2600);
  expect(getUsedAmount(workflow.state)).toBeGreaterThanOrEqual(period);
  expect(getUsedAmount(workflow.state)).toBeLessThanOrEqual(period * 1.001);
});

it.each([
  null,
  "claim",
  { type: "claim" },
  { type: "settle", claim: {} },
  { type: "release" },
  { type: "inspect" },
  { type: "releaseKey" },
  { type: "mark" },
])("ignores the malformed request %j", (request) => {
  for (const kind of [toolKeyKind, limitKind]) expect(createWorkflow(kind).send(request)).toEqual([]);
});
