// Books an invoice, pays it once it is approved, and waits for the bank. A denial or a bounce undoes the earlier steps.
import { agent, type ToolContext, ToolError, tool, waitForEvent } from "perdure";
import { z } from "zod";
import { model } from "./model.js";
import { Accounts, Bank, formatDollars, getInvoiceKey, invoiceSchema } from "./services.js";

const FINANCE_THRESHOLD_CENTS = 1_000_000;
const SUPPLIER_DAILY_MAX_CENTS = 2_000_000;

export const deps = { accounts: new Accounts(), bank: new Bank() };

type Context = ToolContext<typeof deps>;

const bookInvoice = tool({
  name: "book_invoice",
  description: "Record an invoice in the accounts.",
  input: invoiceSchema,
  key: getInvoiceKey,
  run(invoice, { deps: { accounts } }: Context) {
    if (!accounts.ibans.has(invoice.supplier)) throw new ToolError(`${invoice.supplier} is not a known supplier.`);
    accounts.bookedKeys.add(getInvoiceKey(invoice));
    return "Booked.";
  },
  compensate: (invoice, _result, ctx) => ctx.deps.accounts.bookedKeys.delete(getInvoiceKey(invoice)),
});

const payInvoice = tool({
  name: "pay_invoice",
  description: "Send the transfer for a booked invoice.",
  input: invoiceSchema,
  // One payment for each invoice, however many runs ask for it.
  key: getInvoiceKey,
  approval: ({ invoiceId, supplier, cents }, ctx: Context) => ({
    summary: `Pay ${supplier} ${formatDollars(cents)} for ${invoiceId}`,
    stages: [{ roles: ["manager"] }, ...(cents > FINANCE_THRESHOLD_CENTS ? [{ roles: ["finance"], quorum: 2 }] : [])],
    // If the account changes before the transfer, the request is reopened with no votes.
    evidence: ctx.deps.accounts.ibans.get(supplier),
    expiresIn: "10 days",
  }),
  limits: [
    {
      name: "supplier-daily",
      key: ({ supplier }) => supplier,
      amount: ({ cents }) => cents,
      max: SUPPLIER_DAILY_MAX_CENTS,
      period: "1 day",
      approval: { roles: ["cfo"] },
    },
  ],
  // To the account that the approvers saw.
  run: (invoice, { deps, evidence, idempotencyKey, runId }: Context) =>
    deps.bank.sendTransfer({ ...invoice, iban: evidence as string, reference: idempotencyKey, runId }),
  // After a crash, asks the bank instead of paying again.
  verify(_invoice, ctx) {
    const transfer = ctx.deps.bank.findTransfer(ctx.idempotencyKey);
    return transfer ? { outcome: "applied", result: transfer } : { outcome: "not_applied" };
  },
  compensate: (_invoice, { transferId }, ctx) => ctx.deps.bank.voidTransfer(transferId),
});

const awaitBank = tool({
  name: "await_bank",
  description: "Wait up to 3 days for the bank to confirm a transfer.",
  input: z.object({ transferId: z.string() }),
  effect: "read",
  run: ({ transferId }) => waitForEvent(`transfer:${transferId}`, { timeout: "3 days" }),
});

export const payables = agent({
  name: "payables",
  model,
  instructions: `Book the invoice, pay it, and wait until the bank confirms the transfer.
If the payment had already been made, report a duplicate and do not wait. If a step is refused, hold the invoice.`,
  tools: [bookInvoice, payInvoice, awaitBank],
  output: z.object({ status: z.enum(["paid", "duplicate", "held"]) }),
  compensateOn: ["failed", "cancelled", "denied"],
});
