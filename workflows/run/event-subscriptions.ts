import { condition } from "@temporalio/workflow";
import type { QueueReply, UnsubscribeRequest } from "../../protocol/event-queue.js";
import { signals } from "../../protocol/stored-names.js";
import type { PendingWait } from "../../protocol/wait.js";
import { localActivities } from "../activities.js";
import { signalWorkflow } from "../children.js";

/** Owns each wait's `subscription` to event queues, and collects the queues' replies to it. */
export class EventSubscriptions {
  private readonly repliesById = new Map<string, QueueReply[]>();
  private pendingCount = 0;

  constructor(private readonly runId: string) {}

  /** The replies to the wait's current subscription. */
  getReplies({ subscription }: PendingWait): QueueReply[] {
    return subscription ? this.repliesById.getOrInsert(subscription.id, []) : [];
  }

  /** Subscribes, or repeats the current subscription. With `expectsReply`, each queue replies even if it has no event. */
  async subscribe(wait: PendingWait, keys: string[], expectsReply?: boolean): Promise<void> {
    const request = { id: wait.subscription?.id, runId: this.runId, deadline: wait.until as number, expectsReply };
    this.pendingCount++;
    wait.subscription = await localActivities.subscribeToEvents(keys, request);
    this.getReplies(wait);
    this.pendingCount--;
  }

  /** Resolves once every queue has stored that the subscription is over, and that `consumed` has left its queue. */
  async unsubscribe(wait: PendingWait, consumed?: QueueReply): Promise<void> {
    const { id, queueIds = [] } = wait.subscription ?? {};
    if (!id) return;
    wait.subscription = undefined;
    const getConsumedId = (queueId: string): string | undefined =>
      consumed?.queueId === queueId ? consumed.event?.id : undefined;
    await Promise.all(queueIds.map((queueId) => sendUnsubscribe(queueId, id, getConsumedId(queueId))));
    // Not earlier: a repeated offer would be declined, and that could overtake the request above.
    this.repliesById.delete(id);
  }

  /** Declines an offer to a subscription that this run does not have, which a lost workflow task can leave behind. */
  async receive(reply: QueueReply): Promise<void> {
    const { subscriptionId: id, queueId, event } = reply;
    if (!this.repliesById.has(id)) await condition(() => this.pendingCount === 0);
    if (!this.repliesById.get(id)?.push(reply) && event) await sendUnsubscribe(queueId, id);
  }
}

/** A command, not a local activity: if the workflow task is lost, its next attempt may decide differently. */
function sendUnsubscribe(queueId: string, subscriptionId: string, consumedId?: string): Promise<boolean> {
  const request: UnsubscribeRequest = { type: "unsubscribe", subscriptionId, consumedId };
  return signalWorkflow(queueId, signals.keyedRequest, request);
}
