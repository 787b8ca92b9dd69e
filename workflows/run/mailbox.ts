import { workflowInfo } from "@temporalio/workflow";
import type { BacklogBatch } from "../../protocol/activities.js";
import type { Entry } from "../../protocol/events.js";
import { dequeueUpToBytes, getJsonByteLength } from "../../protocol/json.js";
import { limits } from "../../protocol/limits.js";
import { type Backlog, getMessagePageId, type Message, type RunState } from "../../protocol/run.js";
import { retryingActivities } from "../activities.js";
import { cancelWorkflow } from "../children.js";
import type { Journal } from "./journal.js";
import type { StopController } from "./stop-controller.js";

/**
 * Owns a run's unread messages, in order. `state.inbox` holds the oldest. The rest are in history or in pages, located by
 * `state.backlog`, so the next execution's input is small however many are unread.
 */
export class Mailbox {
  /** The latest steering message that this execution has received. */
  lastSteeringId?: string;
  private signalCount = 0;
  /** The part of the backlog that this execution received, which needs no read from history. */
  private readonly localBacklog: Message[] = [];
  /** Cached, because thousands of messages can arrive in one workflow task. */
  private readonly sizes = new WeakMap<Message, number>();

  constructor(
    private readonly state: Pick<RunState, "inbox" | "backlog" | "session">,
    private readonly journal: Journal,
    private readonly stop: StopController,
  ) {}

  get isEmpty(): boolean {
    return this.state.inbox.length === 0 && this.state.backlog.length === 0;
  }

  /** Whether the current answer has unread steering messages. In a session, the backlog is left for the next answer. */
  get hasSteering(): boolean {
    const { session, inbox } = this.state;
    return session ? inbox.some((message) => message.steer) : !this.isEmpty;
  }

  /** Whether some unread messages are only in a closed execution's history. */
  get hasUnsavedBacklog(): boolean {
    return this.state.backlog.some((part) => isOnlyInHistory(part) && !isLocal(part));
  }

  receive(message: Message): void {
    const { inbox, backlog } = this.state;
    const from = this.signalCount++;
    if (message.steer) this.lastSteeringId = message.id;
    const fitsInInbox = (): boolean => this.getTotalSize(inbox) + this.getSize(message) <= limits.inbox;
    if (backlog.length === 0 && fitsInInbox()) this.enqueue(message);
    else if (this.localBacklog.push(message) === 1) backlog.push({ execution: workflowInfo().runId, from });
  }

  /** Appends the steering messages to the conversation. */
  async readSteering(): Promise<void> {
    const { state, journal } = this;
    if (!state.session) await this.refillInbox();
    const steering = state.inbox.filter((message) => message.steer);
    state.inbox = state.inbox.filter((message) => !message.steer);
    if (steering.length > 0) await journal.record(...steering.map(toReceivedEntry));
  }

  /** Appends a session's next message to the conversation. */
  async readNext(): Promise<Message | undefined> {
    await this.refillInbox();
    const [message] = this.state.inbox;
    if (!message) return undefined;
    await this.journal.record(toReceivedEntry({ ...message, steer: undefined }));
    return this.state.inbox.shift();
  }

  /** Moves the backlog to pages, which outlive the executions that received it. Later messages start a new part. */
  async saveBacklog(): Promise<void> {
    for (const part of this.state.backlog.filter(({ to }) => to === undefined)) {
      const count = isLocal(part) ? this.localBacklog.splice(0).length : undefined;
      const to = await retryingActivities.saveBacklog(part, count);
      if (to !== undefined) Object.assign(part, { to, messages: undefined });
    }
  }

  /** Moves the messages that arrived during `saveBacklog` into the state. Returns `false` if they are too large. */
  inlineLocalBacklog(): boolean {
    const part = this.state.backlog.find(isLocal);
    if (part && this.getTotalSize(this.localBacklog) > limits.inbox) return false;
    if (part) part.messages = this.localBacklog.splice(0);
    return true;
  }

  private async refillInbox(): Promise<void> {
    const { inbox, backlog } = this.state;
    for (let first = backlog[0]; first && inbox.length === 0; first = backlog[0]) {
      const { execution, from, to } = first;
      const { messages, more, failure } = this.takeFromMemory(first) ?? (await retryingActivities.readBacklog(first));
      for (const message of messages) this.enqueue(message);
      first.from += messages.length;
      if (!more) backlog.shift();
      if (to !== undefined) await cancelWorkflow(getMessagePageId(execution, from));
      this.stop.throwIfStopped(failure);
    }
  }

  private getTotalSize(messages: Message[]): number {
    return messages.reduce((sum, message) => sum + this.getSize(message), 0);
  }

  private getSize(message: Message): number {
    return this.sizes.getOrInsertComputed(message, getJsonByteLength);
  }

  private takeFromMemory(part: Backlog): BacklogBatch | undefined {
    if (!isLocal(part)) return part.messages && { messages: part.messages, more: false };
    return { messages: dequeueUpToBytes(this.localBacklog, limits.inbox), more: this.localBacklog.length > 0 };
  }

  private enqueue(message: Message): void {
    const seen = this.state.session?.seen;
    if (seen?.includes(message.id)) {
      // Tells the sender to find the answer earlier in the journal.
      if (!this.isUnanswered(message.id)) void this.journal.record({ type: "_repeated", messageId: message.id });
      return;
    }
    if (seen && seen.push(message.id) > limits.rememberedMessages) seen.shift();
    this.state.inbox.push(message);
  }

  private isUnanswered(messageId: string): boolean {
    const { session, inbox } = this.state;
    return session?.answering?.messageId === messageId || inbox.some((message) => message.id === messageId);
  }
}

const isOnlyInHistory = ({ to, messages }: Backlog): boolean => to === undefined && !messages;
const isLocal = (part: Backlog): boolean => isOnlyInHistory(part) && part.execution === workflowInfo().runId;

const toReceivedEntry = ({ id, content, steer, actor }: Message): Entry => ({
  type: "message.received",
  messageId: id,
  content,
  user: actor?.user,
  steer,
});
