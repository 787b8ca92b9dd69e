// Each scenario registers an agent that uses a real provider package and the mock server. A file shares one engine.
import { agent, tool } from "perdure";
import { afterAll, beforeAll, expect, it, vi } from "vitest";
import { z } from "zod";
import { compareByCallId, createTestEngine } from "../support/engine.js";
import { createMockProvider, type Replies } from "../support/provider/mock-provider.js";
import { startMockServer } from "../support/provider/mock-server.js";
import type { ProviderName } from "../support/provider/wire-formats.js";

export const mockServer = await startMockServer();
export const deps = { ledger: new Map([["A-1", 4200]]) };
export let engine;
const agents: any[] = [];

beforeAll(async () => {
  engine = await createTestEngine({ agents, deps });
});

afterAll(async () => {
  await engine?.stop();
  mockServer.close();
});

/** Adds an agent to the file's engine. Must be called during test collection, before the engine starts. */
export function registerAgent(options) {
  agents.push(agent({ name: `agent_${agents.length}`, ...options }));
  return agents.at(-1);
}

/** Creates a tool whose `run` function is a Vitest mock. */
export const createSpyTool = (name, run: (args: any, ctx: any) => unknown = () => "fine", options = {}) =>
  tool({ name, description: `The ${name} tool.`, input: z.object({}), run: vi.fn(run), ...options });

/** Creates a model response with these tool calls. Each is a tool name or `[name, args]`. */
export const createToolCallResponse = (...calls: (string | [string, unknown])[]) => ({
  calls: calls.map((call, index) => {
    const [name, args] = typeof call === "string" ? [call, {}] : call;
    return { id: `call${String(index).padStart(5, "0")}`, name, arguments: JSON.stringify(args) };
  }),
});

export const doneResponse = { text: "Done." };

/** Passes each of the run's events to `onEvent`, and returns the outcome once the run ends. */
export async function observeRun(run, onEvent: (event: any, run: any) => unknown = () => {}) {
  const events: any[] = [];
  for await (const event of run.events()) {
    events.push(event);
    await onEvent(event, run);
  }
  const { output, usage, error } = await run.result().catch((error) => ({ error }));
  const getEvents = (type) => events.filter((event) => event.type === type);
  const results = getEvents("tool.completed").sort(compareByCallId);
  return { run, events, getEvents, results, statuses: results.map((result) => result.status), output, usage, error };
}

export const approveOnRequest = (event) =>
  event.type === "approval.requested" &&
  engine.client.approvals.approve(event.approval.id, { user: { id: "finance-2", roles: ["finance"] } });

export const denyOnRequest = (event) =>
  event.type === "approval.requested" && engine.client.approvals.deny(event.approval.id, { user: { id: "finance-2" } });

interface ScenarioOptions {
  provider?: ProviderName;
  modelId?: string;
  /** If this is an array, `doneResponse` is appended. */
  replies: Replies;
  input?: unknown;
  startOptions?: object;
  onEvent?: (event: any, run: any) => unknown;
  [agentOption: string]: any;
}

/** Defines a concurrent test that runs an agent, asserts that its model requests were valid, and calls `verify`. */
export function testScenario(title: string, scenarioOptions: ScenarioOptions, verify: (outcome: any) => unknown) {
  const { provider = "mistral", modelId, replies, input = "Go.", startOptions, onEvent, ...options } = scenarioOptions;
  const { model, requests, violations } = createMockProvider(
    mockServer,
    provider,
    typeof replies === "function" ? replies : [...replies, doneResponse],
    modelId,
  );
  const scenarioAgent = registerAgent({ model, ...options });
  it.concurrent(title, async () => {
    const outcome = await observeRun(await engine.client.start(scenarioAgent, input, startOptions), onEvent);
    expect(violations).toEqual([]);
    await verify({
      ...outcome,
      requests,
      rawRequests: requests.map((request) => request.raw).join("\n"),
      /** The text of each tool result in the last model request. */
      toolResultTexts: requests
        .at(-1)
        ?.messages.flatMap(({ role, texts = [] }) => (role === "tool" ? [texts.join("\n")] : [])),
      /** Returns the `[args, ctx]` of each execution of the spy tool `name`. */
      getExecutions: (name) => options.tools.find((tool) => tool.name === name).options.run.mock.calls,
    });
  });
}
