import { mistral } from "@ai-sdk/mistral";
import { tool as openAiTool } from "@openai/agents";
import { tool as aiTool } from "ai";
import { mistral as mistralV3 } from "mistral-v3";
import { expectTypeOf } from "vitest";
import { z } from "zod";
import {
  agent,
  batch,
  type Client,
  createWorker,
  mcp,
  startEngine,
  type ToolContext,
  tool,
  toolResult,
} from "../../index.js";
import { scriptedModel, testEngine } from "../../testing/index.js";

declare const client: Client;
const model = mistral("mistral-large-latest");
const input = z.object({
  id: z.string(),
  cents: z.int().default(0),
  on: z.iso.date().transform((day) => new Date(day)),
});
const baseOptions = { name: "a", description: "A tool.", input };

// The argument type is the parsed type of `input`.
const refundTool = tool({
  ...baseOptions,
  approval: (args) => args.cents > 0 && { roles: ["finance"] },
  run(args) {
    expectTypeOf(args).toEqualTypeOf<{ id: string; cents: number; on: Date }>();
    return toolResult({ content: "Done.", ui: { id: args.id } });
  },
});
// @ts-expect-error: `orderId` is not in `input`
tool({ ...baseOptions, run: ({ orderId }) => orderId });
// @ts-expect-error: `input` must be an object schema
tool({ ...baseOptions, input: z.string(), run: () => "" });
// @ts-expect-error: "pure" is not a valid `effect`
tool({ ...baseOptions, effect: "pure", run: () => "" });

// The result type is inferred from `output`.
const structuredAgent = agent({ name: "structured", model, output: z.object({ refund: z.boolean() }) });
const textAgent = agent({ name: "text", model: mistralV3("mistral-large-latest"), tools: [refundTool] });
expectTypeOf((await (await client.start(structuredAgent, "Go.")).result()).output).toEqualTypeOf<{ refund: boolean }>();
expectTypeOf((await (await client.start(textAgent, "Go.")).result()).output).toEqualTypeOf<string>();

// Output is stored as JSON, so its type is the deserialized type.
const dateAgent = agent({ name: "dated", model, output: input.extend({ tags: z.array(z.string()).optional() }) });
expectTypeOf((await (await client.start(dateAgent, "Go.")).result()).output).toEqualTypeOf<{
  id: string;
  cents: number;
  on: string;
  tags?: string[];
}>();

// One `tools` array accepts every kind of tool.
function weather({ city }: { city: string }) {
  return city;
}
weather.input = z.object({ city: z.string() });
const fromAi = aiTool({ inputSchema: weather.input, execute: weather });
const fromOpenAi = openAiTool({ name: "b", description: "", parameters: weather.input, execute: weather });
const mixedToolsAgent = agent({
  name: "mixed",
  model,
  tools: [refundTool, weather, { fromAi }, fromOpenAi, mcp({ command: "x" }), structuredAgent],
});
await startEngine({ agents: [mixedToolsAgent, textAgent] });
// @ts-expect-error: a function tool must have an `input` schema
agent({ name: "a", model, tools: [() => ""] });
// @ts-expect-error: `model` must be a provider's model object
agent({ name: "a", model: "mistral-large-latest" });

// The `deps` and `context` types required by tools, hooks and sub-agents are intersected.
const dbTool = tool({ ...baseOptions, run: (_, ctx: ToolContext<{ db: Map<string, number> }>) => ctx.deps.db.size });
const bankTool = tool({
  ...baseOptions,
  run: (_, ctx: ToolContext<{ bank: URL }, { tenant: string }>) => ctx.context.tenant,
});
const subAgent = agent({ name: "sub_agent", model, tools: [refundTool, weather, dbTool, bankTool] });
const parentAgent = agent({
  name: "parent",
  model,
  tools: [subAgent],
  beforeTool: (_, ctx: ToolContext<{ frozen: boolean }>) => ctx.deps.frozen && "Frozen.",
});
declare const deps: { db: Map<string, number>; bank: URL };

await startEngine({ agents: [subAgent, textAgent], deps });
await createWorker({ agents: [parentAgent], deps: { ...deps, frozen: false } });
// @ts-expect-error: `deps` is missing
await startEngine({ agents: [subAgent, textAgent] });
// @ts-expect-error: `deps.bank` is missing
await createWorker({ agents: [subAgent], deps: { db: deps.db } });
// @ts-expect-error: the hook's dependency is missing
await createWorker({ agents: [parentAgent], deps });
// @ts-expect-error: the sub-agent's dependencies are missing
await testEngine({ agents: [parentAgent], model: scriptedModel([]), deps: { frozen: false } });

await client.start(subAgent, "Go.", { context: { tenant: "north" } });
// @ts-expect-error: the sub-agent's context is of the wrong type
await client.start(parentAgent, "Go.", { context: { tenant: 1 } });

// An inline declaration infers the same requirements as one assigned to a variable.
const inlineToolAgent = agent({ name: "a", model, tools: [tool({ ...baseOptions, run: () => "" })] });
await startEngine({ agents: [inlineToolAgent] });
await client.start(inlineToolAgent, "Go.", { context: { tenant: "north" } });
await startEngine({ agents: [agent({ name: "a", model })], tools: [tool({ ...baseOptions, run: () => "" })] });
await startEngine({ agents: [agent({ name: "a", model, tools: [agent({ name: "b", model })] })] });
await startEngine({ batches: [batch({ name: "b", agent: agent({ name: "a", model }), items: () => [] })] });
await startEngine({ agents: [agent({ name: "a", model, tools: [mcp({ command: "x" })] })] });
