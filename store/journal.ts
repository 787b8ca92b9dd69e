// A run's journal, read from its history. Readers decide nothing: every entry is as the run stored it.
import type { CallRequest, JournalRecord } from "../protocol/activities.js";
import type { Entry } from "../protocol/events.js";
import {
  createExternalFailureOutcome,
  createRunOutcome,
  getInitialEntries,
  type RunInput,
  type RunOutcome,
} from "../protocol/run.js";
import { activityTypes, workflowTypes } from "../protocol/stored-names.js";
import { createToolStartedEntry, isStartOfAttempt } from "../protocol/tool-call.js";
import { isNotFound } from "./connection.js";
import * as history from "./history.js";
import type { HistoryEvent } from "./history-event.js";
import type { Store } from "./store.js";

export interface JournalEntryWithCursor {
  entry: Entry;
  at: string;
  /** The execution, the history event's id and the index in it. Workflow task events can disappear, but these cannot. */
  cursor: string;
}

/** The entries in one page of history. */
export interface JournalPage {
  entries: JournalEntryWithCursor[];
  /** Set on an execution's first page. */
  input?: RunInput;
  next?: history.HistoryPosition;
}

export async function readRunStart(store: Store, target: history.Execution): Promise<history.ExecutionStart<RunInput>> {
  const start = await history.readStartEvent<RunInput>(store, target);
  if (start?.type !== workflowTypes.run) throw history.createNotFoundError("run", target.id);
  return start;
}

/** The whole journal, through continue-as-new and retries, starting no earlier than the execution `since`. */
export async function* readJournal(
  store: Store,
  id: string,
  options: history.ReadOptions & { since?: string } = {},
): AsyncGenerator<JournalPage> {
  const getPredecessor = ({ execution, input }: history.ExecutionStart<RunInput>): string | undefined =>
    execution === options.since ? undefined : input.resumes?.execution;
  const lineage = await history.readLineage(store, id, await readRunStart(store, { id }), getPredecessor);
  const executions = lineage.starts.map((start) => start.execution);
  let { isTruncated } = lineage;
  for await (const historyPage of history.readExecutionChain(store, id, executions, options)) {
    const page = await decodeJournalPage(store, id, historyPage);
    const { execution, events } = historyPage;
    if (isTruncated && events[0])
      page.entries.unshift({ entry: { type: "history.cut" }, at: events[0].at, cursor: `${execution}.0.0` });
    isTruncated = false;
    yield page;
  }
}

export async function* readJournalFrom(
  store: Store,
  position: history.HistoryPosition,
  options?: history.ReadOptions,
): AsyncGenerator<JournalPage> {
  for await (const page of history.readHistory(store, position, options))
    yield await decodeJournalPage(store, position.id, page);
}

async function decodeJournalPage(
  store: Store,
  id: string,
  { execution, events, next }: history.HistoryPage,
): Promise<JournalPage> {
  const input = events[0]?.type === "started" ? await events[0].read<RunInput>() : undefined;
  const entries: JournalEntryWithCursor[] = [];
  for (const event of events) {
    let decoded: Entry[];
    if (event.type === "closed") decoded = (await readRunOutcome(store, id, event))?.events ?? [];
    else decoded = input && event.type === "started" ? getInitialEntries(input) : await decodeJournalEntries(event);
    for (const [index, entry] of decoded.entries())
      entries.push({ entry, at: entry.at ?? event.at, cursor: `${execution}.${event.id}.${index}` });
  }
  return { entries, input, next };
}

export async function decodeJournalEntries(event: HistoryEvent): Promise<Entry[]> {
  switch (event.type) {
    case "started": {
      const input = await event.read<RunInput>();
      return input ? getInitialEntries(input) : [];
    }
    case "activityScheduled": {
      const isToolCall =
        event.activityType === activityTypes.callTool || event.activityType === activityTypes.callFencedTool;
      const request = isToolCall ? await event.read<CallRequest>(1) : undefined;
      return request && isStartOfAttempt(request.call) ? [createToolStartedEntry(request.call)] : [];
    }
    case "activityCompleted":
      return (await event.read<Partial<JournalRecord>>())?.events ?? [];
    case "closed":
      return (await decodeRunOutcome(event))?.events ?? [];
    default:
      return [];
  }
}

async function decodeRunOutcome({ status, read }: HistoryEvent & { type: "closed" }): Promise<RunOutcome | undefined> {
  if (status === "cancelled") return createRunOutcome({ type: "run.cancelled" });
  const outcome = await read<RunOutcome>();
  return status === "completed" || outcome?.events ? outcome : createExternalFailureOutcome(status);
}

/** Includes the output or error message that a sub-agent has withheld from its parent. */
async function readRunOutcome(
  store: Store,
  id: string,
  closeEvent: HistoryEvent & { type: "closed" },
): Promise<RunOutcome | undefined> {
  const outcome = await decodeRunOutcome(closeEvent);
  if (!outcome?.withheldIn) return outcome;
  for await (const event of history.readHistoryReverse(store, { id, execution: outcome.withheldIn })) {
    const closing = (await decodeJournalEntries(event)).find((entry) => entry.type === "_closing");
    if (closing) return { ...outcome, events: [closing.entry], withheldIn: undefined };
  }
  return undefined;
}

export async function waitForRunOutcome(
  store: Store,
  target: history.Execution,
  signal?: AbortSignal,
): Promise<RunOutcome & { at: string }> {
  const event = await history.waitForCloseEvent(store, target, signal).catch((error: unknown) => {
    throw isNotFound(error) ? history.createNotFoundError("run", target.id) : error;
  });
  const outcome = await readRunOutcome(store, target.id, event);
  if (!outcome?.events) throw history.createNotFoundError("run", target.id);
  return { ...outcome, at: event.at };
}
