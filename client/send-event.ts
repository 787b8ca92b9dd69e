// The client's side of event queues. None of this needs a worker.
import { hash, randomUUID } from "node:crypto";
import type { Json } from "../protocol/content.js";
import { QueueFullError } from "../protocol/errors.js";
import { DEFAULT_EVENT_TTL_MS, eventQueueKind, QUEUE_FULL_STATUS } from "../protocol/event-queue.js";
import { formatBytes } from "../protocol/format.js";
import { toEventKey, toId, toStored } from "../protocol/input.js";
import { limits } from "../protocol/limits.js";
import { assertKnownOptions, listOptionNames } from "../protocol/options.js";
import { searchAttributes } from "../protocol/stored-names.js";
import { type Duration, toMillis, toTimestamp } from "../protocol/time.js";
import { getQueueId, getQueueKey } from "../store/event-queue.js";
import { readKeyedState, sendKeyedRequest, waitForBufferedRequests } from "../store/keyed.js";
import { getExecutionInfo, getSearchAttribute, isOpen } from "../store/runs.js";
import type { Store } from "../store/store.js";
import { withRunLock } from "./message-queue.js";

export interface SendEventOptions {
  /** A later event with the same key and `id` is ignored. Pass a webhook's delivery id. */
  id?: string;
  /** How long the event is kept if no wait consumes it. 30 days by default. */
  ttl?: Duration;
}

/** An event that no wait has consumed yet. Times are in ISO 8601. */
export interface QueuedEvent {
  key: string;
  data: Json;
  sentAt: string;
  expiresAt: string;
}

const SEND_EVENT_OPTIONS = listOptionNames<SendEventOptions>({ id: true, ttl: true });

export async function sendEvent(store: Store, key: string, data: unknown, options: SendEventOptions): Promise<void> {
  assertKnownOptions(options, SEND_EVENT_OPTIONS, "sendEvent()");
  const queueId = getQueueId(store, toEventKey(key));
  const requestId = randomUUID();
  const request = {
    type: "send",
    requestId,
    // Shortened, because the queue remembers thousands.
    id: hash("sha256", options.id === undefined ? requestId : toId(options.id, "An event's id"), "base64url").slice(
      0,
      16,
    ),
    data: toStored(data, "The event's data", limits.eventData, "Send an id, and let a tool fetch the rest."),
    ttl: options.ttl === undefined ? DEFAULT_EVENT_TTL_MS : toMillis(options.ttl, "An event's ttl"),
  } as const;
  await withRunLock(queueId, async () => {
    await assertQueueHasRoom(store, queueId, key);
    await sendKeyedRequest(store, eventQueueKind, getQueueKey(store, key), request);
  });
}

/** A queue passes all its events to its next execution in one payload, which Temporal limits to 2 MB. */
async function assertQueueHasRoom(store: Store, queueId: string, key: string): Promise<void> {
  const info = await getExecutionInfo(store, queueId);
  if (!info || !isOpen(info)) return;
  const isFull = getSearchAttribute(info, searchAttributes.status) === QUEUE_FULL_STATUS;
  if (!isFull && Number(info.historySizeBytes) < limits.eventQueue) return;
  throw new QueueFullError(
    "unavailable",
    `The queue of event key ${JSON.stringify(key)} has reached its limit of ${formatBytes(limits.eventQueue)}, so this event was not stored. Check that a worker is running and that a run waits for this key, then send it again.`,
  );
}

export async function listQueuedEvents(store: Store, key: string): Promise<QueuedEvent[]> {
  const id = getQueueId(store, toEventKey(key));
  await waitForBufferedRequests(store, id);
  const { events } = await readKeyedState(store, eventQueueKind, { id });
  return events
    .filter(({ expiresAt }) => expiresAt > Date.now())
    .map(({ data, sentAt, expiresAt }) => ({
      key,
      data,
      sentAt: toTimestamp(sentAt),
      expiresAt: toTimestamp(expiresAt),
    }));
}
