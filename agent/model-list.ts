// An agent's models, in order of preference.
import { randomUUID } from "node:crypto";
import { inspect } from "node:util";
import type { Pricing } from "../protocol/budget.js";
import { isObject } from "../protocol/content.js";
import { PerdureError } from "../protocol/errors.js";
import { assertKnownOptions, listOptionNames } from "../protocol/options.js";
import { type NamedRateLimit, type RateLimit, resolveRateLimit } from "./rate-limit.js";

/** An AI SDK language model, of specification v3 (AI SDK 6) or v4 (AI SDK 7). */
export interface Model {
  readonly specificationVersion: "v3" | "v4";
  readonly provider: string;
  readonly modelId: string;
  doStream(options: never): PromiseLike<unknown>;
}

/** The AI SDK's call settings. */
export interface ModelSettings {
  temperature?: number;
  maxOutputTokens?: number;
  topP?: number;
  topK?: number;
  presencePenalty?: number;
  frequencyPenalty?: number;
  stopSequences?: string[];
  seed?: number;
  reasoning?: string;
  headers?: Record<string, string>;
  providerOptions?: Record<string, Record<string, unknown>>;
}

/** A provider's batch API in the AI SDK, such as `openai.experimental_batch()`. */
export interface BatchApi {
  readonly specificationVersion: "v4";
  readonly provider: string;
  doStartBatch(options: never): PromiseLike<unknown>;
}

/** A model with options of its own. */
export interface ModelEntry {
  model: Model;
  /** The agent's by default. */
  pricing?: Pricing;
  /** Each replaces the agent's setting of the same name. */
  settings?: ModelSettings;
  rateLimit?: RateLimit;
  /** Used by the jobs that ask for `batchApi`. */
  batchApi?: BatchApi;
}

export type ModelList = Model | ModelEntry | readonly (Model | ModelEntry)[];

/** An entry that has been validated, with the agent's defaults applied. */
export interface ResolvedModel extends ModelEntry {
  rateLimit?: NamedRateLimit;
  /** The name under which its requests are paced, also if it declares no `rateLimit`. */
  quotaName: string;
}

export interface ModelOptions extends Pick<ModelEntry, "pricing" | "settings"> {
  model: ModelList;
}

const entryOptionNames = listOptionNames<ModelEntry>({
  model: true,
  pricing: true,
  settings: true,
  rateLimit: true,
  batchApi: true,
});
const pricingOptionNames = listOptionNames<Pricing>({
  input: true,
  output: true,
  cachedInput: true,
  batchDiscount: true,
});
const settingNames = listOptionNames<ModelSettings>({
  temperature: true,
  maxOutputTokens: true,
  topP: true,
  topK: true,
  presencePenalty: true,
  frequencyPenalty: true,
  stopSequences: true,
  seed: true,
  reasoning: true,
  headers: true,
  providerOptions: true,
});

const BATCH_FAMILY_PATTERN = /^(openai|anthropic|google)\./;
const scriptedQuotaNames = new WeakMap<Model, string>();

const isEntry = (value: unknown): value is ModelEntry =>
  isObject(value) && !("specificationVersion" in value) && "model" in value;

export const toEntries = (list: ModelList): ModelEntry[] =>
  [list].flat().map((item) => (isEntry(item) ? item : { model: item }));

export const getModelName = ({ provider, modelId }: Model): string => `${provider}/${modelId}`;

/** The first entry that has `batchApi` and, if `name` is given, that model name. */
export const findBatchEntry = (entries: readonly ResolvedModel[], name?: string): ResolvedModel | undefined =>
  entries.find(({ model, batchApi }) => batchApi && (name === undefined || name === getModelName(model)));

/** The first model's pricing, if every model has one. */
export function getListPricing({ model, pricing }: ModelOptions): Pricing | undefined {
  const prices = toEntries(model).map((entry) => entry.pricing ?? pricing);
  return prices.every(Boolean) ? prices[0] : undefined;
}

