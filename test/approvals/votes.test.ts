import { afterAll, describe, expect, it } from "vitest";
import { collectEvents, createTestEngine, waitForEvent } from "../support/engine.js";
import { temporalClient } from "../support/temporal-client.js";
import {
  collectToolResults,
  collectToolStatuses,
  createApprovalHelpers,
  createPayCall,
  createPaymentAgent,
  createUser,
  director,
  finance1,
  finance2,
  finance3,
  getPaymentSummaries,
  getPayments,
  requester,
  waitForApprovalRequests,
} from "./helpers.js";

const engine = await createTestEngine({ agents: [createPaymentAgent()] });
const { client } = engine;
const { startAndWaitForApproval, startRun, approve, deny } = createApprovalHelpers(client);
afterAll(() => engine.stop());

const roles = ["finance"];

describe.concurrent("a vote", () => {
  it("applies to only one of two calls to the same tool", async () => {
    const run = await startRun({ policy: true }, [[createPayCall("A"), createPayCall("B")]]);
    const [a, b] = await waitForApprovalRequests(run, 2);
    expect(await deny(a.id, finance1, { note: "Already paid." })).toBe("denied");
    expect(await approve(b.id, finance1)).toBe("approved");
    expect(await collectToolResults(run)).toMatchObject([
      { status: "denied", content: "A person denied this call, so nothing ran. Their note: Already paid." },
      { status: "ok", content: "Paid 500." },
    ]);
    expect(getPaymentSummaries(run)).toEqual(["B 500"]);
  });

  it("is not awaited by a sibling call that needs no approval", async () => {
    const { run, id } = await startAndWaitForApproval({ largeAmountPolicy: true }, [
      [createPayCall("A", 5000), createPayCall("B", 5)],
    ]);
    await waitForEvent(run, "tool.completed");
    expect(getPaymentSummaries(run)).toEqual(["B 5"]);
    await approve(id, finance1);
    expect(await collectToolStatuses(run)).toEqual(["ok", "ok"]);
  });

  it("is rejected for an approval ID that is not pending", async () => {
    const { run, id } = await startAndWaitForApproval({ policy: true });
    for (const unknownId of [`${run.id}~2`, run.id, "no-such-run~1", "~1", ""]) {
      expect(await approve(unknownId, finance1)).toBe("not_pending");
      await expect(client.approvals.get(unknownId)).rejects.toMatchObject({ code: "not_found" });
    }
    await approve(id, finance1);
    await run.result();
    await expect(client.approvals.deny(id, { user: finance2 })).rejects.toThrow("already approved by finance-1");
    expect(await client.approvals.get(id)).toMatchObject({ status: "approved", votes: [{ user: finance1 }] });
  });

  it("requires a policy role, and cannot be an approval by the requester", async () => {
    const { run, id } = await startAndWaitForApproval({ policy: { roles } });
    expect(await approve(id, createUser("intern-1", "support"))).toBe("forbidden");
    expect(await deny(id, { id: "intern-2" })).toBe("forbidden");
    expect(await approve(id, requester)).toBe("forbidden");
    expect(await client.approvals.get(id)).toMatchObject({ status: "pending", votes: [] });
    expect(await deny(id, requester)).toBe("denied");
    expect(await collectToolStatuses(run)).toEqual(["denied"]);
  });

  it("is accepted from the requester if allowSelf is set", async () => {
    expect(await approve((await startAndWaitForApproval({ policy: { allowSelf: true } })).id, requester)).toBe(
      "approved",
    );
  });

  it("counts once towards the quorum when sent repeatedly", async () => {
    const { run, id } = await startAndWaitForApproval({ policy: { roles, quorum: 2 } });
    expect(await Promise.all([1, 2, 3].map(() => approve(id, finance1)))).toEqual(["counted", "counted", "counted"]);
    expect((await client.approvals.get(id)).votes).toHaveLength(1);
    expect(await approve(id, finance2)).toBe("approved");
    await run.result();
    expect(getPayments(run)).toMatchObject([{ approvedBy: ["finance-1", "finance-2"] }]);
  });

  it("to deny closes the approval request, regardless of earlier approvals", async () => {
    const { run, id } = await startAndWaitForApproval({ policy: { quorum: 3 } });
    const voteResults = [await approve(id, finance1), await approve(id, finance2), await deny(id, finance1)];
    expect([...voteResults, await approve(id, finance3)]).toEqual(["counted", "counted", "denied", "not_pending"]);
    expect(await collectToolStatuses(run)).toEqual(["denied"]);
  });

  it("is accepted from an escalation role only after escalation", async ({ expect }) => {
    const createEscalatingContext = (after) => ({ policy: { roles, escalate: { after, roles: ["director"] } } });
    const [unescalated, escalated] = await Promise.all([
      startAndWaitForApproval(createEscalatingContext("1 hour")),
      startAndWaitForApproval(createEscalatingContext("1s")),
    ]);
    expect(await approve(unescalated.id, director)).toBe("forbidden");
    await waitForEvent(escalated.run, "approval.escalated");
    const listPending = async () =>
      (await Array.fromAsync(client.approvals.list({ role: "director" }))).map(({ id }) => id);
    await expect.poll(listPending).toContain(escalated.id);
    expect(await listPending()).not.toContain(unescalated.id);
    expect(await approve(escalated.id, director)).toBe("approved");
  });

  it("is rejected after the approval request expires", async () => {
    const { run, id } = await startAndWaitForApproval({ policy: { expiresIn: "1s" } });
    expect(await collectToolResults(run)).toMatchObject([
      { status: "expired", content: "Nobody approved this call before its request expired, so nothing ran." },
    ]);
    expect(await approve(id, finance1)).toBe("expired");
    expect(getPaymentSummaries(run)).toEqual([]);
  });

  it("is recorded while the run is paused, and the call executes only after resume", async () => {
    const context = { policy: true, largeAmountPolicy: { expiresIn: "3s" } };
    const run = await startRun(context, [[createPayCall("A"), createPayCall("B", 5000)]]);
    const [{ id }] = await waitForApprovalRequests(run, 2);
    await run.pause();
    expect(await approve(id, finance1)).toBe("approved");
    await waitForEvent(run, "approval.decided", ({ outcome }) => outcome === "expired");
    expect(await run.describe()).toMatchObject({ status: "paused", approvals: [] });
    expect(getPaymentSummaries(run)).toEqual([]);
    await run.resume();
    expect(await collectToolStatuses(run)).toEqual(["ok", "expired"]);
  });

  it("does not execute the call if the paused run is then cancelled", async () => {
    const { run, id } = await startAndWaitForApproval({ policy: true });
    await run.pause();
    await approve(id, finance1);
    await run.cancel();
    expect(await collectToolStatuses(run)).toEqual(["cancelled"]);
    expect(getPaymentSummaries(run)).toEqual([]);
  });

  it("is validated by the client before it is sent", async () => {
    const { id } = await startAndWaitForApproval({ policy: true });
    const invalidOptions = [{ user: undefined }, { note: 5 }, { note: "x".repeat(20_000) }, { arguments: {} }];
    for (const options of invalidOptions)
      await expect(approve(id, finance1, options)).rejects.toMatchObject({ code: "invalid" });
  });

  it("sent as a raw signal is ignored if it is malformed or unauthorized", async () => {
    const { run, id } = await startAndWaitForApproval({ policy: { roles } });
    const handle = temporalClient.workflow.getHandle(run.id);
    const voteSignal = { id: "raw", approvalId: id, decision: "approve", user: finance1 };
    const changes = [
      { decision: "reject" },
      { user: null },
      { user: { id: "x", roles: "finance" } },
      { user: requester },
    ];
    for (const payload of [null, ...changes.map((change) => ({ ...voteSignal, ...change }))])
      await handle.signal("vote", payload);
    expect(await deny(id, finance2)).toBe("denied");
    expect(await collectEvents(run, "approval.voted")).toHaveLength(1);
  });
});

