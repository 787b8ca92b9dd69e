import { setTimeout as sleep } from "node:timers/promises";
import { agent, type ToolContext, type ToolStatus, tool, waitForEvent } from "perdure";
import { scriptedModel } from "perdure/testing";
import { z } from "zod";
import { appendToLedger, formatReceipt, readLedger } from "../ledger.js";
import { ATTACHMENT, ledgerPath } from "../worker-environment.js";
import { EVENT_KEYS } from "./events.js";

/** Sleeps before and after the side effect, so that a fault can strike at either point. */
async function executeWrite(name: string, { runId, callId, idempotencyKey, safepoint }: ToolContext): Promise<string> {
  process.send?.({ tool: name });
  await sleep(300);
  safepoint();
  appendToLedger(ledgerPath, { runId, name, callId, idempotencyKey });
  await sleep(300);
  return formatReceipt(idempotencyKey);
}

const common = { description: "A step of the payment.", input: z.object({}) };

const tools = [
  tool({ ...common, name: "look_up", effect: "read", run: (_, { runId }) => `${runId} is due.${ATTACHMENT}` }),
  tool({
    ...common,
    name: "await_confirmation",
    effect: "read",
    retry: { attempts: 20 },
    run: (_, { runId }) => waitForEvent(EVENT_KEYS.toSpliced(Number(runId.at(-1)) % 3, 1), { timeout: "5s" }),
    resume: (_, outcome) => (outcome.type === "event" ? { id: (outcome.data as { id: string }).id } : {}),
  }),
  tool({ ...common, name: "reserve", effect: "idempotent", run: (_, ctx) => executeWrite("reserve", ctx) }),
  tool({
    ...common,
    name: "pay",
    approval: { roles: ["finance"], quorum: 2 },
    run: async (_, ctx) => (await executeWrite("pay", ctx)) + ATTACHMENT,
  }),
  tool({
    ...common,
    name: "send_receipt",
    timeout: "10s",
    run: (_, ctx) => executeWrite("send_receipt", ctx),
    verify: (_, { idempotencyKey }) =>
      readLedger(ledgerPath).some((entry) => entry.idempotencyKey === idempotencyKey)
        ? { outcome: "applied", result: formatReceipt(idempotencyKey) }
        : { outcome: "not_applied" },
  }),
];

const WRITE_TOOLS = ["pay", "send_receipt"];
const FINAL_STATUSES: (ToolStatus | undefined)[] = ["ok", "denied", "cancelled"];

// A model request has no structured call status, so `activeTools` selects the next write and the model calls it.
export const clerk = agent({
  name: "clerk",
  tools,
  // Like a real model, it repeats a write that failed or whose outcome is unknown.
  activeTools({ turn, calls }) {
    if (turn === 1) return ["look_up", "reserve", "await_confirmation"];
    const isFinished = (name: string): boolean =>
      calls.some((call) => call.name === name && FINAL_STATUSES.includes(call.status));
    const nextWrite = WRITE_TOOLS.find((name) => !isFinished(name));
    return nextWrite ? [nextWrite, "await_confirmation"] : [];
  },
  model: scriptedModel([
    ({ tools: offeredTools = [] }) =>
      offeredTools.length > 0 ? { calls: offeredTools.map(({ name }) => ({ name })) } : { text: "Done." },
  ]),
});
