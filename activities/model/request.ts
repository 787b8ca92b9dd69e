import type { ToolChoice } from "../../agent/agent.js";
import type { Model, ModelSettings, ResolvedModel } from "../../agent/model-list.js";
import { getProviderCapabilities, type ProviderOptions } from "../../agent/provider-capabilities.js";
import type { LoadedAgent } from "../../agent/validate-agent.js";
import type { ContextWindow } from "../../protocol/context-window.js";
import { getDigest } from "./digest.js";
import type { ModelRequest } from "./generate.js";
import type { Omissions } from "./omissions.js";
import { buildPrompt } from "./prompt.js";
import { getResponseFormat } from "./response-format.js";
import { getToolDefinition, PLACEHOLDER_TOOL } from "./tool-definitions.js";
import type { TurnConfig } from "./turn-config.js";

/** Builds the options for `doStream`, and the `setting` to store with the response. */
export function buildRequest(
  { model, settings }: ResolvedModel,
  { options: { parallelToolCalls } }: LoadedAgent,
  turnConfig: TurnConfig,
  window: ContextWindow,
  omissions: Omissions,
): { request: ModelRequest; setting: string } {
  const { system, choice } = turnConfig;
  const { requiresToolsForHistory } = getProviderCapabilities(model);
  const tools = turnConfig.tools.map((tool) => getToolDefinition(tool, model));
  const mustOfferTools =
    requiresToolsForHistory &&
    window.messages.some(
      (message) => message.role === "assistant" && message.parts.some(({ type }) => type === "call"),
    );
  if (mustOfferTools && tools.length === 0) tools.push(PLACEHOLDER_TOOL);
  // The engine still enforces "none".
  const toolChoice = toSdkToolChoice(mustOfferTools && choice === "none" ? "auto" : choice);
  const prefix = [model.modelId, system, window.compactions, ...tools.map((tool) => tool.digest), ...omissions.keys];
  const digests = { prefix: getDigest(prefix.join("\n")), model: getDigest(model.modelId) };
  const hasTools = tools.length > 0;
  const providerOptions = buildProviderOptions(model, hasTools ? parallelToolCalls : undefined, settings);
  // A scripted model selects its step by turn, which it cannot count from a compacted prompt.
  if (model.provider === "scripted") providerOptions.scripted = { turn: window.turn + 1 };
  const responseFormat = omissions.has("responseFormat") ? undefined : getResponseFormat(model, turnConfig);
  const request = {
    ...settings,
    prompt: buildPrompt({ model, turnConfig, window, digests, omissions }),
    ...(hasTools && { tools: tools.map((tool) => tool.sdkTool), toolChoice }),
    ...(responseFormat && { responseFormat }),
    providerOptions,
  };
  return { request, setting: `${digests.prefix}:${digests.model}` };
}

function toSdkToolChoice(choice: ToolChoice): { type: string; toolName?: string } {
  if (typeof choice === "object") return { type: "tool", toolName: choice.name };
  return { type: choice === "any" ? "required" : choice };
}

export function buildProviderOptions(model: Model, parallel?: boolean, settings?: ModelSettings): ProviderOptions {
  const { defaultOptions, parallelOption, optionKeys } = getProviderCapabilities(model);
  const layers = [defaultOptions, settings?.providerOptions ?? {}];
  if (parallelOption && parallel !== undefined)
    layers.unshift({
      [parallelOption.key]: { [parallelOption.name]: parallelOption.isNegated ? !parallel : parallel },
    });
  const options: ProviderOptions = {};
  for (const [key, values] of layers.flatMap((layer) => Object.entries(layer)))
    options[key] = { ...options[key], ...values };
  if (optionKeys) options[optionKeys.preferred] = { ...options[optionKeys.fallback], ...options[optionKeys.preferred] };
  return options;
}
