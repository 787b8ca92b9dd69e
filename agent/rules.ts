// Validates the options of a tool that hold across runs.
import { inspect } from "node:util";
import { isObject } from "../protocol/content.js";
import { getErrorMessage, PerdureError } from "../protocol/errors.js";
import { toId } from "../protocol/input.js";
import { assertKnownOptions, listOptionNames } from "../protocol/options.js";
import { type ApprovalPolicy, type Policy, toPolicy } from "../protocol/policy.js";
import { type Duration, formatDuration, toMillis } from "../protocol/time.js";
import type { Effect } from "../protocol/tool-call.js";
import { DEFAULT_KEY_TTL_MS } from "../protocol/tool-key.js";
import type { AnyTool, KeyFunction, Limit } from "./tool.js";

export const RULE_OPTION_NAMES = ["key", "keyTtl", "limits", "compensate"] as const;

type RuleOptions = Pick<AnyTool["options"], (typeof RULE_OPTION_NAMES)[number]>;

export interface ResolvedLimit extends Omit<Limit, "period" | "approval"> {
  /** In milliseconds. */
  period: number;
  approval?: Policy;
}

export interface ResolvedRules extends Pick<RuleOptions, "compensate"> {
  /** `ttl` is in milliseconds. */
  key?: { compute: KeyFunction<unknown>; ttl: number };
  limits?: ResolvedLimit[];
}

const LIMIT_OPTIONS = listOptionNames<Limit>({
  name: true,
  key: true,
  amount: true,
  max: true,
  period: true,
  approval: true,
});

function throwInvalid(message: string): never {
  throw new PerdureError("invalid", message);
}

/** `label` names the tool in error messages. */
export function resolveRules(
  { key, keyTtl, limits = [], compensate }: RuleOptions,
  effect: Effect,
  label: string,
): ResolvedRules {
  assertFunctions({ key, compensate }, label);
  if (effect === "read" && (key ?? compensate))
    throwInvalid(
      `${label} has the effect "read", so \`${key ? "key" : "compensate"}\` does not apply. Remove one of them.`,
    );
  if (keyTtl !== undefined && !key) throwInvalid(`${label} has \`keyTtl\` but no \`key\`. Add a \`key\` function.`);
  if (!Array.isArray(limits)) throwInvalid(`${label} needs an array as \`limits\`; received ${inspect(limits)}.`);
  const resolved = limits.map((limit, index) => resolveLimit(limit, `${label}'s limits[${index}]`));
  const repeated = resolved.find(({ name }, index) => resolved.findIndex((other) => other.name === name) < index);
  if (repeated) throwInvalid(`${label} lists the limit "${repeated.name}" twice. Give each limit its own name.`);
  return {
    key: key && { compute: key, ttl: toPeriod(keyTtl ?? DEFAULT_KEY_TTL_MS, `${label}'s keyTtl`) },
    limits: resolved.length > 0 ? resolved : undefined,
    compensate,
  };
}

function resolveLimit(limit: Limit, label: string): ResolvedLimit {
  if (!isObject(limit as unknown)) throwInvalid(`${label} must be { name, max, period }; received ${inspect(limit)}.`);
  assertKnownOptions(limit, LIMIT_OPTIONS, label);
  const { name, key, amount, max, period, approval } = limit;
  assertFunctions({ key, amount }, label);
  if (!(Number.isFinite(max) && max >= 0))
    throwInvalid(`${label}.max is ${inspect(max)}. Give a number of at least 0.`);
  if (typeof approval === "function")
    throwInvalid(`${label}.approval is a function, which only a tool's own \`approval\` can be. Give a policy.`);
  const policy = approval ? validatePolicy(approval, `${label}.approval`) : undefined;
  if (policy?.evidence !== undefined)
    throwInvalid(`${label}.approval has \`evidence\`. Move it to the tool's own \`approval\`.`);
  return {
    name: toId(name, `${label}.name`),
    key,
    amount,
    max,
    period: toPeriod(period, `${label}.period`),
    approval: policy,
  };
}

/** A small number was probably meant as days, and as milliseconds it would switch the rule off. */
function toPeriod(duration: Duration, label: string): number {
  if (typeof duration === "number" && duration < 1000)
    throwInvalid(`${label} is ${duration} milliseconds. Give a string with a unit, such as "30 days".`);
  return toMillis(duration, label);
}

function assertFunctions(options: Record<string, unknown>, label: string): void {
  for (const [name, value] of Object.entries(options))
    if (value !== undefined && typeof value !== "function")
      throwInvalid(`${label} needs a function as \`${name}\`; received ${inspect(value)}.`);
}

export function validatePolicy(policy: ApprovalPolicy | true, label: string): Policy {
  try {
    return toPolicy(policy);
  } catch (error) {
    return throwInvalid(`${label} is invalid. ${getErrorMessage(error)}`);
  }
}

type LimitDeclaration = { tool: string; limit: ResolvedLimit };

/** Tools that use one name share one sum, so they must agree on what it is. */
export function assertSameLimit(first: LimitDeclaration, second: LimitDeclaration): void {
  const describe = ({ limit }: LimitDeclaration): string =>
    `${limit.max} per ${formatDuration(limit.period)}${limit.key ? " for each key" : ""}`;
  if (first.limit.period === second.limit.period && describe(first) === describe(second)) return;
  throwInvalid(
    `Tool "${second.tool}" declares the limit "${second.limit.name}" as ${describe(second)}, and tool "${first.tool}" as ${describe(first)}. Make them equal, or rename one.`,
  );
}
