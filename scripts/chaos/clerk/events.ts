// Events on a few keys that all runs share, so that they race with other runs' waits and timeouts.
import assert from "node:assert/strict";
import type { Client, RunEvent } from "perdure";

export const EVENT_KEYS = ["confirmed:0", "confirmed:1", "confirmed:2"];

/** Sends the event `id` twice, as a webhook might. `random` is in [0, 1). Some events are large enough for `storage`. */
export async function sendRepeatedEvent(client: Client, id: string, random: number): Promise<void> {
  const key = EVENT_KEYS[Math.floor(random * 1000) % EVENT_KEYS.length] ?? "";
  const data = { id, attachment: random < 0.1 ? " ".repeat(70_000) : "" };
  for (let count = 0; count < 2; count++) await client.sendEvent(key, data, { id });
}

/** Throws unless each sent event was delivered exactly once or is still queued. Returns the report's counters. */
export async function checkEvents(
  client: Client,
  sentIds: string[],
  runEvents: RunEvent[],
): Promise<Record<string, number>> {
  const getId = ({ data }: { data: unknown }): string => (data as { id: string }).id;
  const outcomes = runEvents.flatMap((event) => (event.type === "tool.resumed" ? event.outcome : []));
  const deliveredIds = outcomes.flatMap((outcome) => (outcome.type === "event" ? getId(outcome) : []));
  const queuedIds = (await Array.fromAsync(EVENT_KEYS, (key) => client.listQueuedEvents(key))).flat().map(getId);
  assert.deepEqual([...deliveredIds, ...queuedIds].sort(), sentIds.toSorted(), "An event was lost or delivered twice.");
  const results = runEvents.flatMap((event) =>
    event.type === "tool.completed" && event.name === "await_confirmation"
      ? (JSON.parse(String(event.content)).id ?? [])
      : [],
  );
  assert.deepEqual(results.sort(), deliveredIds.toSorted(), "A delivered event did not become its call's result.");
  return {
    "events sent, each at least twice": sentIds.length,
    "  delivered exactly once": deliveredIds.length,
    "  still queued": queuedIds.length,
    "waits that timed out": outcomes.length - deliveredIds.length,
  };
}
