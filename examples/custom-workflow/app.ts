// The tool and the agent, which run on Perdure's workers.
import { agent, ToolError, tool } from "perdure";
import { z } from "zod";
import { chooseModel } from "../choose-model.js";
import { OrderService } from "../refunds/order-service.js";

const orders = new OrderService();

export const lookupOrder = tool({
  name: "lookup_order",
  description: "Fetch an order.",
  input: z.object({ orderId: z.string() }),
  effect: "read",
  run({ orderId }) {
    const order = orders.findOrder(orderId);
    if (!order) throw new ToolError(`There is no order ${orderId}.`);
    return order;
  },
});

const draft = { subject: "Your grinder is on its way", body: "It has shipped. We are sorry for the wait." };

export const drafter = agent({
  name: "drafter",
  model: await chooseModel([{ text: JSON.stringify(draft) }]),
  instructions: "Draft a reply to the customer's complaint, in two sentences. Promise nothing.",
  output: z.object({ subject: z.string(), body: z.string() }),
});
