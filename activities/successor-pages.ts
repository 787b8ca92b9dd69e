// Retention deletes a closed execution even while its successor is open. So what the successor has yet to read from
// it, the context window and the unread messages, is also stored in page workflows, which stay open until they are read.
import { WorkflowExecutionAlreadyStartedError } from "@temporalio/client";
import type { BacklogBatch } from "../protocol/activities.js";
import { getJsonByteLength } from "../protocol/json.js";
import { limits } from "../protocol/limits.js";
import { type Backlog, getMessagePageId, type Message } from "../protocol/run.js";
import { signals, workflowTypes } from "../protocol/stored-names.js";
import { isNotFound } from "../store/connection.js";
import { readHistory, readStartEvent } from "../store/history.js";
import type { Store } from "../store/store.js";
import { getCurrentExecution } from "./execution.js";
import { withHeartbeat } from "./heartbeat.js";
import type { Services } from "./services.js";

interface WindowChunk {
  chunk: string;
  last: boolean;
}

const getWindowPageId = (execution: string, offset: number): string => `window.${execution}.${offset}`;

async function writePage(store: Store, workflowId: string, content: WindowChunk | Message[]): Promise<void> {
  try {
    await store.temporal.workflow.start(workflowTypes.itemPage, {
      workflowId,
      taskQueue: store.taskQueue,
      args: [getCurrentExecution().id, content],
      workflowIdReusePolicy: "REJECT_DUPLICATE",
    });
  } catch (error) {
    if (!(error instanceof WorkflowExecutionAlreadyStartedError)) throw error;
  }
}

const readPage = async <Content>(store: Store, id: string): Promise<Content | undefined> =>
  (await readStartEvent<Content>(store, { id }, 1))?.input;

export function saveWindow(services: Services): Promise<void> {
  return withHeartbeat(async () => {
    const { execution } = getCurrentExecution();
    for (let [offset, isDone] = [0, false]; !isDone;) {
      const page = await sliceWindow(services, execution, offset);
      await writePage(services.store, getWindowPageId(execution, offset), page);
      [offset, isDone] = [offset + page.chunk.length, page.last];
    }
  });
}

/** Part of the window that `execution` ended with. A failed execution, and one of 0.1.0, have it only in their history. */
export async function readWindowChunk(
  services: Services,
  execution: string,
  offset: number,
): Promise<WindowChunk & { pageId?: string }> {
  const pageId = getWindowPageId(execution, offset);
  const page = await readPage<WindowChunk>(services.store, pageId);
  return page ? { ...page, pageId } : sliceWindow(services, execution, offset);
}

async function sliceWindow(
  { conversationCache, store }: Services,
  execution: string,
  offset: number,
): Promise<WindowChunk> {
  const window = await conversationCache.getFinalWindow(execution);
  const end = offset + limits.windowChunk[store.codec.hasStorage ? "stored" : "inline"];
  return { chunk: window.slice(offset, end), last: end >= window.length };
}

export function saveBacklog({ store }: Services, backlog: Backlog, count?: number): Promise<number | undefined> {
  return withHeartbeat(async () => {
    let index = backlog.from;
    try {
      const batches = backlog.messages ? [{ messages: backlog.messages }] : readSignals(store, backlog, count);
      for await (const { messages } of batches) {
        await writePage(store, getMessagePageId(backlog.execution, index), messages);
        index += messages.length;
      }
      return index;
    } catch (error) {
      if (isNotFound(error)) return undefined;
      throw error;
    }
  });
}

/** The first messages of `backlog`, or `undefined` if retention has deleted them. */
export async function readBacklogBatch(store: Store, backlog: Backlog): Promise<BacklogBatch | undefined> {
  const { execution, from, to } = backlog;
  if (to !== undefined) {
    const messages = await readPage<Message[]>(store, getMessagePageId(execution, from));
    return messages && { messages, more: from + messages.length < to };
  }
  try {
    return (await readSignals(store, backlog).next()).value;
  } catch (error) {
    if (isNotFound(error)) return undefined;
    throw error;
  }
}

/** Up to `count` of an execution's message signals, in batches of `limits.inbox` bytes. */
async function* readSignals(
  store: Store,
  { execution, from }: Backlog,
  count = Infinity,
): AsyncGenerator<BacklogBatch, undefined> {
  let messages: Message[] = [];
  let [index, bytes] = [-1, 0];
  for await (const page of readHistory(store, { id: getCurrentExecution().id, execution })) {
    for (const event of page.events) {
      if (event.type !== "signal" || event.name !== signals.message) continue;
      if (++index < from || index >= from + count) continue;
      const message = (await event.read<Message>()) as Message;
      const size = getJsonByteLength(message);
      if (messages.length > 0 && bytes + size > limits.inbox) {
        yield { messages, more: true };
        [messages, bytes] = [[], 0];
      }
      messages.push(message);
      bytes += size;
    }
    if (page.next?.execution !== execution) break;
  }
  yield { messages, more: false };
}
