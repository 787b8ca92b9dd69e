// Sends requests to keyed workflows, and reads their state.
import { hash } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { FORMAT_VERSION } from "../protocol/format-version.js";
import type { ClockRequest, KeyedInput, KeyedKind } from "../protocol/keyed.js";
import { signals, workflowTypes } from "../protocol/stored-names.js";
import { isNotFound } from "./connection.js";
import { type Execution, readExecutionEvents } from "./history.js";
import { type HistoryEvent, toIsoTime } from "./history-event.js";
import { describeExecution } from "./runs.js";
import { publishWorkflowStart } from "./start-workflow.js";
import type { Store } from "./store.js";

interface KeyedTarget {
  kind: string;
  workflowId: string;
}

/** Hashed, because ids are never encrypted and have a length limit. `key` must be unique in the namespace. */
export const getKeyedId = (kind: { name: string }, key: string): string =>
  `key.${kind.name}.${hash("sha256", key, "base64url")}`;

/** Resolves once the server has stored the request. Starts the workflow if it is not open. */
export const sendKeyedRequest = <State, Request>(
  store: Store,
  kind: KeyedKind<State, Request>,
  key: string,
  request: Request,
): Promise<void> => signalKeyedWorkflow(store, { kind: kind.name, workflowId: getKeyedId(kind, key) }, request);

/** `sendKeyedRequest` for a caller that has the workflow's id. */
export async function signalKeyedWorkflow(store: Store, target: KeyedTarget, request: unknown): Promise<void> {
  await signalWithStart(store, target, request);
}

/** Resolves with the execution that has the request. */
export async function signalWithStart(
  store: Store,
  { kind, workflowId }: KeyedTarget,
  request: unknown,
): Promise<string> {
  const input: KeyedInput = { v: FORMAT_VERSION, kind };
  publishWorkflowStart(store, workflowId);
  const { signaledRunId } = await store.temporal.workflow.signalWithStart(workflowTypes.keyed, {
    workflowId,
    taskQueue: store.taskQueue,
    args: [input],
    signal: signals.keyedRequest,
    signalArgs: [request],
  });
  return signaledRunId;
}

/** Temporal keeps a signal out of the history until the workflow task in progress has ended or timed out. */
export async function waitForBufferedRequests(store: Store, id: string): Promise<void> {
  const getTaskStart = async (): Promise<string | undefined> => {
    const startedTime = (await describeExecution(store, id))?.pendingWorkflowTask?.startedTime;
    return startedTime ? toIsoTime(startedTime) : undefined;
  };
  const taskStart = await getTaskStart();
  while (taskStart && (await sleep(20).then(getTaskStart)) === taskStart);
}

/** The state after every request in the history, whether or not a worker has processed it. */
export async function readKeyedState<State, Request>(
  store: Store,
  kind: KeyedKind<State, Request>,
  execution: Execution,
): Promise<State> {
  let state = kind.initialState;
  try {
    for await (const event of readExecutionEvents(store, execution))
      ({ state } = await reduceHistoryEvent(kind, state, event));
  } catch (error) {
    if (!isNotFound(error)) throw error;
  }
  return state;
}

/** The state after `event`, and the request that it holds if it is a signal. */
export async function reduceHistoryEvent<State, Request>(
  kind: KeyedKind<State, Request>,
  state: State,
  event: HistoryEvent,
): Promise<{ state: State; request?: unknown }> {
  const input = event.type === "started" ? await event.read<KeyedInput<State>>() : undefined;
  const signalled = await decodeRequests(event);
  const reduce = (before: State, request: unknown): State =>
    kind.reduce(before, request as Request, Date.parse(event.at));
  return { state: (input?.requests ?? signalled).reduce(reduce, input?.state ?? state), request: signalled[0] };
}

async function decodeRequests(event: HistoryEvent): Promise<unknown[]> {
  if (event.type !== "signal") return [];
  if (event.name === signals.advanceTime)
    return [{ type: "advanceTime", millis: Number(await event.read()) } satisfies ClockRequest];
  return event.name === signals.keyedRequest ? [await event.read()] : [];
}
