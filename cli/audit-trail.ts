// Reads the events that `perdure export` and `perdure show` print.
import type { Client, RunSummary } from "../client/index.js";
import { ignoreNotFound, walkRunTree } from "../client/run-tree-events.js";
import type { KeyRelease } from "../protocol/claim.js";
import { closingTypes, type RunEvent } from "../protocol/events.js";
import { readLateResolutions } from "./in-doubt-events.js";
import { mapConcurrently } from "./run-filters.js";

/** Derived from the key's state, because the run whose write is released has usually ended. Its `cursor` is empty. */
type KeyReleased = KeyRelease & { type: "key.released"; name: string; key: string; cursor: "" };

type AuditEvent = RunEvent | KeyReleased;

/** The stored events of a run and its sub-agents, then the resolutions that their journals lack. */
export async function readRecordedEvents(client: Client, id: string): Promise<RunEvent[]> {
  const events: RunEvent[] = [];
  await walkRunTree(client, id, { follow: false }, (event) => events.push(event));
  return events.concat(await readLateResolutions(client, events));
}

/** `findCompensations` can be false if `runs` already has them, which saves a lookup for each run. */
export async function* readAuditTrail(
  client: Client,
  runs: RunSummary[],
  { findCompensations }: { findCompensations: boolean },
): AsyncGenerator<AuditEvent & { agent?: string }> {
  async function readRunEvents({ id }: RunSummary): Promise<AuditEvent[]> {
    const events = await readRecordedEvents(client, id);
    const compensationEvents = findCompensations ? await readCompensationEvents(client, events) : [];
    return [...events, ...(await readKeyReleases(client, events)), ...compensationEvents];
  }
  const agentsByRunId = new Map(runs.map(({ id, agent }) => [id, agent]));
  // Deduplicates sub-agents and compensations, which appear both with their run and in `runs`.
  const exportedRunIds = new Set<string>();
  for await (const events of mapConcurrently(runs, readRunEvents)) {
    const newEvents = events.filter(({ runId }) => !exportedRunIds.has(runId));
    for (const event of newEvents) {
      exportedRunIds.add(event.runId);
      if (event.type === "run.started") agentsByRunId.set(event.runId, event.agent);
      const { at, type, runId } = event;
      yield Object.assign({ at, type, runId, agent: agentsByRunId.get(runId) }, event);
    }
  }
}

/** A sub-agent can have a compensation of its own. */
async function readCompensationEvents(client: Client, events: RunEvent[]): Promise<RunEvent[]> {
  const endedRunIds = new Set(events.filter(({ type }) => closingTypes.includes(type)).map(({ runId }) => runId));
  const eventLists = mapConcurrently([...endedRunIds], async (runId) => {
    const { compensation } = (await client.run(runId).describe().catch(ignoreNotFound)) ?? {};
    return compensation ? readRecordedEvents(client, compensation.runId) : [];
  });
  return (await Array.fromAsync(eventLists)).flat();
}

async function readKeyReleases(client: Client, events: RunEvent[]): Promise<KeyReleased[]> {
  const claims = events.filter((event) => event.type === "key.claimed");
  // A call can claim its key again, as after a retry.
  const claimsByCall = new Map(claims.map((claim) => [JSON.stringify([claim.runId, claim.callId, claim.key]), claim]));
  const eventLists = mapConcurrently([...claimsByCall.values()], async ({ runId, callId, name, key }) =>
    (await client.getKey(name, key)).releases
      .filter((release) => release.runId === runId && release.callId === callId)
      .map((release): KeyReleased => ({ type: "key.released", name, key, ...release, cursor: "" })),
  );
  return (await Array.fromAsync(eventLists)).flat();
}
