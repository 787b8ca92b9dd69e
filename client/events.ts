import { setTimeout as sleep } from "node:timers/promises";
import { PerdureError } from "../protocol/errors.js";
import { type RunEvent, toEventBody } from "../protocol/events.js";
import { toTimestamp } from "../protocol/time.js";
import { readJournal, readRunStart } from "../store/journal.js";
import { getExecutionInfo, getRunInfo, isOpen } from "../store/runs.js";
import type { Store } from "../store/store.js";
import { HeartbeatEvents } from "./heartbeat-events.js";

export interface EventOptions {
  /** The `cursor` of the last event seen. */
  after?: string;
  /** Ends the iteration, without an error. */
  signal?: AbortSignal;
  /** With `false`, only what is stored so far. */
  follow?: boolean;
  /** Skips the older part of a long run, to reach its latest events quickly. `after` overrides it. */
  recent?: boolean;
}

/** Yields stored events, interleaved with the live events that activity heartbeats carry. */
export async function* subscribeToRun(
  store: Store,
  runId: string,
  { after, signal, follow = true, recent }: EventOptions,
  exists?: (signal: AbortSignal) => Promise<boolean>,
): AsyncGenerator<RunEvent> {
  const seen = after === undefined ? undefined : parseCursor(after);
  const ended = new AbortController();
  const stopReading = (): void => ended.abort();
  if (signal?.aborted) return;
  signal?.addEventListener("abort", stopReading);
  const live = new HeartbeatEvents(store, runId, !follow ? undefined : seen ? "resumed" : "new");
  let cursor = after ?? "";
  try {
    if (exists && !(await exists(ended.signal))) return;
    const since = seen?.execution ?? (recent ? await findRecentExecution(store, runId) : undefined);
    const pages = readJournal(store, runId, { follow, signal: ended.signal, since });
    for (;;) {
      const next = pages.next();
      // A live event has the cursor of the stored one before it, so none precedes the first.
      if (follow && cursor)
        for await (const body of live.pollUntil(next)) yield { ...body, runId, cursor, at: toTimestamp() };
      const { done, value: page } = await next;
      if (done) return;
      if (page.input) live.setRunInput(page.input);
      for (const { entry, at, cursor: entryCursor } of page.entries) {
        if (ended.signal.aborted) return;
        const remainder = live.applyEntry(entry, at);
        const body = toEventBody(entry);
        if (!body || (seen && !isAfter(parseCursor(entryCursor), seen))) continue;
        for (const missed of remainder) yield { ...missed, runId, cursor, at };
        if (follow && body.type === "tool.started" && body.subRunId)
          await waitForSubRun(store, runId, body.subRunId, at, ended.signal);
        cursor = entryCursor;
        yield { ...body, runId, cursor, at };
      }
    }
  } catch (error) {
    if (!ended.signal.aborted) throw error;
  } finally {
    signal?.removeEventListener("abort", stopReading);
    stopReading();
  }
}

/** A sub-agent that is still missing this long after its `tool.started` event has been deleted. */
const SUB_RUN_START_TIMEOUT_MS = 60_000;

/** The event is stored shortly before Temporal starts the sub-agent, and a subscriber may use `subRunId` at once. */
async function waitForSubRun(
  store: Store,
  id: string,
  subRunId: string,
  at: string,
  signal: AbortSignal,
): Promise<void> {
  while (Date.now() < Date.parse(at) + SUB_RUN_START_TIMEOUT_MS) {
    if ((await getExecutionInfo(store, subRunId)) || !isOpen(await getExecutionInfo(store, id))) return;
    await sleep(20, undefined, { signal });
  }
}

/** Enough history events for a few dozen turns. */
const RECENT_EVENT_COUNT = 300;

/** The newest execution, or the one before if the newest has only just begun. */
async function findRecentExecution(store: Store, id: string): Promise<string> {
  const info = await getRunInfo(store, id);
  const execution = info.execution?.runId ?? "";
  if (Number(info.historyLength) >= RECENT_EVENT_COUNT) return execution;
  return (await readRunStart(store, { id, execution })).input.resumes?.execution ?? execution;
}

interface Cursor {
  execution: string;
  event: number;
  index: number;
}

function parseCursor(text: string): Cursor {
  const [, execution, event, index] = /^([0-9a-f-]{36})\.(\d+)\.(\d+)$/.exec(text) ?? [];
  if (execution) return { execution, event: Number(event), index: Number(index) };
  throw new PerdureError("invalid", "`after` must be the `cursor` of one of this run's events.");
}

/** Reading starts at the execution that `seen` is in, so any other is a later one. */
const isAfter = (position: Cursor, seen: Cursor): boolean =>
  position.execution !== seen.execution || (position.event - seen.event || position.index - seen.index) > 0;
