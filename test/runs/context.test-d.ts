// Type-checked only; never executed.
import {
  type Agent,
  agent,
  type BatchContext,
  type BatchItem,
  batch,
  type Client,
  type Model,
  mcp,
  type RunContext,
  type StartOptions,
  startEngine,
  type ToolContext,
  tool,
} from "perdure";
import { invoke } from "perdure/workflow";
import { expectTypeOf } from "vitest";
import { z } from "zod";

type Deps = { bank: URL };
type Tenant = { tenant: string };
declare const model: Model;
declare const client: Client;
declare const deps: Deps;
const context: Tenant = { tenant: "north" };

const baseOptions = { name: "t", description: "", input: z.object({}) };
const plainTool = tool({ ...baseOptions, run: () => "" });
const tenantTool = tool({ ...baseOptions, run: (_, ctx: ToolContext<Deps, Tenant>) => ctx.context.tenant });
const optionalTool = tool({ ...baseOptions, run: (_, ctx: ToolContext<unknown, Tenant | undefined>) => ctx.context });
const plainAgent = agent({ name: "plain", model, tools: [plainTool] });
const tenantAgent = agent({ name: "tenant", model, tools: [plainTool, tenantTool] });
const optionalAgent = agent({ name: "optional", model, tools: [optionalTool] });
const parentAgent = agent({ name: "parent", model, tools: [tenantAgent] });

// A `context` that a tool requires cannot be omitted.
await client.start(tenantAgent, "Go.", { context });
await client.start(tenantAgent, "Go.", { context } as StartOptions<Tenant>);
// @ts-expect-error: `options` is missing
await client.start(tenantAgent, "Go.");
// @ts-expect-error: `context` is missing
await client.start(tenantAgent, "Go.", { id: "a" });
// @ts-expect-error: `context` is undefined
await client.start(tenantAgent, "Go.", { context: undefined });
// @ts-expect-error: the sub-agent's `context` is missing
await client.start(parentAgent, "Go.");

client.session(tenantAgent, "a", { context });
// @ts-expect-error: `options` is missing
client.session(tenantAgent, "a");
// @ts-expect-error: `context` is missing
client.session(tenantAgent, "a", { stream: true });

const items: BatchItem<Tenant>[] = [{ input: "Go.", context }];
await client.batch(tenantAgent, items);
batch({ name: "b", agent: tenantAgent, items: () => items });
// @ts-expect-error: the second item's `context` is missing
await client.batch(tenantAgent, [{ input: "Go.", context }, { input: "Go." }]);
// @ts-expect-error: the item's `context` is missing
batch({ name: "b", agent: tenantAgent, items: () => [{ input: "Go." }] });

await client.schedules.set("s", { every: "1h", agent: tenantAgent, input: "Go.", context });
// @ts-expect-error: `context` is missing
await client.schedules.set("s", { every: "1h", agent: tenantAgent, input: "Go." });
// @ts-expect-error: `tenant` must be a string
await client.schedules.set("s", { every: "1h", agent: tenantAgent, input: "Go.", context: { tenant: 1 } });

await invoke<typeof tenantTool>("t", {}, { context });
// @ts-expect-error: `options` is missing
await invoke<typeof tenantTool>("t", {});
// @ts-expect-error: `context` is missing
await invoke<typeof tenantAgent>("tenant", "Go.", { id: "a" });
// @ts-expect-error: `tenant` must be a string
await invoke<typeof tenantAgent>("tenant", "Go.", { context: { tenant: 1 } });

// It is optional if no tool declares it, if its type allows `undefined`, or if the agent is given by name.
await client.start(plainAgent, "Go.");
await client.start(optionalAgent, "Go.");
await client.start("tenant", "Go.");
client.session("tenant", "a");
await client.batch(optionalAgent, [{ input: "Go." }]);
await client.schedules.set("s", { every: "1h", agent: optionalAgent, input: "Go." });
await client.schedules.set("s", { every: "1h", agent: "tenant", input: "Go.", context });
await invoke<typeof plainTool>("t", {});
await invoke("t", {}, { context });

// A generic function can pass its `context` on.
export const startWithContext = <Context>(target: Agent<string, never, Context>, value: Context): Promise<unknown> =>
  client.start(target, "Go.", { context: value });

// Every hook gets the types that the tools declare, whether it precedes `tools` or follows it.
type Expected = { deps: Deps; context: Tenant };
type Actual<Ctx extends RunContext> = { deps: Ctx["deps"]; context: Ctx["context"] };
agent({
  name: "hooks",
  model,
  instructions: (ctx) => String(expectTypeOf<Actual<typeof ctx>>().toEqualTypeOf<Expected>()),
  toolChoice: (step) => void expectTypeOf<Actual<typeof step>>().toEqualTypeOf<Expected>(),
  tools: [plainTool, mcp({ command: "x" }), tool({ ...baseOptions, run: (_, ctx: ToolContext<Deps, Tenant>) => ctx })],
  activeTools: (step) => void expectTypeOf<Actual<typeof step>>().toEqualTypeOf<Expected>(),
  beforeTool: (_call, ctx) => void expectTypeOf<Actual<typeof ctx>>().toEqualTypeOf<Expected>(),
  afterTool: (_call, _result, ctx) => void expectTypeOf<Actual<typeof ctx>>().toEqualTypeOf<Expected>(),
  on: { "run.completed": (_event, ctx) => expectTypeOf<Actual<typeof ctx>>().toEqualTypeOf<Expected>() },
});
agent({ name: "a", model, tools: [tenantAgent], instructions: (ctx) => ctx.context.tenant + ctx.deps.bank.host });
// @ts-expect-error: no tool declares a `context`
agent({ name: "a", model, tools: [plainTool], instructions: (ctx) => ctx.context.tenant });
batch({
  name: "b",
  agent: tenantAgent,
  items: (ctx) => [{ input: ctx.deps.bank.host, context }],
  onEnd: (_job, ctx) => expectTypeOf(ctx.deps).toEqualTypeOf<Deps>(),
});

// A hook's annotation adds to those types.
const localeAgent = agent({
  name: "locale",
  model,
  tools: [tenantTool],
  instructions: (ctx: RunContext<unknown, { locale: string }>) => ctx.context.locale,
  beforeTool: (_call, ctx) => ctx.context.locale + ctx.context.tenant,
});
await client.start(localeAgent, "Go.", { context: { ...context, locale: "en" } });
// @ts-expect-error: `locale` is missing
await client.start(localeAgent, "Go.", { context });
const queueBatch = batch({
  name: "b",
  agent: tenantAgent,
  items: (ctx: BatchContext<{ queue: typeof items }>) => ctx.deps.queue,
});
await startEngine({ batches: [queueBatch], deps: { ...deps, queue: items } });
// @ts-expect-error: `deps.queue` is missing
await startEngine({ batches: [queueBatch], deps });
