import { randomUUID } from "node:crypto";
import type { SubscribeRequest } from "../protocol/activities.js";
import { eventQueueKind } from "../protocol/event-queue.js";
import { needsTimestamp } from "../protocol/keyed.js";
import { signals } from "../protocol/stored-names.js";
import type { Subscription } from "../protocol/wait.js";
import { getQueueId, getQueueKey } from "../store/event-queue.js";
import { readHistoryReverse } from "../store/history.js";
import { sendKeyedRequest } from "../store/keyed.js";
import { getCurrentExecution } from "./execution.js";
import type { Services } from "./services.js";

/**
 * A workflow cannot signal-with-start, so it uses this activity. The id is chosen here, so that if this runs in a workflow
 * task that is then lost, no later wait can take that subscription for its own.
 */
export async function subscribeToEvents(
  { store }: Services,
  keys: string[],
  { id = randomUUID(), ...rest }: SubscribeRequest,
): Promise<Subscription> {
  const subscribe = async (key: string): Promise<string> => {
    const queueId = getQueueId(store, key);
    await sendKeyedRequest(store, eventQueueKind, getQueueKey(store, key), {
      type: "subscribe",
      subscriptionId: id,
      queueId,
      ...rest,
    });
    return queueId;
  };
  return { id, queueIds: await Promise.all(keys.map(subscribe)) };
}

export async function getRequestTimestamps({ store }: Services, ids: string[]): Promise<Record<string, number>> {
  const missingIds = new Set(ids);
  const timestamps: [string, number][] = [];
  for await (const event of readHistoryReverse(store, getCurrentExecution())) {
    const request = event.type === "signal" && event.name === signals.keyedRequest && (await event.read());
    if (needsTimestamp(request) && missingIds.delete(request.requestId))
      timestamps.push([request.requestId, Date.parse(event.at)]);
    if (missingIds.size === 0) break;
  }
  return Object.fromEntries(timestamps);
}
