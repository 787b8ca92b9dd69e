// Schemas of the request fields that several endpoints share.
import { z } from "zod";
import type { Budget } from "../../protocol/budget.js";
import { toMillis } from "../../protocol/time.js";
import { exactSchema } from "./exact-schema.js";

export const nonEmptyString = z.string().min(1);
export const idempotentId = nonEmptyString.optional().describe("Makes the request idempotent.");
export const limit = z.coerce.number().int().min(1).max(5000).default(100);
export const json = z.unknown().describe("Any JSON value.");
export const note = z.string().max(2000).optional();
export const ignoredUser = z.unknown().optional().describe("Ignored: the user comes from `authenticate`.");

function isDuration(value: number | string): boolean {
  try {
    return toMillis(value, "") > 0;
  } catch {
    return false;
  }
}

export const duration = z
  .union([z.number(), z.string()])
  .refine(isDuration, 'Expected milliseconds above 0, or a string such as "30s" or "3 days"');

const budgetLimit = z.number().positive().optional();

export const budget = exactSchema<Budget>()(
  z.strictObject({ turns: budgetLimit, tokens: budgetLimit, usd: budgetLimit, time: duration.optional() }),
);
