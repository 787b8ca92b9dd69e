// The differences between providers that the AI SDK does not normalize, as one table of host × model family.
import type { Model, ModelSettings } from "./model-list.js";

export type ProviderOptions = NonNullable<ModelSettings["providerOptions"]>;

export interface ProviderCapabilities {
  /** OpenTelemetry's `gen_ai.provider.name`. */
  telemetryName: string;
  /** Sent with every request, unless `settings.providerOptions` overrides them. */
  defaultOptions: ProviderOptions;
  /** The package reads only the `preferred` key of `providerOptions` if it is present, and otherwise `fallback`. */
  optionKeys?: { preferred: string; fallback: string };
  /** The provider option for `parallelToolCalls`. */
  parallelOption?: { key: string; name: string; isNegated?: true };
  /** The options of a message that ends a cached prefix. */
  cacheBreakpoint?: ProviderOptions;
  /** The price of a token written to the cache, as a multiple of `pricing.input`. */
  cacheWritePriceFactor: number;
  /** If false, a token count of 0 means that the host reported none. */
  trustsZeroUsage: boolean;
  /** If false, the provider's package serializes an image in a tool result as base64 text. */
  supportsImagesInResults: boolean;
  /** If false, the provider may reject a user message directly after a tool result. */
  supportsUserAfterResults: boolean;
  /** If true, past calls and results are sent only in a request that offers a tool and does not choose "none". */
  requiresToolsForHistory: boolean;
  /** If true, arguments have been parsed to doubles and serialized again before the engine reads them. */
  reserializesArguments: boolean;
  /** If true, a response has a finish reason only if it is incomplete. Older packages report `tool-calls` regardless. */
  reportsOnlyIncompleteFinish: boolean;
  /** If true, the names of a tool's top-level properties are limited to 64 ASCII letters, digits, `_`, `.` and `-`. */
  restrictsPropertyNames: boolean;
  callIdPattern: RegExp;
  /** The media types that the provider is known to accept as attachments. */
  supportedMedia: RegExp;
  /** What must be unchanged for reasoning to be replayed. `prefix` is the model and all that precedes the reasoning. */
  reasoningScope: "provider" | "model" | "prefix";
  /** When the provider can constrain the answer to a JSON Schema. */
  structuredOutput: "never" | "withoutTools" | "withTools";
  /** Matches the ids of the provider tools that the model accepts. */
  providerToolIds: RegExp;
  /** If false, the package drops the function tools of a request that has a provider tool. */
  supportsMixedTools: boolean;
}

/** Applies if `host` matches the model's `provider` and `family` matches its `modelId`. An absent pattern matches all. */
type Rule = { host?: RegExp; family?: RegExp } & Partial<ProviderCapabilities>;

const ANY = /^/;
const NONE = /(?!)/;

/** The `host` of a model from `@ai-sdk/openai-compatible`, whose `provider` is any name that the user chose. */
const COMPATIBLE_HOST = "compatible";
const COMPATIBLE = /^compatible$/;
const GATEWAY = /^gateway$/;
const BEDROCK = /^amazon-bedrock$/;
const ANTHROPIC_API = /anthropic|\.messages$/;
const GOOGLE_API = /^(?!.*anthropic)google/;

const CLAUDE = /claude/i;
const CLAUDE_BEFORE_5 = /claude-(3|[a-z]+-4)/i;
const CLAUDE_FROM_4_5 = /claude-[a-z]+-(4[.-][5-9]\b|[5-9])/i;
const CLAUDE_WITH_BEDROCK_CACHE = /claude-(3-7|3-5-haiku|[a-z]+-[4-9])/i;
const GEMINI = /gemini/i;
const GEMINI_BEFORE_3 = /gemini-[12]\b/i;
const GEMINI_FROM_3 = /gemini-[3-9]/i;
const GPT = /(^|[/:])((chat)?gpt-(?!oss)|o\d|codex)/i;
const GPT_FROM_4O = /(^|[/:])(gpt-(4o|4\.1|[5-9])|o[3-9])/i;
const MISTRAL = /(mi[sx]|magis|minis|codes|devs|pix|vox)tral/i;

