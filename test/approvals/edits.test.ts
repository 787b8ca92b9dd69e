import { afterAll, describe, expect, it } from "vitest";
import { z } from "zod";
import { createTestEngine, waitForEvent } from "../support/engine.js";
import {
  collectToolResults,
  createApprovalHelpers,
  createPayCall,
  createPaymentAgent,
  createPayTool,
  director,
  finance1,
  finance2,
  finance3,
  getPaymentSummaries,
  getPayments,
  paymentSchema,
  waitForApprovalRequest,
} from "./helpers.js";

const centsSchema = paymentSchema.extend({
  amount: z.number().transform((dollars) => dollars * 100),
  currency: z.string().default("USD"),
});
const engine = await createTestEngine({
  agents: [createPaymentAgent(), createPaymentAgent({ name: "cents", tools: [createPayTool({ input: centsSchema })] })],
});
const { client } = engine;
const { startAndWaitForApproval, approve } = createApprovalHelpers(client);
afterAll(() => engine.stop());

const roles = ["finance"];

describe.concurrent("an argument edit", () => {
  const editablePolicy = { roles, editable: true };
  const createAmountEdit = (value, overrides = {}) => ({ args: createPayCall("A", value, overrides).args });

  it("executes the call with the new arguments, and reports the change to the model", async () => {
    const { run, id } = await startAndWaitForApproval({ policy: editablePolicy });
    expect(await approve(id, finance1, createAmountEdit(50))).toBe("approved");
    expect((await collectToolResults(run))[0].content).toMatch(/amount from 500 to 50\.\s+Paid 50\./);
    expect(getPaymentSummaries(run)).toEqual(["A 50"]);
  });

  it("is rejected if it is invalid or has an unknown key, and the approval request stays pending", async () => {
    const { run, id } = await startAndWaitForApproval({ policy: editablePolicy });
    for (const edit of [
      createAmountEdit(-1),
      createAmountEdit("50"),
      createAmountEdit(500, { amuont: 50 }),
      { args: {} },
      { args: null },
    ]) {
      expect(await approve(id, finance1, edit)).toBe("invalid_args");
    }
    expect(await client.approvals.get(id)).toMatchObject({ status: "pending", args: { amount: 500 }, votes: [] });
    expect(await approve(id, finance1)).toBe("approved");
    await run.result();
    expect(getPaymentSummaries(run)).toEqual(["A 500"]);
  });

  it("is forbidden unless the policy is editable, but unchanged arguments are accepted", async () => {
    const { id } = await startAndWaitForApproval({ policy: { roles } });
    expect(await approve(id, finance1, createAmountEdit(50))).toBe("forbidden");
    expect(await approve(id, finance1, createAmountEdit(500))).toBe("approved");
  });

  it("clears earlier votes, and rejects votes on the replaced approval request", async () => {
    const { run, id } = await startAndWaitForApproval({ policy: { ...editablePolicy, quorum: 2 } });
    await approve(id, finance1);
    const edit = await client.approvals.approve(id, { user: finance2, ...createAmountEdit(900), wait: "1 minute" });
    expect(edit).toEqual({ status: "counted", approvalId: `${run.id}~2` });
    await expect(client.approvals.approve(id, { user: finance3 })).rejects.toThrow(`is now "${edit.approvalId}"`);
    expect(await client.approvals.get(id)).toMatchObject({ status: "replaced", replacedBy: edit.approvalId });
    expect(await approve(edit.approvalId, finance3)).toBe("approved");
    await run.result();
    expect(getPayments(run)).toMatchObject([{ args: { amount: 900 }, approvedBy: ["finance-2", "finance-3"] }]);
  });

  it("requires a new approval if the new arguments select a stricter policy", async () => {
    const { run, id } = await startAndWaitForApproval({
      policy: editablePolicy,
      largeAmountPolicy: { roles: ["director"] },
    });
    expect(await approve(id, finance1, createAmountEdit(5000))).toBe("counted");
    const secondRequest = await waitForApprovalRequest(run, 2);
    expect(secondRequest).toMatchObject({ args: { amount: 5000 }, policy: { roles: ["director"] } });
    expect(await approve(secondRequest.id, finance2)).toBe("counted");
    expect(await approve(secondRequest.id, director)).toBe("approved");
    await run.result();
    expect(getPaymentSummaries(run)).toEqual(["A 5000"]);
  });

  it("keeps the original policy if the new arguments would need no approval", async () => {
    const { run, id } = await startAndWaitForApproval(
      { largeAmountPolicy: { ...editablePolicy, quorum: 2, summary: "Pay 5,000" } },
      [[createPayCall("A", 5000)]],
    );
    expect(await approve(id, finance1, createAmountEdit(999))).toBe("counted");
    expect((await waitForApprovalRequest(run, 2)).policy).toEqual({ ...editablePolicy, quorum: 2 });
  });

  it("restarts escalation under a stricter policy", async () => {
    const largeAmountPolicy = { roles: ["director"], escalate: { after: 1, roles } };
    const { run, id } = await startAndWaitForApproval({
      policy: { ...editablePolicy, escalate: { after: 1, roles: ["lead"] } },
      largeAmountPolicy,
    });
    await waitForEvent(run, "approval.escalated");
    expect(await approve(id, finance1, createAmountEdit(5000))).toBe("counted");
    await waitForEvent(run, "approval.escalated", ({ approvalId }) => approvalId === `${run.id}~2`);
    expect(await approve(`${run.id}~2`, finance2)).toBe("approved");
  });

  it("is accepted from an escalation role after escalation", async () => {
    const { run, id } = await startAndWaitForApproval({
      policy: { ...editablePolicy, escalate: { after: 1, roles: ["director"] } },
    });
    await waitForEvent(run, "approval.escalated");
    expect(await approve(id, director, createAmountEdit(50))).toBe("approved");
  });

  it("is validated against a transforming schema, and transformed once", async () => {
    const { run, id, request } = await startAndWaitForApproval(
      { policy: editablePolicy },
      [[createPayCall("A", 5, { urgent: true })]],
      "cents",
    );
    expect(request.args).toEqual({ invoice: "A", amount: 5, currency: "USD" });
    expect(await approve(id, finance1, createAmountEdit(5, { amuont: 2 }))).toBe("invalid_args");
    expect(await approve(id, finance1, createAmountEdit(2))).toBe("approved");
    await run.result();
    expect(getPaymentSummaries(run)).toEqual(["A 200"]);
  });
});