describe.concurrent("an approval request", () => {
  it("is removed from the pending list when its run is cancelled", async ({ expect }) => {
    const { run, id } = await startAndWaitForApproval({ policy: true }, [[createPayCall("A"), createPayCall("B")]]);
    const listPending = async () =>
      (await Array.fromAsync(client.approvals.list())).filter(({ runId }) => runId === run.id);
    await expect.poll(listPending).toHaveLength(2);
    await run.cancel();
    await expect(run.result()).rejects.toMatchObject({ code: "cancelled" });
    expect(await Array.fromAsync(client.approvals.list({ runId: run.id }))).toEqual([]);
    await expect.poll(listPending).toEqual([]);
    const cancelled = { status: "cancelled", content: "This call was cancelled, so nothing ran." };
    expect(await collectToolResults(run)).toMatchObject([cancelled, cancelled]);
    expect(await approve(id, finance1)).toBe("not_pending");
  });

  it("is not created for an invalid policy, and the call is blocked", async () => {
    for (const policy of [{ role: "finance" }, { roles: [] }, { quorum: 0 }, { expiresIn: "soon" }, "yes"]) {
      const run = await startRun({ policy });
      expect(await collectToolResults(run)).toMatchObject([{ status: "blocked", error: { type: "PerdureError" } }]);
      expect(getPaymentSummaries(run)).toEqual([]);
    }
  });

  it("records the requester, the model's proposal, each vote's arguments and the execution", async () => {
    const { run, id } = await startAndWaitForApproval({ policy: { quorum: 2, editable: true, summary: "Pay A" } });
    const [proposed, edited] = [createPayCall("A").args, createPayCall("A", 50).args];
    await approve(id, finance1, { args: edited, note: "A typo." });
    await approve(`${run.id}~2`, finance2);
    expect(await Array.fromAsync(run.events())).toMatchObject([
      { type: "run.started", user: requester },
      { type: "model.completed", provider: "scripted", model: "scripted", calls: [{ args: proposed }] },
      {
        type: "approval.requested",
        approval: { id, args: proposed, requestedBy: requester, policy: { summary: "Pay A" } },
      },
      { type: "approval.requested", approval: { replaces: id, args: edited, proposedArgs: proposed } },
      { type: "approval.voted", user: finance1, args: edited, edited: true, note: "A typo." },
      { type: "approval.voted", user: finance2, args: edited },
      { type: "approval.decided", outcome: "approved", args: edited },
      { type: "tool.started", args: edited, approvedBy: [finance1, finance2] },
      { type: "tool.completed", status: "ok" },
      { type: "model.completed" },
      { type: "run.completed" },
    ]);
  });
});
