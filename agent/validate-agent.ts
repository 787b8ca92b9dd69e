// Validates an agent's options when a worker starts.
import { inspect } from "node:util";
import { formatMissingPricingMessage, type StoredBudget, toStoredBudget } from "../protocol/budget.js";
import { COMPENSATION_TRIGGERS } from "../protocol/compensation.js";
import { isObject } from "../protocol/content.js";
import { PerdureError } from "../protocol/errors.js";
import { eventTypes } from "../protocol/events.js";
import { limits } from "../protocol/limits.js";
import { assertKnownOptions, listOptionNames } from "../protocol/options.js";
import type { AnyAgent, ToolChoice } from "./agent.js";
import { type Model, type ResolvedModel, resolveModels, validatePricingAndSettings } from "./model-list.js";
import { getProviderCapabilities } from "./provider-capabilities.js";
import { type ResolvedTool, validateName } from "./resolved-tool.js";
import { fromStandardSchema, type Schema } from "./schema.js";

export interface LoadedAgent {
  source: AnyAgent;
  options: AnyAgent["options"];
  models: [ResolvedModel, ...ResolvedModel[]];
  /** From `compaction.model`. */
  summaryModel?: ResolvedModel;
  tools: Map<string, ResolvedTool>;
  output?: Schema;
  budget: StoredBudget;
  /** The name of this agent or of a sub-agent that has no `pricing`, if any. */
  unpriced?: string;
}

type Options = AnyAgent["options"];

const agentOptionNames = listOptionNames<Options>({
  name: true,
  description: true,
  model: true,
  instructions: true,
  tools: true,
  toolChoice: true,
  parallelToolCalls: true,
  activeTools: true,
  output: true,
  beforeTool: true,
  afterTool: true,
  on: true,
  compensateOn: true,
  budget: true,
  pricing: true,
  compaction: true,
  settings: true,
});
const compactionOptionNames = listOptionNames<Exclude<Options["compaction"], false | undefined>>({
  afterTokens: true,
  model: true,
  pricing: true,
});

const optionTypes = {
  description: ["string"],
  instructions: ["string", "function"],
  parallelToolCalls: ["boolean"],
  activeTools: ["function"],
  beforeTool: ["function"],
  afterTool: ["function"],
};

const createAgentError = (agent: string, problem: string): PerdureError =>
  new PerdureError("invalid", `Agent "${agent}" ${problem}`);

export function validateAgent(
  source: AnyAgent,
  options: AnyAgent["options"],
  toolList: ResolvedTool[],
  agents: Map<string, LoadedAgent>,
): LoadedAgent {
  const { name, toolChoice, activeTools, compaction } = options;
  validateName(name, "The agent");
  assertKnownOptions(options, agentOptionNames, `Agent "${name}"`);
  assertKnownOptions(options.on ?? {}, eventTypes, `The \`on\` of agent "${name}"`);
  assertKnownOptions(compaction || {}, compactionOptionNames, `The compaction of agent "${name}"`);
  for (const [option, types] of Object.entries(optionTypes)) {
    const value = options[option as keyof typeof optionTypes];
    if (value !== undefined && !types.includes(typeof value))
      throw createAgentError(name, `needs a ${types.join(" or a ")} as \`${option}\`; received ${typeof value}.`);
  }
  const { compensateOn = [] } = options;
  if (!Array.isArray(compensateOn) || !compensateOn.every((trigger) => COMPENSATION_TRIGGERS.includes(trigger)))
    throw createAgentError(
      name,
      `has compensateOn ${inspect(compensateOn)}. Give an array with any of "${COMPENSATION_TRIGGERS.join('", "')}".`,
    );
  const models = resolveModels(name, options);
  for (const { model } of models) validateProviderTools(name, model, toolList);
  const { model, pricing } = compaction || {};
  validatePricingAndSettings(name, { pricing });
  const [summaryModel] = model ? resolveModels(name, { model, settings: { headers: options.settings?.headers } }) : [];
  const tools = new Map(toolList.map((tool) => [tool.name, tool]));
  const unseenNames = new Set(tools.keys());
  const duplicate = toolList.find((tool) => !unseenNames.delete(tool.name));
  if (duplicate)
    throw createAgentError(
      name,
      `has two tools named "${duplicate.name}". Rename one, or give an MCP server a \`prefix\`.`,
    );
  if (!activeTools) for (const entry of models) validateOfferedTools(name, entry.model, toolList);
  if (toolChoice && typeof toolChoice !== "function") validateToolChoice(name, toolChoice, [...tools.keys()]);
  const budget = toStoredBudget(options.budget);
  const unpriced = models.every((entry) => entry.pricing)
    ? toolList.map((tool) => tool.subAgent && agents.get(tool.name)?.unpriced).find(Boolean)
    : name;
  if (budget.usd && unpriced) throw new PerdureError("invalid", formatMissingPricingMessage(unpriced));
  const output = options.output && fromStandardSchema(options.output, `The output of agent "${name}"`);
  return { source, options, models, summaryModel, tools, output, budget, unpriced };
}

/** Validates the tools of one request. */
export function validateOfferedTools(agent: string, model: Model, tools: ResolvedTool[]): void {
  if (tools.length > limits.toolsPerRequest)
    throw createAgentError(
      agent,
      `offers ${tools.length} tools in one request; providers accept ${limits.toolsPerRequest}. Narrow them per turn with \`activeTools\`.`,
    );
  const providerTool = tools.find((tool) => tool.providerDefinition);
  const functionTool = tools.find((tool) => !tool.providerDefinition);
  if (providerTool && functionTool && !getProviderCapabilities(model).supportsMixedTools)
    throw createAgentError(
      agent,
      `offers the provider tool "${providerTool.name}" and the function tool "${functionTool.name}" in one request, which model "${model.modelId}" does not support. Use a newer model, offer one kind per turn with \`activeTools\`, or move the provider tool to a sub-agent.`,
    );
}

export function validateToolChoice(agent: string, choice: ToolChoice, offeredNames: string[]): void {
  if (choice === "auto" || choice === "none") return;
  if (choice === "any" || choice === "required") {
    if (offeredNames.length === 0)
      throw createAgentError(agent, `has toolChoice "${choice}" but offers no tool. Add one, or use "auto".`);
  } else if (!isObject(choice as unknown)) {
    throw createAgentError(
      agent,
      `has toolChoice ${JSON.stringify(choice)}. Use "auto", "any", "required", "none" or { name }.`,
    );
  } else if (!offeredNames.includes(choice.name)) {
    throw createAgentError(
      agent,
      `has a toolChoice of "${choice.name}", which it does not offer. Choose one of: ${offeredNames.join(", ")}.`,
    );
  }
}

/** A provider's package would drop such a tool with only a warning, and the model would answer without it. */
function validateProviderTools(agent: string, model: Model, tools: ResolvedTool[]): void {
  for (const { name, providerDefinition } of tools) {
    if (!providerDefinition || getProviderCapabilities(model).providerToolIds.test(providerDefinition.id)) continue;
    throw createAgentError(
      agent,
      `has the provider tool "${name}" (${providerDefinition.id}), which model "${model.modelId}" of ${model.provider} does not support. Use a tool of that model's provider and API, or a model that supports this tool.`,
    );
  }
}
