// The parts of a model call that differ when a provider's batch answers it.
import type { LanguageModelV3StreamPart, LanguageModelV4GenerateResult } from "@ai-sdk/provider";
import { activityInfo } from "@temporalio/activity";
import type { ResolvedModel } from "../../agent/model-list.js";
import type { LoadedAgent } from "../../agent/validate-agent.js";
import type { BatchStep } from "../../protocol/batch-api.js";
import type { Json } from "../../protocol/content.js";
import type { ContextWindow } from "../../protocol/context-window.js";
import { getJsonByteLength, toJson } from "../../protocol/json.js";
import { type ModelRequest, readStream } from "./generate.js";
import { Omissions } from "./omissions.js";
import type { Turn, TurnResponse } from "./parse-response.js";
import { buildRequest } from "./request.js";
import type { TurnConfig } from "./turn-config.js";
import { calculateUsage, toBatchPricing } from "./usage.js";

/** The estimate for a request that has no `maxOutputTokens`. */
const DEFAULT_OUTPUT_TOKENS = 1000;

export const buildBatchRequest = (
  entry: ResolvedModel,
  agent: LoadedAgent,
  turnConfig: TurnConfig,
  window: ContextWindow,
): ReturnType<typeof buildRequest> =>
  buildRequest(entry, agent, turnConfig, window, new Omissions(entry.model, window.omitted));

/** What the job must know of a request to put it in a batch. */
export function describePooledCall(
  { model, settings, pricing }: ResolvedModel,
  { request, setting }: ReturnType<typeof buildRequest>,
): Turn {
  const outputTokens = { total: settings?.maxOutputTokens ?? DEFAULT_OUTPUT_TOKENS, text: 0, reasoning: 0 };
  const content = { input: [request.prompt, request.tools], output: [] };
  const usage = calculateUsage(model, { outputTokens }, content, toBatchPricing(pricing));
  const estimate = { ...usage, estimatedTokens: undefined };
  const { activityId } = activityInfo();
  return { events: [], pooled: { activityId, bytes: getJsonByteLength(request), estimate, setting } };
}

/** Converts a complete response to the stream that would have produced it, so that one reader serves both. */
export function toStreamParts(result: LanguageModelV4GenerateResult, batchWarnings: Json[] = []): Json[] {
  const content = result.content.flatMap((part, index): object[] => {
    if (part.type !== "text" && part.type !== "reasoning") return part.type.endsWith("file") ? [] : [part];
    const { type, text: delta, providerMetadata } = part;
    return [{ type: `${type}-delta`, id: String(index), delta, providerMetadata }];
  });
  const start = { type: "stream-start", warnings: [...batchWarnings, ...result.warnings] };
  const finish = { type: "finish", finishReason: result.finishReason, usage: result.usage };
  return [start, ...content, finish].map((part) => toJson(part));
}

/** `setting` is from when the call was pooled, because reasoning is valid only with the instructions and tools that produced it. */
export async function readBatchAnswer(
  entry: ResolvedModel,
  request: ModelRequest,
  { answer, setting }: Extract<BatchStep, { type: "parse" }>,
): Promise<TurnResponse> {
  const discounted = { ...entry, pricing: toBatchPricing(entry.pricing) };
  const response = await readStream(discounted, request, answer.parts as LanguageModelV3StreamPart[]);
  return { ...response, model: entry.model, setting, batched: true };
}
