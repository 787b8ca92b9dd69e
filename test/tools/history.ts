import { expect } from "vitest";
import { temporalClient } from "../support/temporal-client.js";

/** Returns every value in a run's Temporal history, including payloads, as one string. */
export async function readHistoryText(runId: string): Promise<string> {
  const history = await temporalClient.workflow.getHandle(runId).fetchHistory();
  const flattenToStrings = (value): string[] =>
    value instanceof Uint8Array
      ? [Buffer.from(value).toString()]
      : typeof value === "object" && value
        ? Object.values(value).flatMap(flattenToStrings)
        : [String(value)];
  const text = flattenToStrings(history).join("\n");
  // Callers assert that a string is absent, which would pass vacuously if payloads were not readable.
  expect(text).toContain("tool.completed");
  return text;
}
