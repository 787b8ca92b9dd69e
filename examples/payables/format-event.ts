import type { Approval, RunEvent } from "perdure";
import { formatDollars } from "./services.js";

/** Returns a sentence for an event of the audit trail, or `undefined` if finance would not care about it. */
export function formatEvent(event: RunEvent): string | undefined {
  switch (event.type) {
    case "approval.requested":
      return formatRequest(event.approval);
    case "approval.voted":
      return `${event.user.id} ${event.decision === "approve" ? "approves" : "denies"}.`;
    case "tool.resolved":
      return "The call to the bank crashed. The bank has the transfer, so it is not sent again.";
    case "tool.completed":
      if (event.name === "book_invoice") return event.duplicateOf ? "Already booked." : "Booked.";
      if (event.name !== "pay_invoice" || event.status !== "ok") return undefined;
      return event.duplicateOf ? "Already paid: no money moves." : "Transfer sent.";
    case "tool.compensated":
      return `Undone: the ${event.call.tool === "pay_invoice" ? "payment" : "booking"}.`;
    default:
      return undefined;
  }
}

function formatRequest({ limit, evidence, previousEvidence }: Approval): string {
  if (limit)
    return `${limit.key} has had ${formatDollars(limit.used)} of its daily ${formatDollars(limit.max)}, so the CFO is asked.`;
  if (previousEvidence)
    return `The account has changed from ${previousEvidence} to ${evidence}, so approval starts again.`;
  return `Approval is requested, for account ${evidence}.`;
}
