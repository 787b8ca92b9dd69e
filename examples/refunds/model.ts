import type { ScriptedRequest } from "perdure/testing";
import { chooseModel, getLastToolResult, getUserText } from "../choose-model.js";

const findOrderId = (request: ScriptedRequest): string | undefined => /A-\d+/.exec(getUserText(request))?.[0];

export const model = await chooseModel([
  (request) => {
    const orderId = findOrderId(request);
    if (!orderId) return { text: "Which order is this about? Its number looks like A-1003." };
    return {
      text: "I'll check the order and our policy.",
      calls: [{ name: "lookup_order", args: { orderId } }, { name: "refund_policy" }],
    };
  },
  (request) => {
    const cents = /delivered, (\d+) cents/.exec(getLastToolResult(request, "lookup_order"))?.[1];
    if (!cents) return { text: "I can't find a delivered order with that number, so I can't refund it yet." };
    return { calls: [{ name: "issue_refund", args: { orderId: findOrderId(request), cents: Number(cents) } }] };
  },
  (request) => {
    const amount = /Refunded (\$[\d.]+)/.exec(getLastToolResult(request, "issue_refund"))?.[1];
    const outcome = amount ? `I've refunded ${amount} to your card.` : "I wasn't able to refund it; we'll be in touch.";
    return { text: `I'm sorry about order ${findOrderId(request)}. ${outcome}` };
  },
]);
