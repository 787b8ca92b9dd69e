// Agents whose model makes the calls listed in the run's input, and tools whose waits are chosen by their arguments.
import { randomUUID } from "node:crypto";
import { agent, createQuestionTool, createSleepTool, tool, waitForAnswer, waitForEvent, waitForTime } from "perdure";
import { scriptedModel } from "perdure/testing";
import { expect, vi } from "vitest";
import { z } from "zod";
import { collectEvents, compareByCallId, waitForEvent as waitForRunEvent } from "../support/engine.js";

/** The input is `{ turns }`, with each turn's calls. The answer is the text of every tool result. */
export const model = scriptedModel([
  ({ turn, messages }) => {
    const calls = JSON.parse(messages.find(({ role }) => role === "user")!.text).turns[turn - 1];
    const results = messages.filter(({ role }) => role === "tool").map(({ text }) => text);
    return calls ? { calls } : { text: JSON.stringify(results) };
  },
]);

/** By run id: one entry for each execution of a body or of `resume`. */
const executions = new Map<string, string[]>();
export const getExecutions = (run: { id: string }) => executions.getOrInsert(run.id, []);
export const logExecution = (ctx, entry: string) => getExecutions({ id: ctx.runId }).push(entry);

const input = z.object({ keys: z.array(z.string()), timeout: z.union([z.string(), z.number()]).default("7 days") });

export const createEventTool = (name: string, options = {}) =>
  tool({
    name,
    description: "Wait for an event.",
    input,
    run({ keys, timeout }, ctx) {
      logExecution(ctx, name);
      return waitForEvent(keys, { timeout });
    },
    ...options,
  });

export const poll = tool({
  name: "poll",
  description: "Check a number of times.",
  input: z.object({ count: z.int(), interval: z.union([z.string(), z.number()]) }),
  effect: "read",
  run: ({ interval }, ctx) => logExecution(ctx, "poll") && waitForTime(interval, { state: 1 }),
  resume: ({ count, interval }, { state }) => (state < count ? waitForTime(interval, { state: state + 1 }) : state),
});

export const pay = tool({
  name: "pay",
  description: "Pay.",
  input: z.object({}),
  approval: { roles: ["finance"], expiresIn: "3 days", escalate: { after: "1 day", roles: ["director"] } },
  run: (_args, ctx) => logExecution(ctx, "pay") && "Paid.",
});

export const commonTools = [
  createEventTool("read_event", { effect: "read" }),
  createEventTool("write_event"),
  tool({
    name: "write_question",
    description: "Ask.",
    input: z.object({}),
    run: () => waitForAnswer("Ship it?", { roles: ["manager"] }),
  }),
  poll,
  pay,
  createSleepTool({ max: "30 days" }),
  createQuestionTool({ roles: ["manager"], expiresIn: "2 days" }),
];

export const createWaiter = (name: string, options: any = {}) =>
  agent({ name, model, ...options, tools: [...commonTools, ...(options.tools ?? [])] });

export const manager = { id: "manager-1", roles: ["manager"] };
export const finance = { id: "finance-1", roles: ["finance"] };

export const createKey = () => `paid:${randomUUID()}`;
export const createCall = (name: string, args = {}) => ({ name, args });
export const createEventCall = (keys: string | string[], { name = "read_event", ...args }: any = {}) =>
  createCall(name, { keys: [keys].flat(), ...args });

/** `expect.poll` for concurrent tests. */
export const waitUntilPassing = (assert: () => unknown) => vi.waitFor(assert, { timeout: 60_000, interval: 50 });

/** Starts a run whose only turn makes `calls`, and resolves once `waitCount` of them are suspended. */
export async function startWaiting(client, calls: object[], { name = "waiter", waitCount = 1, ...options }: any = {}) {
  const run = await client.start(name, { turns: [calls] }, options);
  if (waitCount > 0) await waitUntilPassing(async () => expect((await run.describe()).waits.length).toBe(waitCount));
  return run;
}

/** Waits for the run to end, and returns its results in call order. */
export const collectResults = async (run) => (await collectEvents(run, "tool.completed")).sort(compareByCallId);

/** Waits for the run to end, and returns what the model was shown for each call, parsed. */
export const collectOutcomes = async (run) =>
  (await collectResults(run)).map(({ content }) => JSON.parse(content as string));

export const waitForRequest = async (run) => (await waitForRunEvent(run, "approval.requested")).approval;

export const listQueuedData = async (client, key: string) =>
  (await client.listQueuedEvents(key)).map(({ data }) => data);
