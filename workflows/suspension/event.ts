// The run's side of the protocol in `protocol/event-queue.ts`.
import type { QueueReply } from "../../protocol/event-queue.js";
import { toTimestamp } from "../../protocol/time.js";
import type { PendingWait } from "../../protocol/wait.js";
import type { RunParts } from "../run/components.js";
import { waitUntil } from "./suspension.js";
import type { Waiting, WaitResult } from "./waiting.js";

type Run = RunParts<"subscriptions" | "stop" | "pause">;

/** A queue that has not replied by then may have been terminated. Subscribing again starts a new one. */
const REPLY_TIMEOUT_MS = { afterDeadline: 3_600_000, afterRequest: 60_000 };

export async function waitForEvent(run: Run, waiting: Waiting, wait: PendingWait, keys: string[]): Promise<WaitResult> {
  const result = await waitForQueues(run, waiting, wait, keys);
  if (result === "carried") return result;
  const offers = result ? [] : run.subscriptions.getReplies(wait).filter(({ event }) => event);
  const [offer] = offers.sort((a, b) => Number(a.event?.sentAt) - Number(b.event?.sentAt));
  const key = keys[wait.subscription?.queueIds.indexOf(offer?.queueId ?? "") ?? 0] as string;
  waiting.released = run.subscriptions.unsubscribe(wait, offer);
  if (!offer?.event) return result ?? { type: "timeout" };
  return { type: "event", key, data: offer.event.data, sentAt: toTimestamp(offer.event.sentAt) };
}

/** Resolves with `undefined` once the queues' replies decide the wait. */
async function waitForQueues(
  { subscriptions, stop, pause }: Run,
  waiting: Waiting,
  wait: PendingWait,
  keys: string[],
): Promise<WaitResult | undefined> {
  const haveAllReplied = (isMatch: (reply: QueueReply, index: number) => unknown): boolean =>
    wait.subscription?.queueIds.every((id) =>
      subscriptions.getReplies(wait).some((reply, index) => reply.queueId === id && isMatch(reply, index)),
    ) ?? false;
  const isDecided = (): boolean =>
    subscriptions.getReplies(wait).some(({ event }) => event) || haveAllReplied(({ isTimedOut }) => isTimedOut);
  for (let isReady = false; !isReady;) {
    // A paused run must not hold an event that another wait could use.
    if (pause.isBlocking) await subscriptions.unsubscribe(wait);
    const endWhilePaused = await waiting.waitWhilePaused();
    if (endWhilePaused) return endWhilePaused;
    await subscriptions.subscribe(wait, keys);
    const subscribedAt = Date.now();
    const getDeadline = (): number => Math.max(wait.until as number, subscribedAt) + REPLY_TIMEOUT_MS.afterDeadline;
    const result = await waiting.waitUntil(isDecided, getDeadline);
    if (result && result !== "paused") return result;
    isReady = !result && isDecided();
  }
  const replyCount = subscriptions.getReplies(wait).length;
  const isComplete = (): boolean =>
    haveAllReplied(({ event, isTimedOut }, index) => event || isTimedOut || index >= replyCount);
  if (isComplete()) return undefined;
  // Another key's queue may have an older event that it has not offered yet.
  await subscriptions.subscribe(wait, keys, true);
  await waitUntil(() => isComplete() || stop.isStopped, Date.now() + REPLY_TIMEOUT_MS.afterRequest);
  return stop.isStopped ? "stopped" : undefined;
}