/** Throws a `PerdureError` for the first invalid entry. */
export function resolveModels(agent: string, options: ModelOptions): [ResolvedModel, ...ResolvedModel[]] {
  validatePricingAndSettings(agent, options);
  const occurrences = new Map<string, number>();
  const [first, ...rest] = toEntries(options.model).map((entry, index): ResolvedModel => {
    validateModel(agent, entry.model, Array.isArray(options.model) ? ` at model[${index}]` : "");
    const owner = `model "${entry.model.modelId}" in agent "${agent}"`;
    assertKnownOptions(entry, entryOptionNames, `The entry of ${owner}`);
    validatePricingAndSettings(agent, entry);
    validateBatchApi(owner, entry);
    const name = getModelName(entry.model);
    const occurrence = occurrences.get(name) ?? 0;
    occurrences.set(name, occurrence + 1);
    const rateLimit =
      entry.rateLimit === undefined ? undefined : resolveRateLimit(entry.rateLimit, "model", name, owner);
    return {
      ...entry,
      pricing: entry.pricing ?? options.pricing,
      settings: { ...options.settings, ...entry.settings },
      rateLimit,
      quotaName: rateLimit?.name ?? getQuotaName(entry.model, name, occurrence),
    };
  });
  if (!first) throw new PerdureError("invalid", `Agent "${agent}" has an empty list as \`model\`. Add a model.`);
  return [first, ...rest];
}

/** One model twice in a list means two accounts. Scripted models all have one id, but no provider in common. */
function getQuotaName(model: Model, name: string, occurrence: number): string {
  if (model.provider === "scripted") return scriptedQuotaNames.getOrInsertComputed(model, () => randomUUID());
  return occurrence > 0 ? `${name}#${occurrence}` : name;
}

function validateModel(agent: string, model: Model, location: string): void {
  if (model?.specificationVersion === "v3" || model?.specificationVersion === "v4") return;
  const received = model?.specificationVersion ? `specification ${model.specificationVersion}` : typeof model;
  throw new PerdureError(
    "invalid",
    `Agent "${agent}" needs a \`model\` from a provider for AI SDK 6 or 7, such as mistral("mistral-large-latest"); received ${received}${location}.`,
  );
}

function validateBatchApi(owner: string, { model, batchApi }: ModelEntry): void {
  if (batchApi === undefined) return;
  const isBatchApi = typeof batchApi?.doStartBatch === "function";
  // A package names its APIs `NAME.API`, unless the user has chosen a name.
  const [modelFamily, batchFamily] = [model, batchApi].map((api) => BATCH_FAMILY_PATTERN.exec(api?.provider)?.[1]);
  if (isBatchApi && !(modelFamily && batchFamily && modelFamily !== batchFamily)) return;
  throw new PerdureError(
    "invalid",
    `The \`batchApi\` of ${owner} must be its provider's batch API, such as openai.experimental_batch(); received ${isBatchApi ? batchApi.provider : typeof batchApi}.`,
  );
}

export function validatePricingAndSettings(agent: string, { pricing, settings }: Omit<ModelOptions, "model">): void {
  assertKnownOptions(settings ?? {}, settingNames, `The \`settings\` of agent "${agent}"`);
  if (!pricing) return;
  assertKnownOptions(pricing, pricingOptionNames, `The pricing of agent "${agent}"`);
  const { batchDiscount = 0 } = pricing;
  if (!(typeof batchDiscount === "number" && batchDiscount >= 0 && batchDiscount <= 1))
    throw new PerdureError(
      "invalid",
      `The pricing.batchDiscount of agent "${agent}" is ${inspect(batchDiscount)}. Give a fraction from 0 to 1.`,
    );
  if ([pricing.input, pricing.output, pricing.cachedInput ?? 0].every((price) => Number.isFinite(price) && price >= 0))
    return;
  throw new PerdureError(
    "invalid",
    `Agent "${agent}" needs \`pricing: { input, output }\` as numbers, in dollars per million tokens; received ${inspect(pricing)}.`,
  );
}
