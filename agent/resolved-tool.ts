// Converts every kind of tool to `ResolvedTool`, the one shape that the engine calls.

import { isObject } from "../protocol/content.js";
import { PerdureError } from "../protocol/errors.js";
import { assertKnownOptions, listOptionNames } from "../protocol/options.js";
import { validateRoles } from "../protocol/policy.js";
import { toMillis } from "../protocol/time.js";
import { DEFAULT_BACKOFF, type Effect, type InDoubtOptions } from "../protocol/tool-call.js";
import type { AnyAgent, PlainTool } from "./agent.js";
import type { ToolContext } from "./context.js";
import { type NamedRateLimit, resolveRateLimit } from "./rate-limit.js";
import { type ResolvedRules, RULE_OPTION_NAMES, resolveRules, validatePolicy } from "./rules.js";
import { fromStandardSchema, type Schema } from "./schema.js";
import type { AnyTool, ApprovalRule, RetryOptions } from "./tool.js";

export interface ResolvedTool extends ResolvedRules {
  name: string;
  description: string;
  schema: Schema;
  effect: Effect;
  /** In milliseconds, as are the delays in `retry`. */
  timeout: number;
  retry: { attempts: number; delay: number; maxDelay: number };
  rateLimit?: NamedRateLimit;
  approval?: ApprovalRule<unknown>;
  verify?: AnyTool["options"]["verify"];
  resume?(args: unknown, outcome: unknown, ctx: ToolContext): unknown;
  inDoubt?: InDoubtOptions;
  thread?: string;
  /** Set for a sub-agent, whose `run` is never called. */
  subAgent?: true;
  /** Set for another package's tool, which gets `ctx.idempotencyKey` as its call id. */
  hasUniqueCallId?: true;
  /** Set for a provider's own tool, which is offered by its `id`. If `isProviderExecuted`, `run` is never called. */
  providerDefinition?: { id: string; args: Record<string, unknown>; isProviderExecuted: boolean };
  run(args: unknown, ctx: ToolContext): unknown;
}

type ToolDefinition = Pick<
  ResolvedTool,
  | "name"
  | "schema"
  | "run"
  | "resume"
  | "approval"
  | "verify"
  | "inDoubt"
  | "thread"
  | "subAgent"
  | "providerDefinition"
> &
  Pick<ResolvedTool, "hasUniqueCallId"> &
  Partial<
    Pick<
      AnyTool["options"],
      "description" | "effect" | "timeout" | "retry" | "rateLimit" | (typeof RULE_OPTION_NAMES)[number]
    >
  >;

/** Converts `name` to one that every provider accepts. Their packages use names as object keys, so `toString` is unsafe. */
export function toLegalName(name: string): string {
  const legalName = name
    .replace(/[^\w-]/g, "_")
    .replace(/^(?![a-zA-Z_])/, "_")
    .slice(0, 64);
  return legalName in Object.prototype ? `${legalName}_` : legalName;
}

export function validateName(name: string, label: string): void {
  if (typeof name === "string" && toLegalName(name) === name) return;
  const rule =
    "Use at most 64 letters, digits, _ and -, starting with a letter or _, and not a property of Object.prototype.";
  throw new PerdureError("invalid", `${label} name ${JSON.stringify(name)} is not one that providers accept. ${rule}`);
}

const toolOptionNames = listOptionNames<AnyTool["options"]>({
  name: true,
  description: true,
  input: true,
  run: true,
  resume: true,
  effect: true,
  timeout: true,
  retry: true,
  rateLimit: true,
  approval: true,
  verify: true,
  inDoubt: true,
  thread: true,
  key: true,
  keyTtl: true,
  limits: true,
  compensate: true,
});
const inDoubtOptionNames = listOptionNames<InDoubtOptions>({ roles: true, wait: true });
const retryOptionNames = listOptionNames<RetryOptions>({ attempts: true, delay: true, maxDelay: true });

/** The longest delay that Node's timers support. */
const MAX_TIMEOUT_MS = 2 ** 31 - 1;

