import type { ToolChoice } from "../../agent/agent.js";
import type { RunContext, Step } from "../../agent/context.js";
import type { Model } from "../../agent/model-list.js";
import type { ResolvedTool } from "../../agent/resolved-tool.js";
import type { Schema } from "../../agent/schema.js";
import { type LoadedAgent, validateOfferedTools, validateToolChoice } from "../../agent/validate-agent.js";
import { type ContextWindow, getPastCalls } from "../../protocol/context-window.js";
import { withHookTimeout } from "../hook-timeout.js";

/** The agent's instructions, tools and tool choice, evaluated for one turn. */
export interface TurnConfig {
  system: string;
  tools: ResolvedTool[];
  choice: ToolChoice;
  output?: Schema;
}

export const isForced = (choice: ToolChoice): boolean => choice !== "auto" && choice !== "none";

export async function resolveTurnConfig(
  agent: LoadedAgent,
  model: Model,
  window: ContextWindow,
  ctx: RunContext,
): Promise<TurnConfig> {
  const { name, instructions, activeTools, toolChoice = "auto" } = agent.options;
  const createStep = (): Step => ({ ...ctx, turn: window.turn + 1, calls: getPastCalls(window) });

  const active = await withHookTimeout("activeTools", activeTools?.(createStep()));
  if (active && !Array.isArray(active))
    throw new Error(`activeTools must return an array of tool names or undefined; received ${typeof active}.`);
  const unknownName = active?.find((tool) => !agent.tools.has(tool));
  if (unknownName) throw new Error(`activeTools named "${unknownName}", which is not one of its tools.`);
  // Always in the declared order, so that the array is byte-identical between turns and prompt caches stay valid.
  const activeNames = active && new Set(active);
  const tools = [...agent.tools.values()].filter((tool) => activeNames?.has(tool.name) ?? true);
  validateOfferedTools(name, model, tools);

  const offeredNames = tools.map((tool) => tool.name);
  const choice =
    typeof toolChoice === "function"
      ? ((await withHookTimeout("toolChoice", toolChoice(createStep()))) ?? "auto")
      : resolveConstantChoice(toolChoice, window, offeredNames);
  validateToolChoice(name, choice, offeredNames);

  const instructionsText =
    typeof instructions === "function" ? await withHookTimeout("instructions", instructions(ctx)) : instructions;
  const outputInstructions =
    agent.output &&
    `Give your final answer as JSON alone, with no other text, fitting this JSON Schema:\n${JSON.stringify(agent.output.json)}`;
  const system = [instructionsText?.trim() && instructionsText, outputInstructions].filter(Boolean).join("\n\n");
  return { system, tools, choice, output: agent.output };
}

/** A constant forced choice becomes "auto" once it is satisfied, or the run could never end. */
function resolveConstantChoice(choice: ToolChoice, window: ContextWindow, offeredNames: string[]): ToolChoice {
  if (!isForced(choice)) return choice;
  const name = typeof choice === "object" ? choice.name : undefined;
  const satisfied = getPastCalls(window).some(
    (call) => call.turn > window.turnAtQuestion && call.status !== "invalid" && (name ?? call.name) === call.name,
  );
  // It is also "auto" in a turn that does not offer its tool.
  return satisfied || !(name ? offeredNames.includes(name) : offeredNames.length > 0) ? "auto" : choice;
}
