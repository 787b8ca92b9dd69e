import type { ScriptedRequest, ScriptedStep } from "perdure/testing";
import { chooseModel, parseJsonInput } from "../choose-model.js";
import type { Invoice } from "./invoices.js";

const createCall = (name: string, args: object): { calls: { name: string; args: object }[] } => ({
  calls: [{ name, args }],
});

/** Follows the agent's instructions, from the latest tool result. */
export const script: ScriptedStep[] = [
  (request: ScriptedRequest) => {
    const { invoiceId, cents } = parseJsonInput<Invoice>(request);
    const reminder = createCall("send_reminder", { invoiceId, text: `${invoiceId} (${cents} cents) is overdue.` });
    const createCloseCall = (status: string) => createCall("close_invoice", { invoiceId, status });
    const last = request.messages.findLast(({ role }) => role === "tool");
    if (!last) return reminder;
    if (last.name === "close_invoice") return { text: last.text };
    if (last.name === "send_reminder")
      return last.text === "Sent." ? createCall("await_customer", { invoiceId }) : createCloseCall("unpaid");
    const { key, data, answer } = JSON.parse(last.text);
    if (key === `paid:${invoiceId}`) return createCloseCall("paid");
    if (key === `reply:${invoiceId}`) {
      const question = `The customer disputes ${invoiceId}: "${data.text}" What should we do?`;
      return createCall("ask_question", { question, options: ["waive", "collect"] });
    }
    return answer === "waive" ? createCloseCall("waived") : reminder;
  },
];

export const model = await chooseModel(script);
