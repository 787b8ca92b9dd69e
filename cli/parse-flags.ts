// Converts flag values to client options.
import { userInfo } from "node:os";
import type { Budget } from "../protocol/budget.js";
import type { Json, User } from "../protocol/content.js";
import { getErrorMessage } from "../protocol/errors.js";
import { toMillis } from "../protocol/time.js";
import { createUsageError } from "./exit.js";
import { formatInputName, readText } from "./files.js";

export interface UserFlags {
  user?: string;
  roles?: string[];
}

export interface ActorFlags extends UserFlags {
  context?: string;
}

export interface BudgetFlags {
  maxTurns?: number;
  maxTokens?: number;
  maxUsd?: number;
  maxTime?: string;
}

/** Parses the value of `flag`: inline JSON, `@file`, or `@-` for stdin. */
export async function readJsonFlag(value: string, flag: string): Promise<Json> {
  const path = value.startsWith("@") ? value.slice(1) : undefined;
  return parseJson(path ? await readText(path) : value, path ? formatInputName(path) : flag);
}

export function parseJson(text: string, source: string): Json {
  let value: Json;
  let unsafeNumber: string | undefined;
  // JSON.parse silently rounds integers beyond 2^53, which would corrupt an account number. An exponent marks a float.
  const recordUnsafeNumber = (_key: string, item: unknown, context?: { source?: string }): unknown => {
    const isUnsafe = typeof item === "number" && Math.abs(item) > Number.MAX_SAFE_INTEGER;
    if (isUnsafe && !(Number.isFinite(item) && /e/i.test(context?.source ?? ""))) unsafeNumber ??= context?.source;
    return item;
  };
  try {
    value = JSON.parse(text, recordUnsafeNumber);
  } catch (error) {
    throw createUsageError(`${source} is not JSON: ${getErrorMessage(error)}. Example: '{"cents": 5000}'.`);
  }
  if (unsafeNumber)
    throw createUsageError(
      `${source} contains ${unsafeNumber}, which exceeds the safe integer range. Pass it as a string.`,
    );
  return value;
}

/** Parses a duration before now, or an ISO date, which is in local time unless it has a UTC offset. */
export function parseSinceTime(text: string): Date {
  const [, day, time = "00:00"] = /^(\d{4}-\d\d-\d\d)(?:[T ](.+))?$/.exec(text) ?? [];
  const date = new Date(`${day}T${time}`);
  // The round trip rejects dates such as 30 February, which Date rolls over into March.
  if (day && date.getTime() && new Date(day).toISOString().startsWith(day)) return date;
  return new Date(
    Date.now() -
      parseDuration(text.replace(/ ago$/, ""), "--since", ", or a date such as 2027-01-31 or 2027-01-31T09:00Z"),
  );
}

/** Returns milliseconds. Requires a unit, because a user who types 30 does not mean 30 ms. */
export function parseDuration(text: string, flag: string, alternativeHint = ""): number {
  try {
    return toMillis(/[a-z]$/i.test(text) ? text : "", flag);
  } catch {
    throw createUsageError(`${flag} is "${text}". Expected a duration such as 90m or "3 days"${alternativeHint}.`);
  }
}

export function parseBudget({ maxTurns, maxTokens, maxUsd, maxTime }: BudgetFlags): Budget | undefined {
  const time = maxTime === undefined ? undefined : parseDuration(maxTime, "--max-time");
  const entries = Object.entries({ turns: maxTurns, tokens: maxTokens, usd: maxUsd, time }).filter(
    ([, limit]) => limit,
  );
  return entries.length > 0 ? Object.fromEntries(entries) : undefined;
}

/** Returns the OS user name, or `undefined` if the uid has no passwd entry, as in some containers. */
export function getLoginName(): string | undefined {
  try {
    return userInfo().username;
  } catch {
    return undefined;
  }
}

export function resolveUser({ user, roles }: UserFlags): User {
  const id = user ?? getLoginName();
  if (!id) throw createUsageError("Cannot determine the OS user name. Pass --user.");
  return { id, ...(roles && { roles }) };
}

/** Returns a run's `user` (only if --user or --roles is set) and `context`. */
export const readActor = async (flags: ActorFlags): Promise<{ user?: User; context?: Json }> => ({
  user: flags.user || flags.roles ? resolveUser(flags) : undefined,
  context: flags.context === undefined ? undefined : await readJsonFlag(flags.context, "--context"),
});
