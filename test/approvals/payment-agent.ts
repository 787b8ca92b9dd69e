// A payment agent. Each run's context sets the approval policy, and its input lists the model's tool calls.
import { agent, tool } from "perdure";
import { scriptedModel } from "perdure/testing";
import { z } from "zod";

const payments: { runId: string; args: any; approvedBy?: string[] }[] = [];
export const getPayments = (run: { id: string }) => payments.filter(({ runId }) => runId === run.id);
export const getPaymentSummaries = (run: { id: string }) =>
  getPayments(run).map(({ args }) => `${args.invoice} ${args.amount}`);

export const paymentSchema = z.object({ invoice: z.string(), amount: z.int().positive(), memo: z.string().optional() });

/**
 * The approval policy is `context.policy`, or `context.largeAmountPolicy` for amounts over 1,000. A run's first
 * `context.throwCount` payments commit and then throw.
 */
export const createPayTool = (options: object = {}) =>
  tool({
    name: "pay",
    description: "Pay an invoice.",
    input: paymentSchema,
    approval: ({ amount }, { context }: any) => (amount > 1000 && context.largeAmountPolicy) || context.policy || false,
    run(args, { runId, approvedBy, context }: any) {
      payments.push({ runId, args, approvedBy: approvedBy?.map(({ id }) => id) });
      if (getPayments({ id: runId }).length <= context.throwCount) throw new Error("The connection was reset.");
      return `Paid ${args.amount}.`;
    },
    ...options,
  });

export const createPayCall = (invoice: string, amount = 500, overrides = {}) => ({
  name: "pay",
  args: { invoice, amount, ...overrides },
});

/** Creates a model that issues the tool calls in `input.turns`, one entry per turn, and then answers "Done." */
export const createScriptFromInputModel = () =>
  scriptedModel([
    ({ prompt, turn }) => {
      const [{ text }] = prompt.find(({ role }) => role === "user")!.content as any;
      const calls = JSON.parse(text).turns[turn - 1];
      return calls ? { calls } : { text: "Done." };
    },
  ]);

export const createPaymentAgent = (options: object = {}) =>
  agent({ name: "payer", model: createScriptFromInputModel(), tools: [createPayTool()], ...options });
