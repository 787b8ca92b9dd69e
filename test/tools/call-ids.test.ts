import { randomUUID } from "node:crypto";
import { tool as aiTool } from "ai";
import { agent, type Run, tool } from "perdure";
import { scriptedModel } from "perdure/testing";
import { expect, it, onTestFinished, vi } from "vitest";
import { z } from "zod";
import { collectEvents, createTestEngine, waitForEvent } from "../support/engine.js";

process.env.OPENAI_AGENTS_DISABLE_TRACING = "1";
const { tool: openAiTool } = await import("@openai/agents");

const input = z.object({});
const createPayer = (tools: Parameters<typeof agent>[0]["tools"], names: string[]) =>
  agent({
    name: "payer",
    model: scriptedModel([{ calls: names.map((name) => ({ name, args: {} })) }, { text: "Done." }]),
    tools,
  });

it("gives each call of another package's tool one id in every callback and attempt, which no other run has", async () => {
  const callbacksById = new Map<string | undefined, Set<string>>();
  /** Returns whether `callback` has had `id` before. */
  const recordId = (callback: string, id?: string): boolean => {
    const callbacks = callbacksById.getOrInsert(id, new Set());
    return callbacks.size === callbacks.add(callback).size;
  };
  const refund = aiTool({
    inputSchema: input,
    replay: "safe",
    needsApproval: (_, { toolCallId }) => recordId("needsApproval", toolCallId) && false,
    execute: async (_, { toolCallId }) => recordId("execute", toolCallId) || Promise.reject(new Error("Reset.")),
    toModelOutput: ({ toolCallId }) => ({ type: "json", value: recordId("toModelOutput", toolCallId) }),
  });
  const charge = openAiTool({
    name: "charge",
    description: "Charges.",
    parameters: input,
    needsApproval: async (_context, _args, callId) => recordId("needsApproval", callId) && false,
    execute: (_args, _context, details) => recordId("execute", details?.toolCall?.callId),
  });
  const engine = await createTestEngine({ agents: [createPayer([{ refund }, charge], ["refund", "charge"])] });
  onTestFinished(engine.stop);
  await Promise.all([0, 1].map(async () => (await engine.client.start("payer", "Pay.")).result()));
  expect([...callbacksById.values()].map((callbacks) => [...callbacks].join()).sort()).toEqual([
    ...Array(2).fill("needsApproval,execute"),
    ...Array(2).fill("needsApproval,execute,toModelOutput"),
  ]);
});

// Like every call of 0.1.0, a call of a tool from tool() is stored without `hasUniqueCallId`.
it("does not repeat a call under a new id, but starts one that was never attempted", async () => {
  const [taskQueue, names] = [randomUUID(), ["attempted", "unapproved"]];
  const shared = { description: "Pays.", input, effect: "idempotent" } as const;
  const stopping = Promise.withResolvers<void>();
  const failWhileStopping = async (): Promise<never> => {
    await waitForEvent(await firstRun, "approval.requested");
    stopping.resolve(firstEngine.stop());
    throw new Error("Reset.");
  };
  const firstTools = [
    tool({ ...shared, name: "attempted", run: failWhileStopping }),
    tool({ ...shared, name: "unapproved", approval: true, run: () => "" }),
  ];
  const firstEngine = await createTestEngine({ taskQueue, agents: [createPayer(firstTools, names)] });
  const firstRun: Promise<Run> = firstEngine.client.start("payer", "Pay.");
  const { id } = await firstRun;
  await stopping.promise;

  const execute = vi.fn(async () => "Paid.");
  const pay = aiTool({ inputSchema: input, replay: "safe", execute });
  const engine = await createTestEngine({
    taskQueue,
    agents: [createPayer([{ attempted: pay, unapproved: pay }], names)],
  });
  onTestFinished(engine.stop);
  const run = engine.client.run(id);
  const { approval } = await waitForEvent(run, "approval.requested");
  await engine.client.approvals.approve(approval.id, { user: { id: "finance-1" } });
  const results = Object.groupBy(await collectEvents(run, "tool.completed"), ({ name }) => name);
  expect(results).toMatchObject({ attempted: [{ doubtful: true }], unapproved: [{ status: "ok" }] });
  expect(execute).toHaveBeenCalledOnce();
});
