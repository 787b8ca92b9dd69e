import { eventQueueKind } from "../protocol/event-queue.js";
import { getKeyedId } from "./keyed.js";
import type { Store } from "./store.js";

/** Each task queue has its own event keys. */
export const getQueueKey = ({ taskQueue }: Store, eventKey: string): string => JSON.stringify([taskQueue, eventKey]);

export const getQueueId = (store: Store, eventKey: string): string =>
  getKeyedId(eventQueueKind, getQueueKey(store, eventKey));
