// Converts what 0.1.0 stored to the current types. The texts below are frozen copies, which only this file compares.
import type { JournalRecord, ToolCallRecord } from "./activities.js";
import type { Json, JsonObject } from "./content.js";
import type { Failure } from "./errors.js";
import type { Entry, ResultCode } from "./events.js";
import type { Policy } from "./policy.js";
import type { Backoff, DispatchOptions, Fact } from "./tool-call.js";

/** In format 1 an activity stored its decision instead of a fact. */
type Format1Decision =
  | { next: "done"; doubt?: string; fatal?: Failure }
  | { next: "dispatch"; plan?: DispatchOptions; delay?: number }
  | { next: "retry"; delay: number; uncertain: boolean }
  | { next: "ask"; args: Json; policy: Policy; schema?: JsonObject }
  | { next: "delegate"; task: string };

export interface Format1ToolCallRecord extends JournalRecord {
  outcomes: Record<string, Format1Decision>;
}

export function upgradeToolCallRecord(record: ToolCallRecord | Format1ToolCallRecord): ToolCallRecord {
  if ("facts" in record) return record;
  const { outcomes, events, ...rest } = record;
  const facts = Object.entries(outcomes).map(([callId, decision]) => [callId, toFact(decision)]);
  return { ...rest, events: events.map(addResultCode), facts: Object.fromEntries(facts) };
}

/** The fact for which `getNextAction` repeats the stored decision. */
function toFact(decision: Format1Decision): Fact {
  switch (decision.next) {
    case "done":
      return { type: "recorded", doubt: decision.doubt, fatal: decision.fatal };
    case "dispatch":
      if (decision.plan) return { type: "notStarted", reason: "toolChanged", plan: decision.plan };
      return { type: "notStarted", reason: decision.delay ? "runUnreadable" : "notLocal" };
    case "retry": {
      const tool = { effect: "idempotent", delay: decision.delay, maxDelay: decision.delay } as const;
      return { type: "threw", kind: decision.uncertain ? undefined : "retry", tool };
    }
    case "ask":
      return { type: "needsApproval", args: decision.args, policy: decision.policy, schema: decision.schema };
    case "delegate":
      return { type: "needsSubAgent", task: decision.task };
  }
}

const RESULT_CODES = new Map<unknown, ResultCode>([
  ["The tool finished and returned nothing.", "empty"],
  ["The tool ran, but what it returned cannot be stored as JSON.", "unstorable"],
  ["The tool is unavailable for now, and nothing happened.", "unavailable"],
]);

function addResultCode(entry: Entry): Entry {
  if (entry.type !== "tool.completed") return entry;
  return { ...entry, code: entry.error?.type === "ResultTooLarge" ? "too_large" : RESULT_CODES.get(entry.content) };
}

/** 0.1.0 gave no error type to a request that a worker could not decode, so only SDK 1.28's message identifies it. */
export const isFormat1DecodeFailure = (message: string): boolean => message.startsWith("Failed to parse activity args");

/** Format 1 stored no backoff with a call, and used this one after a lost worker. */
export const FORMAT_1_BACKOFF: Backoff = { delay: 100, maxDelay: 10_000 };

export const getHandledTypes = ({ on = [] }: { on?: JournalRecord["on"] | string[] }): string[] =>
  Array.isArray(on) ? on : Object.keys(on);
