import { continueAsNew, defineSignal, setHandler, upsertSearchAttributes, workflowInfo } from "@temporalio/workflow";
import { assertSupportedFormat, FORMAT_VERSION } from "../protocol/format-version.js";
import { dequeueUpToBytes, getJsonByteLength } from "../protocol/json.js";
import { type ClockRequest, type KeyedEffects, type KeyedInput, needsTimestamp } from "../protocol/keyed.js";
import { keyedKinds } from "../protocol/keyed-kinds.js";
import { limits } from "../protocol/limits.js";
import { searchAttributes, signals } from "../protocol/stored-names.js";
import { inspectClaims, localActivities } from "./activities.js";
import { signalWorkflow } from "./children.js";
import { Clock } from "./clock.js";
import { startDelivery } from "./notify.js";
import { hasPassed, waitUntil } from "./suspension/suspension.js";

/** Bounds the history that is added before continue-as-new is next considered. */
const MAX_SIGNALS_PER_STEP = 500;
/** Temporal allows 4 MB from one task, and 2,000 unconfirmed signals. */
const SIGNAL_BYTES_PER_TASK = 256 * 1024;

/** Applies requests to one key's state, in order, and stays open until the state expires. */
export async function perdureKeyed(input: KeyedInput): Promise<void> {
  assertSupportedFormat(input);
  const kind = keyedKinds.find(({ name }) => name === input.kind);
  // This fails the task, not the workflow, so a worker with a newer release can take it.
  if (!kind) throw new Error(`This release of Perdure has no keyed workflow of kind "${input.kind}".`);
  let state = input.state ?? kind.initialState;
  const requests = input.requests ?? [];
  const received: unknown[] = [];
  setHandler(defineSignal<[unknown]>(signals.keyedRequest), (request) => void received.push(request));
  new Clock().onAdvance((millis) => received.push({ type: "advanceTime", millis } satisfies ClockRequest));
  const hasRequests = (): boolean => received.length + requests.length > 0;
  // Nothing is awaited between an empty queue and closing, and Temporal does not close over an unhandled signal.
  for (;;) {
    while (received.length > 0) requests.push(...(await addTimestamps(received.splice(0))));
    const next: KeyedInput = { v: FORMAT_VERSION, kind: kind.name, state, requests };
    if (shouldContinueAsNew(next)) return continueAsNew<typeof perdureKeyed>(next);
    const effects: Required<KeyedEffects<unknown>> = { signals: [], notifications: [], inspections: [] };
    while (requests.length > 0 && effects.signals.length < MAX_SIGNALS_PER_STEP) {
      const before = state;
      state = kind.reduce(before, requests.shift(), Date.now());
      const { signals = [], notifications = [], inspections = [] } = kind.getEffects(before, state);
      effects.signals.push(...signals);
      effects.notifications.push(...notifications);
      effects.inspections.push(...inspections);
    }
    publishStatus(kind.getStatus?.(state));
    // Appended, so that they follow whatever a run sent before it closed.
    received.push(...(await performEffects(effects)));
    const [tickAt, closeAt] = [kind.getNextTick?.(state) ?? Infinity, Date.now() + kind.getTtl(state)];
    const deadline = Math.min(tickAt, closeAt);
    if (!hasRequests() && !hasPassed(deadline)) await waitUntil(hasRequests, deadline);
    if (hasRequests()) continue;
    if (closeAt < tickAt) return;
    requests.push({ type: "tick" } satisfies ClockRequest);
  }
}

async function addTimestamps(requests: unknown[]): Promise<unknown[]> {
  const ids = requests.filter(needsTimestamp).map(({ requestId }) => requestId);
  const timestamps = ids.length > 0 ? await localActivities.getRequestTimestamps(ids) : {};
  return requests.map((request) =>
    needsTimestamp(request) ? { ...request, storedAt: timestamps[request.requestId] } : request,
  );
}

/** Clients refuse to add to a large history, so its size must stay close to that of the state. */
function shouldContinueAsNew(next: KeyedInput): boolean {
  const { historyLength, historySize } = workflowInfo();
  const { events, obsoleteBytes, inputBytes } = limits.keyedRollover;
  if (historyLength <= events && historySize <= obsoleteBytes) return false;
  const bytes = getJsonByteLength(next);
  // A burst can overshoot the clients' check. Without `storage` such an input would be refused, so it first has time to shrink.
  if (bytes > inputBytes) return historyLength > limits.delegationEvents;
  return historyLength > events || historySize - bytes > obsoleteBytes;
}

function publishStatus(status?: string): void {
  if (status !== workflowInfo().typedSearchAttributes.get(searchAttributes.status))
    upsertSearchAttributes([{ key: searchAttributes.status, value: status ?? null }]);
}

/** Resolves with the `onUndeliverable` requests of the signals whose workflows are closed. */
async function performEffects({
  signals,
  notifications,
  inspections,
}: Required<KeyedEffects<unknown>>): Promise<unknown[]> {
  // Not awaited, so that it delays no request. A later tick repeats one that is lost.
  while (inspections.length > 0) inspectClaims(dequeueUpToBytes(inspections, SIGNAL_BYTES_PER_TASK)).catch(() => {});
  const requests: unknown[] = [];
  while (signals.length > 0) {
    await Promise.all(
      dequeueUpToBytes(signals, SIGNAL_BYTES_PER_TASK).map(async ({ workflowId, name, payload, onUndeliverable }) => {
        if (!(await signalWorkflow(workflowId, name, payload)) && onUndeliverable) requests.push(onUndeliverable);
      }),
    );
  }
  if (notifications.length > 0) await startDelivery(notifications);
  return requests;
}
