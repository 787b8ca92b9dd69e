import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { connect } from "perdure";
import { afterAll, beforeAll, describe, expect, it } from "vitest";
import { address, collectEvents, createTestEngine } from "../support/engine.js";
import {
  collectToolStatuses,
  createApprovalHelpers,
  createPayCall,
  createPaymentAgent,
  director,
  finance1,
  finance2,
  getPaymentSummaries,
  spawnVoter,
} from "./helpers.js";

const HOUR_MS = 3_600_000;
const connection = { address, taskQueue: `outage-${randomUUID()}` };
const client = await connect(connection);
const { startAndWaitForApproval, approve, deny } = createApprovalHelpers(client);
const [slowClockVoter, fastClockVoter] = await Promise.all([
  spawnVoter(connection, -HOUR_MS),
  spawnVoter(connection, HOUR_MS),
]);
const startEngine = () => createTestEngine({ ...connection, agents: [createPaymentAgent()] });
afterAll(() => Promise.all([slowClockVoter.stop(), fastClockVoter.stop(), client.close()]));

const shortWait = { wait: "100ms" };
const basePolicy = { roles: ["finance"], expiresIn: "20s" };
const policies = {
  ignored: basePolicy,
  approved: basePolicy,
  denied: basePolicy,
  edited: { ...basePolicy, editable: true },
  skewed: basePolicy,
  belowQuorum: { ...basePolicy, quorum: 2 },
  escalated: { ...basePolicy, escalate: { after: "10s", roles: ["director"] } },
};
let suspendedRuns: Record<keyof typeof policies, Awaited<ReturnType<typeof startAndWaitForApproval>>>;

describe("while every worker is down", () => {
  beforeAll(async () => {
    const engine = await startEngine();
    const startingRuns = Object.entries(policies).map(async ([name, policy]) => [
      name,
      await startAndWaitForApproval({ policy }),
    ]);
    suspendedRuns = Object.fromEntries(await Promise.all(startingRuns).finally(() => engine.stop()));
  });

  it("stores a vote cast before expiry, regardless of the voter's clock", async () => {
    const voteResults = await Promise.all([
      approve(suspendedRuns.approved.id, finance1, shortWait),
      deny(suspendedRuns.denied.id, finance1, shortWait),
      approve(suspendedRuns.edited.id, finance1, { ...shortWait, args: createPayCall("A", 50).args }),
      approve(suspendedRuns.belowQuorum.id, finance1, shortWait),
      fastClockVoter
        .castVote("approve", suspendedRuns.skewed.id, finance1, shortWait.wait)
        .then(({ status }) => status),
    ]);
    expect(voteResults).toEqual(Array(5).fill("unconfirmed"));
  });

  it("accepts a vote from an escalation role after the escalation delay", async () => {
    const { id, request } = suspendedRuns.escalated;
    await sleep(Date.parse(request.requestedAt) + 10_010 - Date.now());
    expect(await approve(id, director, shortWait)).toBe("unconfirmed");
  });

  it("expires approval requests and rejects late votes, regardless of the voter's clock", async () => {
    await sleep(
      Math.max(...Object.values(suspendedRuns).map(({ request }) => Date.parse(request.expiresAt!))) + 10 - Date.now(),
    );
    expect(await Array.fromAsync(client.approvals.list())).toEqual([]);
    expect(await approve(suspendedRuns.belowQuorum.id, finance2)).toBe("expired");
    expect(await slowClockVoter.castVote("approve", suspendedRuns.ignored.id, finance1)).toMatchObject({
      code: "expired",
    });
    expect(await client.approvals.get(suspendedRuns.ignored.id)).toMatchObject({ status: "expired" });
    expect(await client.approvals.get(suspendedRuns.approved.id)).toMatchObject({ status: "pending" });
  });
});

describe("after a worker restarts", () => {
  beforeAll(async () => (await startEngine()).stop);

  it.each([
    ["ignored", "expired", []],
    ["belowQuorum", "expired", []],
    ["denied", "denied", []],
    ["approved", "ok", ["A 500"]],
    ["skewed", "ok", ["A 500"]],
    ["escalated", "ok", ["A 500"]],
    ["edited", "ok", ["A 50"]],
  ])("the %s call ends with status %s", async (name, status, expectedPayments) => {
    const { run } = suspendedRuns[name];
    expect(await collectToolStatuses(run)).toEqual([status]);
    expect(getPaymentSummaries(run)).toEqual(expectedPayments);
  });

  it("the events record the time the vote was cast, and the escalation that made the voter eligible", async () => {
    const { run, request } = suspendedRuns.escalated;
    const [vote] = await collectEvents(run, "approval.voted");
    expect(Date.parse(vote!.at)).toBeLessThan(Date.parse(request.expiresAt!));
    expect(await collectEvents(run, "approval.escalated")).toHaveLength(1);
  });
});
