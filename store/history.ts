// Reads a workflow's history, in either direction.
import type { temporal } from "@temporalio/proto";
import { PerdureError } from "../protocol/errors.js";
import { isNotFound } from "./connection.js";
import { decodeHistoryEvent, type HistoryEvent } from "./history-event.js";
import { waitUntilUnpaused } from "./paused.js";
import type { Store } from "./store.js";

type HistoryRequest = temporal.api.workflowservice.v1.IGetWorkflowExecutionHistoryRequest;
type HistoryResponse = temporal.api.workflowservice.v1.GetWorkflowExecutionHistoryResponse;

/** A workflow id and one of its executions; the latest, if `execution` is omitted. */
export interface Execution {
  id: string;
  execution?: string;
}

/** Where a forward read resumes. */
export interface HistoryPosition {
  id: string;
  execution: string;
  token?: Uint8Array;
}

export interface HistoryPage {
  execution: string;
  events: HistoryEvent[];
  /** The position of the following page. */
  next?: HistoryPosition;
}

export interface ReadOptions {
  /** Wait for new events until the workflow closes. */
  follow?: boolean;
  signal?: AbortSignal;
}

export interface ExecutionStart<Input> {
  execution: string;
  type: string;
  input: Input;
}

const CLOSE_EVENT_ONLY = 2;
/** In batches of events. Most callers stop within the first size, and the server allows little more than the last. */
const REVERSE_PAGE_SIZES = [10, 250];

const toHistoryRequest = (store: Store, { id, execution }: Execution): HistoryRequest => ({
  namespace: store.namespace,
  execution: { workflowId: id, runId: execution },
});

const decodeEvents = ({ codec }: Store, history?: temporal.api.history.v1.IHistory | null): HistoryEvent[] =>
  (history?.events ?? []).map((event) => decodeHistoryEvent(codec, event));

/** Every long poll goes through here, so that the store's pool counts it. See `LongPollPool.run` for `isRenewal`. */
function pollHistory(
  store: Store,
  request: HistoryRequest,
  isRenewal: boolean,
  signal?: AbortSignal,
): Promise<HistoryResponse> {
  const sendPoll = () => store.service.getWorkflowExecutionHistory({ ...request, waitNewEvent: true });
  return store.longPollWithRetry(() => store.longPolls.run(sendPoll, isRenewal), signal);
}

/** Oldest first, and through continue-as-new. */
export async function* readHistory(
  store: Store,
  from: HistoryPosition,
  options: ReadOptions = {},
): AsyncGenerator<HistoryPage> {
  let last: { execution: string; event: HistoryEvent } | undefined;
  for (let position = from; ;) {
    for await (const page of readHistoryPages(store, position, options)) {
      const { execution } = page;
      const lastId = last?.execution === execution ? last.event.id : 0;
      const events = page.events.filter(({ id }) => id > lastId);
      // The id of a workflow task's event can be reused, so such an event is no position to resume from.
      const event = events.findLast(({ type }) => type !== "other" && type !== "taskCompleted");
      if (event) last = { execution, event };
      yield { ...page, events };
    }
    if (!options.follow || !last || last.event.type === "closed") return;
    // A paused workflow's last page has no token, so its execution is read again, without the events already seen.
    await waitUntilUnpaused(store, { workflowId: from.id, runId: last.execution }, options.signal);
    position = { id: from.id, execution: last.execution };
  }
}

async function* readHistoryPages(
  store: Store,
  from: HistoryPosition,
  { follow, signal }: ReadOptions,
): AsyncGenerator<HistoryPage> {
  let isRenewal = false;
  for (let position: HistoryPosition | undefined = from; position;) {
    const { id, execution, token }: HistoryPosition = position;
    const request: HistoryRequest = { ...toHistoryRequest(store, position), nextPageToken: token, skipArchival: true };
    const { history, nextPageToken }: HistoryResponse = await (follow
      ? pollHistory(store, request, isRenewal, signal)
      : store.service.getWorkflowExecutionHistory(request));
    const events = decodeEvents(store, history);
    isRenewal = events.length === 0;
    const last = events.at(-1);
    if (last?.type === "continuedAsNew") position = { id, execution: last.execution };
    else position = nextPageToken?.length ? { id, execution, token: nextPageToken } : undefined;
    yield { execution, events, next: position };
  }
}