const RICH_RESULTS = { supportsImagesInResults: true, supportsUserAfterResults: true };
const MISTRAL_CALL_ID = /^[a-zA-Z0-9]{9}$/;
const ANTHROPIC_PARALLEL = { key: "anthropic", name: "disableParallelToolUse", isNegated: true } as const;
const OPENAI_PARALLEL = { key: "openai", name: "parallelToolCalls" };
// Items stored at OpenAI expire, and a run can be suspended for longer than they last.
const OPENAI_NO_STORE = { openai: { store: false } };
// Otherwise the package may emulate structured output with a forced call of an extra tool.
const ANTHROPIC_NATIVE_OUTPUT = { anthropic: { structuredOutputMode: "outputFormat" } };

/** Later rules override earlier ones. `key` is the provider's own key in `providerOptions`. */
const listRules = (key: string): Rule[] => [
  // Model families, on any host.
  { family: CLAUDE, reasoningScope: "prefix", cacheWritePriceFactor: 1.25, providerToolIds: /^anthropic\./ },
  { family: CLAUDE, restrictsPropertyNames: true },
  { family: CLAUDE_BEFORE_5, reasoningScope: "model" },
  { family: GEMINI, reasoningScope: "provider", reserializesArguments: true, providerToolIds: /^google\./ },
  { family: /kimi|deepseek/i, reasoningScope: "provider" },
  { family: /kimi/i, callIdPattern: /^[\w.:-]{1,100}$/ },
  { family: MISTRAL, callIdPattern: MISTRAL_CALL_ID },

  // OpenAI's two APIs, which Azure and other hosts also serve. Some of the others reject `store` in a chat request.
  { host: /\.(chat|responses)$/, parallelOption: OPENAI_PARALLEL },
  { host: /\.responses$/, defaultOptions: OPENAI_NO_STORE, providerToolIds: matchToolIds("openai", key) },
  { host: /^(openai|azure)\.responses$/, ...RICH_RESULTS, reportsOnlyIncompleteFinish: true },
  { host: /^(openai|azure)\.chat$/, providerToolIds: NONE },
  { host: /^(openai\.chat|gateway)$/, family: GPT, defaultOptions: OPENAI_NO_STORE, parallelOption: OPENAI_PARALLEL },
  { host: /^(openai\.|azure\.|gateway$)/, family: GPT_FROM_4O, structuredOutput: "withTools" },
  { host: /^azure\.chat$/, defaultOptions: OPENAI_NO_STORE },
  { host: /^azure\./, optionKeys: { preferred: "azure", fallback: "openai" } },

  // Anthropic's API, which Bedrock and Vertex also serve.
  {
    host: ANTHROPIC_API,
    ...RICH_RESULTS,
    parallelOption: ANTHROPIC_PARALLEL,
    cacheBreakpoint: { anthropic: { cacheControl: { type: "ephemeral" } } },
    cacheWritePriceFactor: 1.25,
    providerToolIds: /^anthropic\./,
  },
  {
    host: /^anthropic\./,
    family: CLAUDE_FROM_4_5,
    structuredOutput: "withTools",
    defaultOptions: ANTHROPIC_NATIVE_OUTPUT,
  },

  // Google's API, which Vertex also serves.
  {
    host: GOOGLE_API,
    ...RICH_RESULTS,
    reasoningScope: "provider",
    reserializesArguments: true,
    supportedMedia: /^(image\/(png|jpeg|webp|hei[cf])|application\/pdf|(audio|video)\/.+)$/,
    providerToolIds: /^google\./,
  },
  { host: /^(google|gateway$)/, family: GEMINI, structuredOutput: "withoutTools" },
  { host: /^(google|gateway$)/, family: GEMINI_FROM_3, structuredOutput: "withTools" },
  { host: /^google(?!.*interactions)/, family: GEMINI_BEFORE_3, supportsMixedTools: false },

  { host: /mistral/, callIdPattern: MISTRAL_CALL_ID, structuredOutput: "withoutTools" },
  { host: /^(mistral|groq)\./, parallelOption: { key, name: "parallelToolCalls" } },

  // Bedrock's Converse API. An ARN does not name its model, which may be Claude.
  { host: BEDROCK, requiresToolsForHistory: true },
  { host: BEDROCK, family: /^arn:(?!.*claude)/, reasoningScope: "prefix", restrictsPropertyNames: true },
  { host: BEDROCK, family: CLAUDE, ...RICH_RESULTS, parallelOption: ANTHROPIC_PARALLEL },
  {
    host: BEDROCK,
    family: CLAUDE_WITH_BEDROCK_CACHE,
    cacheBreakpoint: { bedrock: { cachePoint: { type: "default" } } },
  },
  { host: /bedrock/, family: CLAUDE, providerToolIds: /^anthropic\.(?!web_)/ },

  // The gateway passes on the options and tools of the provider that the model id names.
  { host: GATEWAY, providerToolIds: matchToolIds("gateway", key) },
  { host: GATEWAY, family: MISTRAL, parallelOption: { key, name: "parallelToolCalls" } },
  {
    host: GATEWAY,
    family: CLAUDE,
    parallelOption: ANTHROPIC_PARALLEL,
    defaultOptions: { gateway: { caching: "auto" } },
  },
  {
    host: GATEWAY,
    family: CLAUDE_FROM_4_5,
    structuredOutput: "withTools",
    defaultOptions: { gateway: { caching: "auto" }, ...ANTHROPIC_NATIVE_OUTPUT },
  },

  // This package copies options into the request body, so they need their wire names.
  { host: COMPATIBLE, parallelOption: { key, name: "parallel_tool_calls" }, providerToolIds: NONE },
  { family: GEMINI, parallelOption: undefined },

  { host: /^scripted$/, ...RICH_RESULTS, trustsZeroUsage: true, providerToolIds: ANY },
];

