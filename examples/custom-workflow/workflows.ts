// A custom Temporal workflow. It runs in Temporal's sandbox, so it imports only the types of the app.
import { proxyActivities } from "@temporalio/workflow";
import { ask, invoke } from "perdure/workflow";
import type * as activities from "./activities.js";
import type { drafter, lookupOrder } from "./app.js";

const { loadTicket, sendMail } = proxyActivities<typeof activities>({ startToCloseTimeout: "1 minute" });

export async function answerComplaint(ticketId: string): Promise<"sent" | "dropped"> {
  const { from, orderId, complaint } = await loadTicket(ticketId);
  const order = await invoke<typeof lookupOrder>("lookup_order", { orderId });
  const { output: draft } = await invoke<typeof drafter>("drafter", { complaint, order });
  const answer = await ask(`Send this reply about the ${order.item}? ${draft.body}`, {
    options: ["send", "drop"],
    roles: ["lead"],
    expiresIn: "2 days",
  });
  if (answer !== "send") return "dropped";
  await sendMail(from, draft.subject, draft.body);
  return "sent";
}
