import { inspect } from "node:util";
import { isObject } from "../protocol/content.js";
import { PerdureError } from "../protocol/errors.js";
import { isJsonEqual } from "../protocol/json.js";
import { assertKnownOptions } from "../protocol/options.js";

/** A quota that holds across all workers on the task queue. */
export interface RateLimit {
  /** Everything with the same name shares one quota. By default the tool's name, or the provider and model id. */
  name?: string;
  requestsPerMinute?: number;
  /** Input and output tokens together. */
  tokensPerMinute?: number;
  /** The most calls in flight. */
  concurrency?: number;
}

export type ToolRateLimit = Omit<RateLimit, "tokensPerMinute">;
export type NamedRateLimit = RateLimit & { name: string };

const LIMIT_NAMES = {
  model: ["requestsPerMinute", "tokensPerMinute", "concurrency"],
  tool: ["requestsPerMinute", "concurrency"],
} as const;

export function resolveRateLimit(
  rateLimit: RateLimit,
  kind: keyof typeof LIMIT_NAMES,
  defaultName: string,
  owner: string,
): NamedRateLimit {
  const label = `The rateLimit of ${owner}`;
  const limitNames = LIMIT_NAMES[kind];
  if (isObject(rateLimit)) assertKnownOptions(rateLimit, ["name", ...limitNames], label);
  const givenNames = limitNames.filter((limitName) => rateLimit?.[limitName] !== undefined);
  if (givenNames.length === 0)
    throw new PerdureError("invalid", `${label} is ${inspect(rateLimit)}. Give it one of: ${limitNames.join(", ")}.`);
  for (const limitName of givenNames) {
    const value = rateLimit[limitName];
    if (!Number.isSafeInteger(value) || Number(value) < 1)
      throw new PerdureError("invalid", `${label} has ${limitName} ${inspect(value)}. Give an integer of at least 1.`);
  }
  const { name = defaultName } = rateLimit;
  if (typeof name !== "string" || !name.trim())
    throw new PerdureError("invalid", `${label} has the name ${inspect(name)}. Give a non-empty string.`);
  return { name, ...Object.fromEntries(givenNames.map((limitName) => [limitName, rateLimit[limitName]])) };
}

/** Adds `rateLimit` to `declared`, where its name must not have other values. */
export function declareRateLimit(declared: Map<string, NamedRateLimit>, rateLimit?: NamedRateLimit): void {
  const first = rateLimit && declared.getOrInsert(rateLimit.name, rateLimit);
  if (isJsonEqual(first, rateLimit)) return;
  throw new PerdureError(
    "invalid",
    `Two rate limits share a name but differ: ${JSON.stringify(first)} and ${JSON.stringify(rateLimit)}. Give both the same values, or one another \`name\`.`,
  );
}