/** The values of the semantic-conventions registry that differ from the AI SDK's names. The first match applies. */
const TELEMETRY_NAMES: [RegExp, string][] = [
  [/bedrock/, "aws.bedrock"],
  [/vertex/i, "gcp.vertex_ai"],
  [/^google/, "gcp.gemini"],
  [/^azure/, "azure.ai.openai"],
  [/^mistral/, "mistral_ai"],
  [/^moonshot/, "moonshot_ai"],
  [/^xai/, "x_ai"],
];

const matchToolIds = (...keys: string[]): RegExp => new RegExp(`^(${keys.map(RegExp.escape).join("|")})\\.`);

/** By name and not by object, because a wrapper's `provider` and `modelId` can change between attempts. */
const cache = new Map<string, ProviderCapabilities>();

export function getProviderCapabilities(model: Model): ProviderCapabilities {
  const host = "supportsStructuredOutputs" in model ? COMPATIBLE_HOST : model.provider;
  return cache.getOrInsertComputed(`${host} ${model.provider} ${model.modelId}`, () =>
    resolveCapabilities(host, model),
  );
}

function resolveCapabilities(host: string, model: Model): ProviderCapabilities {
  const provider = GATEWAY.test(host) ? model.modelId.replace(/\/.*/, "") : model.provider;
  const name = provider.replace(/\..*/, "");
  const key = name.replace(/[_-]([a-z])/g, (_, letter: string) => letter.toUpperCase());
  // An unknown provider gets these conservative values.
  const capabilities: ProviderCapabilities = {
    telemetryName: TELEMETRY_NAMES.find(([pattern]) => pattern.test(provider))?.[1] ?? name,
    defaultOptions: {},
    cacheWritePriceFactor: 1,
    trustsZeroUsage: false,
    supportsImagesInResults: false,
    supportsUserAfterResults: false,
    requiresToolsForHistory: false,
    reserializesArguments: false,
    reportsOnlyIncompleteFinish: false,
    restrictsPropertyNames: false,
    callIdPattern: /^[\w-]{1,40}$/,
    supportedMedia: /^(image\/(png|jpeg|webp|gif)|application\/pdf)$/,
    reasoningScope: "model",
    structuredOutput: "never",
    providerToolIds: matchToolIds(name),
    supportsMixedTools: true,
  };
  for (const { host: hostPattern = ANY, family = ANY, ...values } of listRules(key))
    if (hostPattern.test(host) && family.test(model.modelId)) Object.assign(capabilities, values);
  return capabilities;
}
