// A support agent that issues refunds. Try: npx perdure run examples/refunds/app.ts "Order A-1003 arrived broken."
import { agent, type ToolContext, ToolError, tool, toolResult } from "perdure";
import { z } from "zod";
import { model } from "./model.js";
import { formatDollars, OrderService } from "./order-service.js";

export const deps = { orders: new OrderService() };

type Context = ToolContext<typeof deps>;

const lookupOrder = tool({
  name: "lookup_order",
  description: "Fetch an order.",
  input: z.object({ orderId: z.string() }),
  effect: "read",
  run({ orderId }, ctx: Context) {
    const order = ctx.deps.orders.findOrder(orderId);
    if (!order) throw new ToolError(`There is no order ${orderId}.`);
    return toolResult({ content: `${order.item}, ${order.status}, ${order.cents} cents`, ui: { order } });
  },
});

const refundPolicy = tool({
  name: "refund_policy",
  description: "Read the rules on refunds.",
  input: z.object({}),
  effect: "read",
  run: () => "An order that was delivered damaged is refunded in full.",
});

const issueRefund = tool({
  name: "issue_refund",
  description: "Refund an order.",
  input: z.object({ orderId: z.string(), cents: z.int().positive() }),
  effect: "idempotent",
  approval: ({ orderId, cents }) =>
    cents > 5000 && {
      roles: ["finance"],
      expiresIn: "3 days",
      editable: true,
      summary: `Refund ${formatDollars(cents)} on order ${orderId}`,
    },
  run({ orderId, cents }, ctx: Context) {
    const reference = ctx.deps.orders.issueRefund(orderId, cents, ctx.idempotencyKey);
    if (!reference) throw new ToolError(`${cents} cents exceeds the refundable balance of order ${orderId}.`);
    return `Refunded ${formatDollars(cents)}, reference ${reference}.`;
  },
});

export const support = agent({
  name: "support",
  model,
  instructions:
    "Resolve the customer's ticket. Look up the order and the refund policy together, issue any refund that is due, " +
    "then answer the customer in two sentences.",
  tools: [lookupOrder, refundPolicy, issueRefund],
});
