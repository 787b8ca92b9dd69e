// Two agents that reserve a budget and post an entry, and then pay an invoice. Every step can be compensated.
import { setTimeout as sleep } from "node:timers/promises";
import { agent, type ToolContext, ToolError, tool, type Verification } from "perdure";
import { type ScriptedRequest, scriptedModel } from "perdure/testing";
import { appendToLedger, formatReceipt, readLedger } from "../ledger.js";
import { ATTACHMENT, ledgerPath } from "../worker-environment.js";
import { logBody } from "./body-log.js";
import { type Invoice, invoiceSchema, LIMITS, type RunPlan, TOOL_TIMEOUT_MS } from "./plan.js";

/** Never deduplicates. It sleeps before and after the side effect, so that a fault can strike at either point. */
async function executeWrite(name: string, ctx: ToolContext, receipt?: string): Promise<string> {
  using _ = logBody(ledgerPath, ctx);
  const { runId, callId, idempotencyKey } = ctx;
  const random = Math.random();
  process.send?.({ tool: name });
  await sleep(300);
  if (random < 0.03) throw new ToolError("The request was refused.");
  if (random < 0.05) throw new Error("The connection was reset before the write.");
  ctx.safepoint();
  appendToLedger(ledgerPath, { runId, name, callId, idempotencyKey, receipt });
  await sleep(300);
  if (random < 0.07) throw new Error("The connection was reset after the write.");
  return formatReceipt(idempotencyKey);
}

const verifyWrite = (_: Invoice, { idempotencyKey }: ToolContext): Verification =>
  readLedger(ledgerPath).some((entry) => entry.idempotencyKey === idempotencyKey)
    ? { outcome: "applied", result: formatReceipt(idempotencyKey) }
    : { outcome: "not_applied" };

const createWriteOptions = (name: string, padding = "") => ({
  name,
  description: "A step of the payment.",
  input: invoiceSchema,
  timeout: TOOL_TIMEOUT_MS,
  run: async (_: Invoice, ctx: ToolContext) => (await executeWrite(name, ctx)) + padding,
  compensate: (_: Invoice, result: string | undefined, ctx: ToolContext) =>
    executeWrite(`${name}.compensate`, ctx, result?.trim()),
});

const paymentRules = {
  key: ({ id }: Invoice) => id,
  limits: LIMITS.map((limit) => ({ ...limit, period: "1 day" as const })),
  approval: ({ cents }: Invoice) => cents >= 400 && { stages: [{ roles: ["manager"] }, { roles: ["finance"] }] },
};

const tools = [
  tool({ ...createWriteOptions("reserve_budget"), verify: verifyWrite }),
  tool(createWriteOptions("post_entry")),
  tool({ ...createWriteOptions("pay", ATTACHMENT), ...paymentRules }),
  tool({ ...createWriteOptions("pay_verified", ATTACHMENT), ...paymentRules, verify: verifyWrite }),
];

const parsePlan = ({ messages }: ScriptedRequest): RunPlan =>
  JSON.parse(messages.find(({ role }) => role === "user")?.text ?? "");

const model = scriptedModel([
  (request) => ({
    calls: ["reserve_budget", "post_entry"].map((name) => ({ name, args: parsePlan(request).invoice })),
  }),
  (request) => ({ calls: [{ name: parsePlan(request).paymentTool, args: parsePlan(request).invoice }] }),
  (request) => (parsePlan(request).action === "fail" ? { error: "The request was rejected." } : { text: "Done." }),
]);

export const payers = [
  agent({ name: "automatic_payer", model, tools, compensateOn: ["failed", "cancelled", "denied"] }),
  agent({ name: "manual_payer", model, tools }),
];
