// Agents whose model makes the calls listed in the run's input, and tools that log what their bodies do.
import { randomUUID } from "node:crypto";
import { agent, FatalError, ToolError, tool, toolResult, waitForEvent } from "perdure";
import { expect, vi } from "vitest";
import { z } from "zod";
import { temporalClient } from "../support/temporal-client.js";
import { model, waitUntilPassing } from "../waits/support.js";

export { collectResults, createCall, finance, manager, waitUntilPassing } from "../waits/support.js";

export const operator = { id: "operator-1", roles: ["ops"] };

/** By `id` argument: one entry for each execution of a body or of `compensate`. */
const logs = new Map<string, any[]>();
export const getLog = (id: string) => logs.getOrInsert(id, []);

/** By `id` argument: what the next executions do instead of succeeding. */
const scripts = new Map<string, (string | (() => unknown))[]>();
export const setScript = (id: string, ...steps: (string | (() => unknown))[]) => scripts.set(id, steps);

export const createId = () => `INV-${randomUUID()}`;

export async function executeScripted(id: string, entry: object) {
  const serial = getLog(id).push(entry);
  const step = scripts.get(id)?.shift();
  if (typeof step === "function") await step();
  if (step === "refuse") throw new ToolError("The bank refused it.");
  if (step === "crash") throw new Error("The connection was reset.");
  if (step === "fatal") throw new FatalError("The account is closed.");
  if (step === "isError") return toolResult({ content: "Half of it failed.", isError: true });
  if (step === "wait") return waitForEvent(id, { timeout: "3 days" });
  return { transferId: serial };
}

export const createWriteTool = (name: string, options = {}) =>
  tool({
    name,
    description: "Write.",
    input: z.object({ id: z.string(), cents: z.number().default(100), label: z.string().optional() }),
    run: (args, ctx) => executeScripted(args.id, { tool: name, args, ctx }),
    ...options,
  });

export const createCaller = (name: string, tools: unknown[], options = {}) =>
  agent({ name, model, tools, budget: { turns: 1000 }, ...options } as any);

/** Starts a run that makes each of `turns`, which is a call or an array of calls. */
export const startCalls = (client, name: string, ...turns: object[]) =>
  client.start(name, { turns: turns.map((calls) => [calls].flat()) });

/** The text of every tool result, as the model received it. */
export const getShownResults = async (run): Promise<string[]> => JSON.parse((await run.result()).output);

export const waitForApproval = (run, predicate = (_approval) => true): Promise<any> =>
  waitUntilPassing(async () => {
    const approval = (await run.describe()).approvals.find(predicate);
    expect(approval).toBeDefined();
    return approval;
  });

export const waitForKeyWait = (run) =>
  waitUntilPassing(async () => expect((await run.describe()).waits).toMatchObject([{ type: "key" }]));

export const waitForExecutions = (id: string, count: number) =>
  waitUntilPassing(() => expect(getLog(id)).toHaveLength(count));

export const terminateRun = (run: { id: string }) => temporalClient.workflow.getHandle(run.id).terminate();

export async function deleteRun(workflowId: string, runId?: string) {
  await temporalClient.workflowService.deleteWorkflowExecution({
    namespace: "default",
    workflowExecution: { workflowId, runId },
  });
  const handle = temporalClient.workflow.getHandle(workflowId, runId);
  await vi.waitFor(() => expect(handle.describe()).rejects.toThrow("not found"), { timeout: 240_000, interval: 500 });
}
