import type { z } from "zod";
import type { Budget, Pricing } from "../protocol/budget.js";
import type { CompensationTrigger } from "../protocol/compensation.js";
import type { CallResult, EventBody } from "../protocol/events.js";
import type { Stored } from "../protocol/json.js";
import type { Awaitable, ContextOf, DepsOf, Requirements, RunContext, Step, ToolContext } from "./context.js";
import type { McpServer } from "./mcp.js";
import { getListPricing, type Model, type ModelList, type ModelSettings } from "./model-list.js";
import type { AnyTool, ToolResult } from "./tool.js";

export type ToolChoice = "auto" | "any" | "required" | "none" | { name: string };

/** A plain function with its input schema attached: `lookup.input = z.object({…}).describe("…")`. */
export type PlainTool = ((args: never) => unknown) & { input: z.ZodType };

/** A tool from `@openai/agents`, or a record of tools from `ai`. */
export type ThirdPartyTools =
  { type: "function"; name: string; invoke: unknown } | Record<string, { inputSchema: unknown }>;

export type ToolSource = AnyTool | AnyAgent | McpServer | PlainTool | ThirdPartyTools;

/** A call as hooks see it, with its arguments validated. */
export interface HookCall {
  id: string;
  name: string;
  args: Record<string, unknown>;
}

export interface HookResult extends Readonly<Pick<CallResult, "status" | "code" | "content" | "ui" | "error">> {
  readonly isError: boolean;
}

/** An event as an `on` handler receives it. `deliveryId` is the same for every delivery of one event. */
export type DeliveredEvent<Type = EventBody["type"]> = EventBody & {
  type: Type;
  runId: string;
  at: string;
  deliveryId: string;
};

export type Handlers<Deps, Context> = {
  [Type in Exclude<EventBody["type"], "history.cut">]?: (
    event: DeliveredEvent<Type>,
    ctx: RunContext<Deps, Context>,
  ) => unknown;
};

/** Hooks get the `deps` and `context` that `Tools` require, besides those that their own annotations declare. */
export type AgentOptions<Tools extends readonly ToolSource[], Output, Deps, Context> = BaseAgentOptions<
  Tools,
  Output,
  Deps & DepsOf<NoInfer<Tools>[number]>,
  Context & ContextOf<NoInfer<Tools>[number]>
>;

interface BaseAgentOptions<Tools extends readonly ToolSource[], Output, Deps, Context> {
  name: string;
  /** Shown to a parent's model when this agent is its tool. */
  description?: string;
  /** A list is in order of preference: a model answers when those before it are unavailable. */
  model: ModelList;
  instructions?: string | ((ctx: RunContext<Deps, Context>) => Awaitable<string>);
  tools?: Tools;
  /** A constant forced choice applies until it has produced a valid call, then becomes `"auto"`. */
  toolChoice?: ToolChoice | ((step: Step<Deps, Context>) => Awaitable<ToolChoice | undefined>);
  parallelToolCalls?: boolean;
  /** Returns the names of the tools to offer in this turn, or `undefined` for all. */
  activeTools?: (step: Step<Deps, Context>) => Awaitable<readonly string[] | undefined>;
  /** Validates and types the answer. */
  output?: z.ZodType<Output>;
  /** Return a string to block the call with that reason. */
  // biome-ignore lint/suspicious/noConfusingVoidType: a hook that only observes has no return statement
  beforeTool?: (call: HookCall, ctx: ToolContext<Deps, Context>) => Awaitable<string | false | undefined | void>;
  /** Return a result to replace the tool's before anything is stored. */
  afterTool?: (
    call: HookCall,
    result: HookResult,
    ctx: ToolContext<Deps, Context>,
    // biome-ignore lint/suspicious/noConfusingVoidType: as above
  ) => Awaitable<string | Omit<ToolResult, "kind"> | false | undefined | void>;
  /** Durable notifications, delivered at least once. */
  on?: Handlers<Deps, Context>;
  /** When the run's successful calls are undone. "denied" also cancels a run whose approval is denied or expires. */
  compensateOn?: readonly CompensationTrigger[];
  budget?: Budget;
  pricing?: Pricing;
  /** By default the context is summarized when the provider rejects it as too long. */
  compaction?: { afterTokens?: number; model?: Model; pricing?: Pricing } | false;
  settings?: ModelSettings;
}

export interface Agent<Output = string, Deps = unknown, Context = unknown> extends Requirements<Deps, Context> {
  readonly kind: "agent";
  readonly name: string;
  readonly pricing?: Pricing;
  readonly options: BaseAgentOptions<readonly ToolSource[], unknown, unknown, unknown>;
  /** For type inference only. */
  readonly "~output"?: Output;
}

export type AnyAgent = Agent<unknown, never, never>;

/** Declares an agent. */
export function agent<
  const Tools extends readonly ToolSource[] = [],
  Output = string,
  Deps = unknown,
  Context = unknown,
>(
  options: AgentOptions<Tools, Output, Deps, Context>,
): Agent<Stored<Output>, NoInfer<Deps> & DepsOf<Tools[number]>, NoInfer<Context> & ContextOf<Tools[number]>> {
  return {
    kind: "agent",
    name: options.name,
    pricing: getListPricing(options),
    options: options as unknown as AnyAgent["options"],
  };
}
