// Converts a model's response into tool calls to execute, a final answer, or a correction to send back.

import type { Model } from "../../agent/model-list.js";
import { getProviderCapabilities } from "../../agent/provider-capabilities.js";
import type { ResolvedTool } from "../../agent/resolved-tool.js";
import type { LoadedAgent } from "../../agent/validate-agent.js";
import type { ModelRecord } from "../../protocol/activities.js";
import { isObject, type Json, type JsonObject, truncateWithEllipsis } from "../../protocol/content.js";
import { type Entry, hasProviderData, type Part, type ToolCall } from "../../protocol/events.js";
import { formatBytes } from "../../protocol/format.js";
import { getJsonByteLength } from "../../protocol/json.js";
import { limits } from "../../protocol/limits.js";
import type { DispatchOptions } from "../../protocol/tool-call.js";
import {
  createNotExecutedResult,
  createToolCompletedEntry,
  DUPLICATE_IN_RESPONSE,
} from "../../protocol/tool-result-messages.js";
import type { Services } from "../services.js";
import { getDispatchOptions } from "../tool/dispatch-options.js";
import { findDuplicateCalls } from "./duplicate-calls.js";
import { parseExactJson } from "./exact-json.js";
import { ModelCallError } from "./failures.js";
import type { ModelResponse } from "./generate.js";
import { removeAliases } from "./property-aliases.js";
import type { RawCall } from "./response-builder.js";
import { getToolDefinition } from "./tool-definitions.js";
import type { TurnConfig } from "./turn-config.js";
import { validateAnswer } from "./validate-answer.js";
import { reportWarnings } from "./warnings.js";

/** A response, with the model that gave it and what is stored about its request. */
export interface TurnResponse extends ModelResponse {
  model: Model;
  setting: string;
  omitted?: string[];
  omissionWarning?: string;
  batched?: true;
}

export type Turn = Pick<ModelRecord, "events" | "plans" | "serial" | "answer" | "failure" | "pooled">;

export async function parseResponse(
  services: Services,
  agent: LoadedAgent,
  turnConfig: TurnConfig,
  turn: number,
  response: TurnResponse,
): Promise<Turn> {
  const { model, finish, usage, sources, omitted } = response;
  const validCalls: { call: ToolCall; tool: ResolvedTool }[] = [];
  const rejections: Entry[] = [];
  let callCount = 0;
  const parts = response.parts.map((part): Part => {
    if (part.type !== "call") return part;
    const parsedCall = parseToolCall(part, turnConfig, response, ++callCount);
    const call = { id: `call-${turn}-${callCount}`, name: truncateWithEllipsis(part.name, 100), args: parsedCall.args };
    if ("tool" in parsedCall) validCalls.push({ call, tool: parsedCall.tool });
    else rejections.push(createToolCompletedEntry(call, createNotExecutedResult("invalid", parsedCall.problem)));
    return { type: "call", ...call, providerId: truncateWithEllipsis(part.providerId ?? "", 100), meta: part.meta };
  });
  const duplicates = await findDuplicateCalls(validCalls);
  const plans: Record<string, DispatchOptions> = {};
  for (const { call, tool } of validCalls) {
    if (duplicates.includes(call)) rejections.push(createToolCompletedEntry(call, DUPLICATE_IN_RESPONSE));
    else plans[call.id] = getDispatchOptions(services, tool);
  }
  const { storedParts, warnings } = fitToReplyLimit(parts, rejections);
  const entry: Entry = {
    type: "model.completed",
    turn,
    provider: model.provider,
    model: model.modelId,
    parts: storedParts,
    setting: hasProviderData(storedParts) ? response.setting : undefined,
    finish,
    usage,
    batched: response.batched,
    sources: sources.length > 0 ? sources : undefined,
    warnings: reportWarnings(model, [...warnings, ...response.warnings], response.omissionWarning),
    omitted,
  };
  const serial = agent.options.parallelToolCalls === false || undefined;
  if (callCount > 0) return { events: [entry, ...rejections], plans, serial };
  if (finish === "paused") return { events: [entry] };
  const validation = await validateAnswer(turnConfig, parts, finish);
  if ("answer" in validation) return { events: [entry], answer: validation.answer };
  const { correction, error, failure } = validation;
  return { events: [entry, { type: "model.corrected", problem: correction, error }], failure };
}

/** The results of a provider's tools, such as a fetched PDF, are not bounded by `maxOutputTokens`, and the run can go on without them. */
function fitToReplyLimit(parts: Part[], rejections: Entry[]): { storedParts: Part[]; warnings: string[] } {
  const isWithinLimit = (candidate: Part[]): boolean => getJsonByteLength([candidate, rejections]) <= limits.reply;
  if (isWithinLimit(parts)) return { storedParts: parts, warnings: [] };
  const problem = `The model's reply is over ${formatBytes(limits.reply)}.`;
  const storedParts = parts.map((part): Part => {
    if (part.type === "provider-result") return { ...part, result: undefined };
    return part.type === "text" ? { ...part, meta: undefined } : part;
  });
  if (!isWithinLimit(storedParts)) throw new ModelCallError("permanent", `${problem} Lower maxOutputTokens.`);
  return { storedParts, warnings: [`${problem} The results of its provider tools were not stored.`] };
}

function parseToolCall(
  { name, input, isComplete }: RawCall,
  { tools, choice }: TurnConfig,
  { finish, model }: TurnResponse,
  callNumber: number,
): { args: Json } & ({ tool: ResolvedTool } | { problem: string }) {
  const tool = tools.find((offered) => offered.name === name);
  // Some providers send an empty string as the input of a tool that has no parameters.
  const hasNoParameters =
    tool && Object.keys(tool.schema.json.properties ?? {}).length === 0 && !tool.schema.json.additionalProperties;
  const json = hasNoParameters && !input?.trim() ? "{}" : input;
  const { value: parsed, problem: numberProblem } =
    parseExactJson(json, getProviderCapabilities(model).reserializesArguments) ?? {};
  const aliases = tool && getToolDefinition(tool, model).aliases;
  const sentArgs = isObject(parsed) ? (parsed as JsonObject) : {};
  const args = aliases ? removeAliases(sentArgs, aliases) : sentArgs;
  const rejectCall = (problem: string) => ({ args, problem });
  if (finish === "length")
    return rejectCall(
      "Your reply hit the output limit and was cut off. Make the calls again, with shorter arguments or fewer at once.",
    );
  if (callNumber > limits.callsPerTurn) return rejectCall(`Make at most ${limits.callsPerTurn} calls in one turn.`);
  if (choice === "none") return rejectCall("No tool may be called in this turn. Answer in text.");
  if (!tool) {
    const offered = truncateWithEllipsis(tools.map((candidate) => candidate.name).join(", "), 500) || "none";
    return rejectCall(
      `There is no tool named ${JSON.stringify(truncateWithEllipsis(name, 100))} here. You can call: ${offered}.`,
    );
  }
  if (typeof choice === "object" && choice.name !== name)
    return rejectCall(`In this turn you must call ${choice.name}.`);
  if (!isObject(parsed))
    return rejectCall(
      `Its arguments must be one JSON object, but were: ${truncateWithEllipsis(input ?? "", 1000) || "(nothing)"}`,
    );
  if (!isComplete) return rejectCall("It was cut off. Make the call again.");
  if (!numberProblem) return { args, tool };
  // `args` is replayed with the number as a string, because a package or a provider would round it.
  return rejectCall(
    `${numberProblem} You sent it without quotes; your call is shown with quotes only to keep its digits.`,
  );
}
