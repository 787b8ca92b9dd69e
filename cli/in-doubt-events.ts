// Derives the state of in-doubt calls from a run's events and their records.
import type { Client, InDoubtCall } from "../client/index.js";
import { ignoreNotFound } from "../client/run-tree-events.js";
import { closingTypes, type RunEvent } from "../protocol/events.js";
import { mapConcurrently } from "./run-filters.js";

export type InDoubtEvent = Extract<RunEvent, { type: "tool.in_doubt" | "tool.resolved" }>;

const CALL_EVENT_TYPES = ["tool.started", "tool.completed", "tool.in_doubt", "tool.resolved"];

export const isInDoubtEvent = (event: RunEvent): event is InDoubtEvent =>
  event.type === "tool.in_doubt" || event.type === "tool.resolved";

/** Whether `inDoubt.wait` has suspended the call. Without that option, `tool.completed` precedes `tool.in_doubt`. */
export function isSuspended({ runId, callId }: InDoubtCall, events: RunEvent[]): boolean {
  const isCallEvent = (event: RunEvent): boolean =>
    CALL_EVENT_TYPES.includes(event.type) && "callId" in event && event.callId === callId;
  const [previous, last] = events
    .filter((event) => event.runId === runId && (isCallEvent(event) || closingTypes.includes(event.type)))
    .slice(-2);
  return previous?.type === "tool.started" && last?.type === "tool.in_doubt";
}

export const isAwaitingResolution = async (client: Client, call: InDoubtCall): Promise<boolean> =>
  !call.resolution &&
  isSuspended(call, await Array.fromAsync(client.run(call.runId).events({ follow: false, recent: true })));

/**
 * Returns a `tool.resolved` event for each resolution that `events` lack, because a closed run's journal cannot record
 * one. Its `cursor` is empty.
 */
export async function readLateResolutions(client: Client, events: RunEvent[]): Promise<RunEvent[]> {
  const lastEventsById = new Map(events.filter(isInDoubtEvent).map((event) => [event.id, event]));
  const lateEvents = mapConcurrently([...lastEventsById.values()], async (event): Promise<RunEvent[]> => {
    const { id, runId, callId, name } = event;
    const { resolution } = (await client.inDoubtCalls.get(id).catch(ignoreNotFound)) ?? {};
    // A worker's late result can replace a resolution that the journal already has.
    if (!resolution || (event.type === "tool.resolved" && event.by === resolution.by)) return [];
    return [{ type: "tool.resolved", id, callId, name, ...resolution, runId, cursor: "" }];
  });
  return (await Array.fromAsync(lateEvents)).flat().sort((a, b) => a.at.localeCompare(b.at));
}
