import { afterAll, describe, expect, it, vi } from "vitest";
import { startWebhook } from "../../examples/payables/webhook.js";
import { parseJsonLines, runCliOnTaskQueue } from "../support/cli-fixture.js";
import { createTestEngine, waitForEvent } from "../support/engine.js";
import { waitUntilPassing } from "../waits/support.js";
import { createApprovalHelpers, createUser, finance1, finance2, waitForApprovalRequest } from "./helpers.js";

// Without an API key the example uses its scripted model and calls no provider.
vi.stubEnv("MISTRAL_API_KEY", "");
const { deps, payables } = await import("../../examples/payables/app.js");

const engine = await createTestEngine({ agents: [payables], deps });
const { client } = engine;
const { approve } = createApprovalHelpers(client);
const webhook = await startWebhook(client);
afterAll(() => Promise.all([webhook[Symbol.dispose](), engine.stop()]));

const manager = createUser("manager-1", "manager");
const listTransfers = ({ invoiceId }) => deps.bank.transfers.filter((transfer) => transfer.invoiceId === invoiceId);

async function postInvoice(invoice: object, channel = "email") {
  const response = await webhook.postJson(`/invoices/${channel}`, invoice);
  return client.run(((await response.json()) as { runId: string }).runId);
}

async function postConfirmation(run, status: string) {
  await waitForEvent(run, "tool.suspended");
  const transfer = deps.bank.transfers.find(({ runId }) => runId === run.id);
  expect((await webhook.postJson("/bank", { ...transfer, status })).status).toBe(202);
}

async function payInvoice(invoice: object, status = "settled") {
  const run = await postInvoice(invoice);
  await approve((await waitForApprovalRequest(run)).id, manager);
  await postConfirmation(run, status);
  return run;
}

const waitForCompensation = (run) =>
  waitUntilPassing(async () => expect((await run.describe()).compensation?.status).toBe("completed"));

describe("the payables example", { timeout: 120_000 }, () => {
  it("pays once for an invoice that arrives by two channels at once, and again later", async () => {
    const invoice = { invoiceId: "INV-1", supplier: "northern-paper", cents: 48_000 };
    const [first, second] = await Promise.all([postInvoice(invoice), postInvoice(invoice, "portal")]);
    expect(second.id).toBe(first.id);
    await approve((await waitForApprovalRequest(first)).id, manager);
    await postConfirmation(first, "settled");
    expect((await first.result()).output).toEqual({ status: "paid" });
    expect((await (await postInvoice(invoice)).result()).output).toEqual({ status: "duplicate" });
    expect((await (await postInvoice({ ...invoice, cents: 1 })).result()).output).toEqual({ status: "held" });
    expect(listTransfers(invoice)).toHaveLength(1);
  });

  it("responds with 400 to an invalid body, and holds an unknown supplier's invoice", async () => {
    const invoice = { invoiceId: "INV-2", supplier: "unknown", cents: 100 };
    expect((await webhook.postJson("/invoices/email", { ...invoice, invoiceId: "INV\n2" })).status).toBe(400);
    expect((await webhook.postJson("/bank", { status: "settled" })).status).toBe(400);
    expect((await (await postInvoice(invoice)).result()).output).toEqual({ status: "held" });
  });

  it("undoes a bounced transfer, also after its run has ended, and can then pay the invoice again", async () => {
    const invoice = { invoiceId: "INV-3", supplier: "city-couriers", cents: 92_000 };
    const first = await payInvoice(invoice, "bounced");
    await waitForCompensation(first);
    expect(deps.accounts.bookedKeys).not.toContain("city-couriers/inv-3");
    const second = await payInvoice(invoice);
    expect((await second.result()).output).toEqual({ status: "paid" });
    await postConfirmation(first, "bounced");
    expect(listTransfers(invoice).map(({ isVoid }) => isVoid)).toEqual([true, undefined]);
    await postConfirmation(second, "bounced");
    await waitForCompensation(second);
    expect(listTransfers(invoice).map(({ isVoid }) => isVoid)).toEqual([true, true]);
    expect(await client.getLimit("supplier-daily", invoice.supplier)).toMatchObject({ used: 0 });
    expect(await Array.fromAsync(client.inDoubtCalls.list())).toEqual([]);
  });

  it("pays to the approved account when the CFO lets a payment exceed the daily limit", async () => {
    const invoice = { invoiceId: "INV-4", supplier: "northern-paper", cents: 2_500_000 };
    const run = await postInvoice(invoice);
    const { id, evidence } = await waitForApprovalRequest(run);
    for (const user of [manager, finance1, finance2]) await approve(id, user);
    await approve((await waitForApprovalRequest(run, 2)).id, createUser("cfo-1", "cfo"));
    await postConfirmation(run, "settled");
    expect(listTransfers(invoice)).toMatchObject([{ iban: evidence }]);
  });

  it("needs a manager and then two people from finance for a large amount, and exports the trail", async () => {
    const invoice = { invoiceId: "INV-5", supplier: "harbour-steel", cents: 1_840_000 };
    const run = await postInvoice(invoice, "portal");
    const { id, callId } = await waitForApprovalRequest(run);
    const voteResults: string[] = [];
    for (const user of [finance1, manager, finance1, finance1, finance2])
      voteResults.push(await approve(id, user, { note: "Goods received." }));
    expect(voteResults).toEqual(["forbidden", "counted", "counted", "counted", "approved"]);
    await postConfirmation(run, "settled");
    await run.result();

    await waitUntilPassing(async () =>
      expect(await Array.fromAsync(client.runs({ status: "completed" }))).toContainEqual(
        expect.objectContaining({ id: run.id }),
      ),
    );
    const { code, stdout } = await runCliOnTaskQueue(engine.taskQueue, "export", "--since", "1 hour");
    expect(code).toBe(0);
    const lines = parseJsonLines(stdout).filter(({ runId }) => runId === run.id);
    for (const line of lines)
      expect(line).toMatchObject({ agent: "payables", at: expect.stringMatching(/^\d{4}-.*Z$/) });
    expect(lines[0]).toMatchObject({ type: "run.started", user: { id: "portal" }, input: invoice });
    const createVote = (user, stage) => ({
      type: "approval.voted",
      user,
      stage,
      args: invoice,
      note: "Goods received.",
    });
    expect(lines.filter((line) => (line.callId ?? line.approval?.callId) === callId)).toMatchObject([
      { type: "key.claimed", key: "harbour-steel/inv-5" },
      { type: "approval.requested", approval: { args: invoice, evidence: "GB00 HSTL 0000 2222" } },
      createVote(manager, 1),
      { type: "approval.advanced" },
      createVote(finance1, 2),
      createVote(finance2, 2),
      { type: "approval.decided", outcome: "approved" },
      { type: "limit.reserved", limit: { amount: invoice.cents } },
      { type: "tool.started", args: invoice, approvedBy: [manager, finance1, finance2] },
      { type: "tool.completed", status: "ok" },
    ]);
  });
});