export function resolveTool({
  description = "",
  effect = "write",
  timeout = "5 minutes",
  retry,
  rateLimit,
  key,
  keyTtl,
  limits,
  compensate,
  ...rest
}: ToolDefinition): ResolvedTool {
  const label = `Tool "${rest.name}"`;
  const throwInvalid = (problem: string): never => {
    throw new PerdureError("invalid", `${label} ${problem}`);
  };
  validateName(rest.name, "The tool");
  if (typeof rest.run !== "function") throwInvalid("has no `run` function.");
  if (rest.resume !== undefined && typeof rest.resume !== "function")
    throwInvalid(`needs a function as \`resume\`; received ${typeof rest.resume}.`);
  if (rest.schema.json.type !== "object")
    throwInvalid(
      "needs an object schema as `input`, because providers accept no other type. Wrap it in z.object({…}).",
    );
  if (!["read", "idempotent", "write"].includes(effect))
    throwInvalid(`has the effect "${effect}". Use "read", "idempotent" or "write".`);
  if (rest.approval && typeof rest.approval !== "function") validatePolicy(rest.approval, `${label}'s approval`);
  validateInDoubtOptions(rest, effect, label);
  if (retry) assertKnownOptions(retry, retryOptionNames, `${label}'s retry`);
  const { attempts = 3, delay = DEFAULT_BACKOFF.delay, maxDelay = DEFAULT_BACKOFF.maxDelay } = retry ?? {};
  if (!Number.isInteger(attempts) || attempts < 1 || attempts > 100)
    throwInvalid(`has retry.attempts ${attempts}. Use an integer from 1 to 100.`);
  const timeoutMs = toMillis(timeout, `${label}'s timeout`);
  if (timeoutMs > MAX_TIMEOUT_MS)
    throwInvalid(
      `has a timeout of ${timeoutMs} ms, which is more than 24 days. Shorten it; to wait for a person, use \`approval\`.`,
    );
  const delayMs = delay === 0 ? 0 : toMillis(delay, `${label}'s retry.delay`);
  const maxDelayMs =
    retry?.maxDelay === undefined
      ? Math.max(delayMs, toMillis(maxDelay, label))
      : toMillis(maxDelay, `${label}'s retry.maxDelay`);
  return {
    ...rest,
    ...resolveRules({ key, keyTtl, limits, compensate }, effect, label),
    description,
    effect,
    timeout: timeoutMs,
    rateLimit:
      rateLimit === undefined ? undefined : resolveRateLimit(rateLimit, "tool", rest.name, `tool "${rest.name}"`),
    retry: { attempts, delay: delayMs, maxDelay: maxDelayMs },
  };
}

function validateInDoubtOptions({ verify, inDoubt }: ToolDefinition, effect: Effect, label: string): void {
  if (verify === undefined && inDoubt === undefined) return;
  const throwInvalid = (problem: string): never => {
    throw new PerdureError("invalid", `${label} ${problem}`);
  };
  if (effect === "read") throwInvalid('has the effect "read", which is never in doubt. Remove `verify` and `inDoubt`.');
  if (verify !== undefined && typeof verify !== "function")
    throwInvalid(`needs a function as \`verify\`; received ${typeof verify}.`);
  if (inDoubt === undefined) return;
  if (!isObject(inDoubt as unknown) || !["boolean", "undefined"].includes(typeof inDoubt.wait))
    throwInvalid(`needs { roles?: string[], wait?: boolean } as \`inDoubt\`; received ${JSON.stringify(inDoubt)}.`);
  assertKnownOptions(inDoubt, inDoubtOptionNames, `${label}'s inDoubt`);
  if (inDoubt.roles !== undefined) validateRoles(inDoubt.roles, `${label}'s inDoubt.roles`);
}

export function fromTool({ options }: AnyTool): ResolvedTool {
  assertKnownOptions(options, toolOptionNames, `Tool "${options.name}"`);
  const { input, ...rest } = options;
  if (rest.thread !== undefined && !String(rest.thread).startsWith("file:")) {
    throw new PerdureError(
      "invalid",
      `Tool "${options.name}" needs its own module's URL as \`thread\`; received ${String(rest.thread)}. Write \`thread: import.meta.url\`.`,
    );
  }
  return resolveTool({ ...rest, schema: fromStandardSchema(input, `The input of tool "${options.name}"`) });
}

export function fromFunction(plainTool: PlainTool): ResolvedTool {
  const { name, input } = plainTool;
  if (!input) {
    const fix = `Give it one, as in \`${name || "lookup"}.input = z.object({…}).describe("…")\`, or use tool().`;
    throw new PerdureError("invalid", `Function "${name}" is listed as a tool but has no schema. ${fix}`);
  }
  if (plainTool.length > 1) {
    throw new PerdureError(
      "invalid",
      `Function "${name}" has a second parameter, but a plain function gets no \`ctx\`. Declare it with tool().`,
    );
  }
  const unsupportedOption = [
    "approval",
    "needsApproval",
    "effect",
    "timeout",
    "retry",
    "rateLimit",
    "thread",
    "verify",
    "resume",
    "inDoubt",
    ...RULE_OPTION_NAMES,
  ].find((key) => key in plainTool);
  if (unsupportedOption) {
    throw new PerdureError(
      "invalid",
      `Function "${name}" has \`${unsupportedOption}\`, but a plain function carries only its schema. Declare it with tool().`,
    );
  }
  const {
    json: { description, ...json },
    parse,
  } = fromStandardSchema(input, `The input of function "${name}"`);
  return resolveTool({
    name,
    description: String(description ?? ""),
    schema: { json, parse },
    run: (args) => plainTool(args as never),
  });
}

const taskSchema: Schema = {
  json: {
    type: "object",
    properties: {
      task: { type: "string", description: "The whole task. The agent sees nothing of this conversation." },
    },
    required: ["task"],
  },
  async parse(value) {
    const { task } = value as { task?: unknown };
    return typeof task === "string" && task.trim()
      ? { value: { task } }
      : { problem: "task: expected the task, as text" };
  },
};

export function fromAgent({ name, options }: AnyAgent, effect: Effect): ResolvedTool {
  const description = options.description ?? `Hands a task to the ${name} agent, and returns its answer.`;
  return resolveTool({ name, description, schema: taskSchema, effect, subAgent: true, run: () => undefined });
}
