import { type Failure, PerdureError } from "./errors.js";
import { assertKnownOptions, listOptionNames } from "./options.js";
import { type Duration, formatDuration, toMillis } from "./time.js";

export interface Usage {
  turns: number;
  inputTokens: number;
  outputTokens: number;
  /** How many of the tokens are estimates. Present if a host reported no usage. */
  estimatedTokens?: number;
  /** Present when the agent has `pricing`. */
  usd?: number;
}

/** Checked before each model call, and shared with sub-agents. */
export interface Budget {
  turns?: number;
  tokens?: number;
  /** Needs the agent's `pricing`. */
  usd?: number;
  /** Excludes pauses and time spent waiting for approval. */
  time?: Duration;
}

export type StoredBudget = Budget & { time?: number };

/** Dollars per million tokens. */
export interface Pricing {
  input: number;
  output: number;
  cachedInput?: number;
  /** The fraction taken off a response from `batchApi`. 0.5 by default. */
  batchDiscount?: number;
}

export const ZERO_USAGE: Usage = { turns: 0, inputTokens: 0, outputTokens: 0 };

export const addUsage = (a: Usage, b: Usage = ZERO_USAGE): Usage => combineUsage(a, b, 1);
export const subtractUsage = (now: Usage, before: Usage): Usage => combineUsage(now, before, -1);
export const scaleUsage = (usage: Usage, factor: number): Usage => combineUsage(ZERO_USAGE, usage, factor);

function combineUsage(a: Usage, b: Usage, factor: number): Usage {
  const priced = a.usd !== undefined || b.usd !== undefined;
  const estimatedTokens = (a.estimatedTokens ?? 0) + factor * (b.estimatedTokens ?? 0);
  return {
    turns: a.turns + factor * b.turns,
    inputTokens: a.inputTokens + factor * b.inputTokens,
    outputTokens: a.outputTokens + factor * b.outputTokens,
    ...(estimatedTokens > 0 && { estimatedTokens }),
    // Rounded so that a total does not depend on the order of addition.
    ...(priced && { usd: Math.round(((a.usd ?? 0) + factor * (b.usd ?? 0)) * 1e10) / 1e10 }),
  };
}

const BUDGET_OPTIONS = listOptionNames<Budget>({ turns: true, tokens: true, usd: true, time: true });

export function toStoredBudget(budget: Budget = {}): StoredBudget {
  assertKnownOptions(budget, BUDGET_OPTIONS, "A budget");
  const stored: StoredBudget = budget.time === undefined ? {} : { time: toMillis(budget.time, "budget.time") };
  for (const key of ["turns", "tokens", "usd"] as const) {
    const limit = budget[key];
    if (limit === undefined) continue;
    if (typeof limit !== "number" || !(limit > 0)) {
      throw new PerdureError("invalid", `budget.${key} is ${String(limit)}. Give a number above 0.`);
    }
    // JSON has no Infinity.
    stored[key] = Math.min(limit, Number.MAX_SAFE_INTEGER);
  }
  return stored;
}

export const formatMissingPricingMessage = (agent: string): string =>
  `A budget in \`usd\` needs prices, and agent "${agent}" has a model without them. Give the agent, or each entry of its \`model\`, \`pricing: { input, output }\`, in dollars per million tokens.`;

/** Returns the `budget_exceeded` failure if any limit of `budget` has been reached. */
export function checkBudget(budget: StoredBudget, usage: Usage, activeMillis: number): Failure | undefined {
  const { turns = Infinity, tokens = Infinity, usd = Infinity, time = Infinity } = budget;
  const limit =
    (usage.turns >= turns && `${turns} turns`) ||
    (usage.inputTokens + usage.outputTokens >= tokens && `${tokens} tokens`) ||
    ((usage.usd ?? 0) >= usd && `$${usd}`) ||
    (activeMillis >= time && formatDuration(time));
  if (!limit) return undefined;
  return {
    code: "budget_exceeded",
    message: `The budget of ${limit} is spent. Retry with a larger budget to continue.`,
  };
}
