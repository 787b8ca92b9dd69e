// Independent runs, each with writes, an approval and waits for events.
import type { RunEvent } from "perdure";
import { readLedger } from "../ledger.js";
import { retryOnOutage } from "../retry.js";
import type { Workload, WorkloadContext } from "../workload.js";
import { checkInvariants } from "./check-invariants.js";
import { checkEvents, sendRepeatedEvent } from "./events.js";
import { type AcknowledgedVote, driveRun } from "./run-driver.js";

export function createClerkWorkload(context: WorkloadContext): Workload {
  const { client, ledgerPath, killTimes, getSeededRandom, incrementCounter } = context;
  const votesByRun = new Map<string, AcknowledgedVote[]>();
  const sentEventIds = new Set<string>();
  const getChoices = (runId: string) => ({
    shouldDeny: getSeededRandom(`deny ${runId}`) < 0.2,
    shouldResolve: getSeededRandom(`resolve ${runId}`) < 0.5,
  });

  async function executeRun(index: number): Promise<void> {
    const id = `run-${index}`;
    const sendEvent = async (turn: number): Promise<void> => {
      const eventId = `${id}.${turn}`;
      // Fewer events than waits, so that some waits time out.
      if (getSeededRandom(`skip ${eventId}`) < 0.1) return;
      await sendRepeatedEvent(client, eventId, getSeededRandom(`event ${eventId}`));
      sentEventIds.add(eventId);
    };
    votesByRun.set(id, await driveRun(client, id, ledgerPath, { ...getChoices(id), sendEvent }));
  }

  async function checkOutcome(): Promise<void> {
    // A worker that shuts down first delivers every result that it has.
    await context.restartWorkers();
    const entriesByRun = Map.groupBy(readLedger(ledgerPath), ({ runId }) => runId);
    const listedIds = (await Array.fromAsync(client.inDoubtCalls.list())).map(({ id }) => id);
    const allEvents: RunEvent[] = [];
    for (const [id, votes] of votesByRun) {
      const events = await retryOnOutage(() => Array.fromAsync(client.run(id).events()));
      allEvents.push(...events);
      const recordIds = new Set(
        events.flatMap((event) => (event.type === "tool.in_doubt" || event.type === "tool.resolved" ? event.id : [])),
      );
      const evidence = {
        events,
        records: await Array.fromAsync(recordIds, (recordId) => client.inDoubtCalls.get(recordId)),
        reportedIds: (await client.run(id).result()).inDoubtCalls.map((call) => call.id),
        ledgerEntries: entriesByRun.get(id) ?? [],
        votes,
        isDenied: getChoices(id).shouldDeny,
      };
      try {
        for (const [name, amount] of Object.entries(checkInvariants(evidence, listedIds, killTimes)))
          incrementCounter(name, amount);
      } catch (error) {
        console.error(
          id,
          JSON.stringify(evidence, (_, value) => (typeof value === "string" ? value.trim() : value), 1),
        );
        throw error;
      }
    }
    for (const [name, amount] of Object.entries(await checkEvents(client, [...sentEventIds], allEvents)))
      incrementCounter(name, amount);
  }

  return { executeRun, checkOutcome };
}
