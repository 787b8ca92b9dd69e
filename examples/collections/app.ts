// Chases overdue invoices: a reminder, up to 7 days for a payment or a reply, and a question for a person about a dispute.
import {
  agent,
  type BatchContext,
  batch,
  createQuestionTool,
  type ToolContext,
  ToolError,
  tool,
  waitForEvent,
} from "perdure";
import { z } from "zod";
import { InvoiceRepository } from "./invoices.js";
import { model } from "./model.js";

const MAX_REMINDERS = 3;

export const deps = { invoices: new InvoiceRepository() };

type Deps = typeof deps;

const status = z.enum(["paid", "waived", "unpaid"]);

const sendReminder = tool({
  name: "send_reminder",
  description: "Email the customer about an overdue invoice.",
  input: z.object({ invoiceId: z.string(), text: z.string() }),
  effect: "idempotent",
  run(reminder, { deps: { invoices }, idempotencyKey }: ToolContext<Deps>) {
    if (!invoices.reminders.has(idempotencyKey) && invoices.countReminders(reminder.invoiceId) >= MAX_REMINDERS)
      throw new ToolError(`${reminder.invoiceId} has had its ${MAX_REMINDERS} reminders.`);
    invoices.reminders.set(idempotencyKey, reminder);
    return "Sent.";
  },
});

const awaitCustomer = tool({
  name: "await_customer",
  description: "Wait up to 7 days for the invoice's payment, or for the customer's reply.",
  input: z.object({ invoiceId: z.string() }),
  effect: "read",
  run: ({ invoiceId }) => waitForEvent([`paid:${invoiceId}`, `reply:${invoiceId}`], { timeout: "7 days" }),
});

const closeInvoice = tool({
  name: "close_invoice",
  description: "Take the invoice off the collections list.",
  input: z.object({ invoiceId: z.string(), status }),
  effect: "idempotent",
  run({ invoiceId, status }, { deps: { invoices } }: ToolContext<Deps>) {
    invoices.closedIds.add(invoiceId);
    return { status };
  },
});

export const collector = agent({
  name: "collector",
  model,
  instructions: `Collect the overdue invoice. Send a reminder, then wait for the customer. If they stay silent, follow up,
with at most ${MAX_REMINDERS} reminders in all. If they dispute it, ask the account manager whether to "waive" or "collect" it.
Finally, close the invoice.`,
  tools: [
    sendReminder,
    awaitCustomer,
    closeInvoice,
    createQuestionTool({ roles: ["account-manager"], expiresIn: "5 days" }),
  ],
  output: z.object({ status }),
});

export const nightly = batch({
  name: "nightly",
  agent: collector,
  // An invoice that an earlier night is still chasing has an open run with its key, and is skipped.
  items: (ctx: BatchContext<Deps>) =>
    ctx.deps.invoices.listOverdue().map((invoice) => ({ key: invoice.invoiceId, input: invoice })),
});

export const nightlySchedule = { cron: "0 2 * * *", timezone: "Europe/Paris", batch: nightly };
