import type { LanguageModelV3Usage } from "@ai-sdk/provider";
import type { Model } from "../../agent/model-list.js";
import { getProviderCapabilities } from "../../agent/provider-capabilities.js";
import type { Pricing, Usage } from "../../protocol/budget.js";
import { isObject } from "../../protocol/content.js";

const BYTES_PER_TOKEN = 4;
/** About the cost of a full-size image or one page of a PDF. The length of the base64 would overstate it by far. */
const TOKENS_PER_ATTACHMENT = 1600;

/** A count that the host did not report is estimated from `input` or `output`, so that budgets still apply. */
export function calculateUsage(
  model: Model,
  reported: Partial<LanguageModelV3Usage> | undefined,
  { input, output }: { input: unknown; output: unknown },
  pricing?: Pricing,
): Usage {
  const { trustsZeroUsage, cacheWritePriceFactor } = getProviderCapabilities(model);
  let estimatedTokens = 0;
  const estimateCount = (content: unknown, maxCount = Infinity): number => {
    const estimate = Math.min(Math.ceil(estimateTokens(content)), maxCount);
    estimatedTokens += estimate;
    return estimate;
  };
  const toKnownCount = (count?: number): number | undefined => (count || trustsZeroUsage ? count : undefined);
  // Some hosts report only a total, which the packages do not convert.
  const totalTokens = Number(reported?.raw?.total_tokens ?? reported?.raw?.totalTokenCount) || undefined;
  const getRemainder = (count?: number): number | undefined =>
    totalTokens && count !== undefined && totalTokens > count ? totalTokens - count : undefined;
  const reportedInput = toKnownCount(reported?.inputTokens?.total);
  const outputTokens =
    toKnownCount(reported?.outputTokens?.total) ??
    getRemainder(reportedInput) ??
    estimateCount(output, totalTokens && totalTokens - 1);
  const inputTokens = reportedInput ?? getRemainder(outputTokens) ?? estimateCount(input);
  const usage = { turns: 1, inputTokens, outputTokens, ...(estimatedTokens > 0 && { estimatedTokens }) };
  if (!pricing) return usage;
  const cachedTokens = reported?.inputTokens?.cacheRead || 0;
  const surchargeTokens = (reported?.inputTokens?.cacheWrite || 0) * (cacheWritePriceFactor - 1);
  const inputCost =
    (inputTokens - cachedTokens + surchargeTokens) * pricing.input +
    cachedTokens * (pricing.cachedInput ?? pricing.input);
  return { ...usage, usd: (inputCost + outputTokens * pricing.output) / 1e6 };
}

export function toBatchPricing(pricing?: Pricing): Pricing | undefined {
  if (!pricing) return undefined;
  const { input, output, cachedInput = input, batchDiscount = 0.5 } = pricing;
  const factor = 1 - batchDiscount;
  return { input: input * factor, output: output * factor, cachedInput: cachedInput * factor };
}

export function estimateTokens(value: unknown): number {
  if (isObject(value) && "mediaType" in value && "data" in value) return TOKENS_PER_ATTACHMENT;
  if (typeof value !== "object" || value === null) return Buffer.byteLength(String(value ?? "")) / BYTES_PER_TOKEN;
  return Object.values(value).reduce((sum: number, item) => sum + estimateTokens(item), 0);
}
