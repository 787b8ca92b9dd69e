import { setTimeout as sleep } from "node:timers/promises";
import { PerdureError } from "../protocol/errors.js";
import type { RunEvent } from "../protocol/events.js";
import type { Client } from "./index.js";

const SUB_RUN_POLL_INTERVAL_MS = 100;

export interface WalkRunTreeOptions {
  /** Wait for new events until the root run ends. If false, only stored events are read. */
  follow: boolean;
  signal?: AbortSignal;
}

/**
 * Calls `onEvent` for each event of run `rootId` and of its sub-agents, awaiting each call before the next. A
 * sub-agent's events come between the `tool.started` and `tool.completed` events of the call that started it.
 */
export function walkRunTree(
  client: Client,
  rootId: string,
  { follow, signal }: WalkRunTreeOptions,
  onEvent: (event: RunEvent) => unknown,
): Promise<void> {
  const cursors = new Map<string, string | undefined>();
  let callbackQueue: Promise<unknown> = Promise.resolve();

  async function walkRun(runId: string): Promise<void> {
    const drainByCallId = new Map<string, () => Promise<void>>();
    for await (const event of client.run(runId).events({ after: cursors.get(runId), follow, signal })) {
      if (event.type === "tool.completed") await drainByCallId.get(event.callId)?.();
      cursors.set(runId, event.cursor || undefined);
      callbackQueue = callbackQueue.then(() => onEvent(event));
      await callbackQueue;
      if (event.type !== "tool.started" || !event.subRunId) continue;
      await drainByCallId.get(event.callId)?.();
      if (follow) drainByCallId.set(event.callId, followSubRun(event.subRunId));
      else await walkRun(event.subRunId).catch(ignoreNotFound);
    }
    for (const drain of drainByCallId.values()) await drain();
  }

  /**
   * Polls a sub-agent's run, which starts (or resumes after a retry) shortly after its parent's `tool.started` event.
   * Returns a function that stops the polling after one final read.
   */
  function followSubRun(runId: string): () => Promise<void> {
    let isDraining = false;
    const polling = (async () => {
      for (let isFinalRead = false; !isFinalRead;) {
        isFinalRead = isDraining;
        await walkRun(runId).catch(ignoreNotFound);
        if (!isDraining) await sleep(SUB_RUN_POLL_INTERVAL_MS);
      }
    })();
    // A rejection is reported by the returned function.
    polling.catch(() => {});
    return () => {
      isDraining = true;
      return polling;
    };
  }

  return walkRun(rootId);
}

/** A `catch` handler that turns a `not_found` error into `undefined` and rethrows any other error. */
export function ignoreNotFound(error: unknown): undefined {
  if (!(error instanceof PerdureError && error.code === "not_found")) throw error;
}