/**
 * One execution's events, newest first. This never sends a page token: a server crash can leave an orphaned row in a
 * history, and Temporal 1.31 permanently fails a reverse read that continues from a page boundary at that row.
 */
export async function* readHistoryReverse(store: Store, target: Required<Execution>): AsyncGenerator<HistoryEvent> {
  const request = toHistoryRequest(store, target);
  let oldestId = Infinity;
  for (const maximumPageSize of REVERSE_PAGE_SIZES) {
    const { history } = await store.service.getWorkflowExecutionHistoryReverse({ ...request, maximumPageSize });
    for (const event of decodeEvents(store, history)) {
      if (event.id >= oldestId) continue;
      oldestId = event.id;
      yield event;
    }
    if (oldestId === 1) return;
  }
  const olderEvents: HistoryEvent[] = [];
  for await (const event of readExecutionEvents(store, target)) {
    if (event.id >= oldestId) break;
    olderEvents.push(event);
  }
  yield* olderEvents.reverse();
}

/** One execution's events, oldest first. */
export async function* readExecutionEvents(store: Store, target: Execution): AsyncGenerator<HistoryEvent> {
  let nextPageToken: Uint8Array | undefined;
  do {
    const request = { ...toHistoryRequest(store, target), nextPageToken, skipArchival: true };
    const response = await store.service.getWorkflowExecutionHistory(request);
    yield* decodeEvents(store, response.history);
    nextPageToken = response.nextPageToken;
  } while (nextPageToken?.length);
}

/** The execution's type and the argument at `argumentIndex`, or `undefined` if the execution does not exist. */
export async function readStartEvent<Input>(
  store: Store,
  target: Execution,
  argumentIndex = 0,
): Promise<ExecutionStart<Input> | undefined> {
  try {
    const request = { ...toHistoryRequest(store, target), maximumPageSize: 1, skipArchival: true };
    const [event] = decodeEvents(store, (await store.service.getWorkflowExecutionHistory(request)).history);
    if (event?.type !== "started") return undefined;
    const input = (await event.read<Input>(argumentIndex)) as Input;
    return { execution: target.execution ?? event.execution, type: event.workflowType, input };
  } catch (error) {
    if (isNotFound(error)) return undefined;
    throw error;
  }
}

/** The executions up to `last`, oldest first. `isTruncated` means that retention has deleted earlier ones. */
export async function readLineage<Input>(
  store: Store,
  id: string,
  last: ExecutionStart<Input>,
  getPredecessor: (start: ExecutionStart<Input>) => string | undefined,
): Promise<{ starts: ExecutionStart<Input>[]; isTruncated: boolean }> {
  const starts = [last];
  for (let execution = getPredecessor(last); execution;) {
    const start: ExecutionStart<Input> | undefined = await readStartEvent<Input>(store, { id, execution });
    if (!start) return { starts, isTruncated: true };
    starts.unshift(start);
    execution = getPredecessor(start);
  }
  return { starts, isTruncated: false };
}

/** Every page of `executions`, and of any that the last one continues as. */
export async function* readExecutionChain(
  store: Store,
  id: string,
  executions: string[],
  options?: ReadOptions,
): AsyncGenerator<HistoryPage> {
  const visited = new Set<string>();
  for (const execution of executions) {
    if (visited.has(execution)) continue;
    for await (const page of readHistory(store, { id, execution }, options)) {
      visited.add(page.execution);
      yield page;
    }
  }
}

/** Waits for the workflow to close, through continue-as-new. */
export async function waitForCloseEvent(
  store: Store,
  { id, execution }: Execution,
  signal?: AbortSignal,
): Promise<HistoryEvent & { type: "closed" }> {
  for (let isRenewal = false; ;) {
    const request = { ...toHistoryRequest(store, { id, execution }), historyEventFilterType: CLOSE_EVENT_ONLY };
    const { history } = await pollHistory(store, request, isRenewal, signal);
    const event = decodeEvents(store, history).at(-1);
    isRenewal = !event;
    if (event?.type === "closed") return event;
    if (event?.type === "continuedAsNew") ({ execution } = event);
    else if (event) await waitUntilUnpaused(store, { workflowId: id, runId: execution }, signal);
  }
}

export const createNotFoundError = (kind: "run" | "job", id: string): PerdureError =>
  new PerdureError("not_found", `There is no ${kind} "${id}". Check the id; retention may also have deleted it.`);
