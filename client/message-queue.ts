// Ordering, admission and backpressure for the messages sent to a run.
import { type InitializeRunResult, isDeferral } from "../protocol/activities.js";
import { PerdureError } from "../protocol/errors.js";
import { limits } from "../protocol/limits.js";
import { workflowTypes } from "../protocol/stored-names.js";
import { type HistoryPosition, type ReadOptions, readHistory } from "../store/history.js";
import { readRunStart } from "../store/journal.js";
import { type Description, describeExecution, type ExecutionInfo, isOpen, toExecution } from "../store/runs.js";
import type { Store } from "../store/store.js";

type RunKind = "agent" | "tool call" | "question" | "compensation";

const INITIALIZATION_TIMEOUT_MS = 5000;

/** The workflows that pass a cancellation on to their child runs. */
const CANCELLING_TYPES: readonly string[] = [workflowTypes.run, workflowTypes.job];

const lastSends = new Map<string, Promise<unknown>>();

/** Serializes sends to one run, so that messages keep their call order and each sees the current history size. */
export function withRunLock<T>(runId: string, send: () => Promise<T>): Promise<T> {
  const sending = (lastSends.get(runId) ?? Promise.resolve()).then(send, send).finally(() => {
    if (lastSends.get(runId) === sending) lastSends.delete(runId);
  });
  lastSends.set(runId, sending);
  return sending;
}

/** Throws if an open run would not read one more message. The server itself rejects a message to a closed run. */
export async function assertAcceptsMessages(store: Store, description?: Description): Promise<void> {
  const info = description?.workflowExecutionInfo;
  if (!info || !isOpen(info)) return;
  const { id } = toExecution(info);
  const cancelledId = await findCancelRequest(store, description);
  if (cancelledId !== undefined) {
    const ancestor = cancelledId === id ? "" : ` with "${cancelledId}"`;
    throw new PerdureError("conflict", `Run "${id}" is being cancelled${ancestor}, so it takes no more messages.`);
  }
  assertHasHistoryRoom(info);
}

/** The id of the workflow, or of its nearest ancestor, that has a cancellation request. */
async function findCancelRequest(store: Store, description?: Description): Promise<string | undefined> {
  const info = description?.workflowExecutionInfo;
  if (!info || !isOpen(info) || !CANCELLING_TYPES.includes(info.type?.name ?? "")) return undefined;
  if (description.workflowExtendedInfo?.cancelRequested) return toExecution(info).id;
  const parentId = info.parentExecution?.workflowId;
  return parentId ? findCancelRequest(store, await describeExecution(store, parentId)) : undefined;
}

/** Throws if an open run is a question or a tool call. */
export async function assertHasModel(store: Store, info: ExecutionInfo): Promise<void> {
  if (!isOpen(info)) return;
  const target = toExecution(info);
  const kind = await getRunKind(store, target);
  if (kind !== "agent")
    throw new PerdureError("conflict", `Run "${target.id}" is a ${kind}, which has no model to read a message.`);
}

async function getRunKind(store: Store, target: HistoryPosition): Promise<RunKind> {
  // The input can be a large blob, so it is read only if no worker has started the run.
  const recordedKind = await readRecordedKind(store, target);
  if (recordedKind) return recordedKind;
  const { question, compensation, invoked, resumes } = (await readRunStart(store, target)).input;
  if (compensation) return "compensation";
  if (question) return "question";
  if (!invoked || resumes) return resumes?.state.isTool && invoked ? "tool call" : "agent";
  // `invoke` names a tool or an agent, and only a worker knows which.
  const signal = AbortSignal.timeout(INITIALIZATION_TIMEOUT_MS);
  try {
    return (await readRecordedKind(store, target, { follow: true, signal })) ?? "agent";
  } catch (error) {
    if (!signal.aborted) throw error;
    throw new PerdureError(
      "unavailable",
      `No worker has started run "${target.id}", so it is not known whether it has a model to read a message. Start a worker, then retry.`,
    );
  }
}

/** Reads the result of `initializeRun`, which is a run's first activity. It does not tell a question from a compensation. */
async function readRecordedKind(
  store: Store,
  target: HistoryPosition,
  options?: ReadOptions,
): Promise<RunKind | undefined> {
  for await (const { events } of readHistory(store, target, options)) {
    for (const event of events) {
      const record = event.type === "activityCompleted" ? await event.read<InitializeRunResult>() : undefined;
      // After a deferral, a record with entries, such as `run.paused`, can come first.
      if (!record || isDeferral(record) || record.events.length > 0) continue;
      if (record.plan) return "tool call";
      return record.profile || record.failure ? "agent" : undefined;
    }
  }
  return undefined;
}

/** A run cannot continue as new in mid-turn or without a worker, and it needs the rest of its history for votes and results. */
function assertHasHistoryRoom(info: ExecutionInfo): void {
  const { events, bytes } = limits.signalBackpressure;
  const [length, size] = [Number(info.historyLength), Number(info.historySizeBytes)];
  if (length < events && size < bytes) return;
  throw new PerdureError(
    "unavailable",
    `Run "${toExecution(info).id}" has no room for more messages: historyLength is ${length} (limit ${events}) and historySizeBytes is ${size} (limit ${bytes}). Retry after the current turn, and check that a worker is running.`,
  );
}
