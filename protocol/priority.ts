import { PerdureError } from "./errors.js";

/** Highest first. */
export const PRIORITIES = ["high", "normal", "low"] as const;
export type Priority = (typeof PRIORITIES)[number];

export function toPriority(value: unknown): Priority | undefined {
  const priority = PRIORITIES.find((name) => name === value);
  if (priority || value === undefined) return priority;
  throw new PerdureError("invalid", `priority is ${JSON.stringify(value)}. Use "high", "normal" or "low".`);
}

/** Temporal dispatches tasks by this key, 1 first. 3 is its default. A workflow's activities inherit it. */
export const toTemporalPriority = (priority: Priority = "normal"): { priorityKey: number } => ({
  priorityKey: PRIORITIES.indexOf(priority) * 2 + 1,
});
