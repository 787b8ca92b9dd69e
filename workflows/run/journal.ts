import { CancellationScope, workflowInfo } from "@temporalio/workflow";
import type { ConversationPosition, JournalRecord, Notification } from "../../protocol/activities.js";
import { type CompensationTrigger, isCompensationEvent } from "../../protocol/compensation.js";
import { closingTypes, type Entry } from "../../protocol/events.js";
import { getHandledTypes } from "../../protocol/format-1.js";
import { assertSupportedFormat } from "../../protocol/format-version.js";
import { dequeueUpToBytes } from "../../protocol/json.js";
import { limits } from "../../protocol/limits.js";
import type { RunState } from "../../protocol/run.js";
import { toTimestamp } from "../../protocol/time.js";
import { localActivities } from "../activities.js";
import { startDelivery } from "../notify.js";
import type { CommandSizeLimiter } from "./command-size-limiter.js";
import type { RunIdentity } from "./identity.js";

/** The workflow's side of the journal: appends records, tracks the conversation's position, and notifies `on` handlers. */
export class Journal {
  /** The size of this execution's records, including blobs, all of which a replay reads. */
  bytes = 0;
  /** As the worker that made the latest record had it. */
  compensateOn: CompensationTrigger[] = [];
  /** Whether the worker that made the latest record had many activities in flight. */
  isWorkerBusy = false;
  private position: ConversationPosition = { fresh: [] };
  private modelCallCount = 0;
  private handledTypes: string[] = [];
  private readonly outbox: Notification[] = [];
  private isDelivering = false;
  private pendingRecordCount = 0;

  constructor(
    private readonly state: Pick<RunState, "endWatched">,
    private readonly identity: RunIdentity,
    private readonly limiter: CommandSizeLimiter,
  ) {}

  get isFlushed(): boolean {
    return this.pendingRecordCount === 0 && !this.isDelivering;
  }

  /** Stores entries that the workflow itself has produced. */
  async record(...entries: Entry[]): Promise<void> {
    this.pendingRecordCount++;
    await this.limiter.reserveBytes(entries);
    const { recordEntries } = localActivities;
    this.accept(await CancellationScope.nonCancellable(() => recordEntries(this.identity.scope, entries)));
    this.pendingRecordCount--;
  }

  /** Accounts for a record that an activity has put in history. A newer format fails the workflow task, not the run. */
  accept<Record extends JournalRecord>(record: Record): Record {
    assertSupportedFormat(record);
    if (record.id) this.position.fresh.push(record.id);
    this.isWorkerBusy = record.isWorkerBusy ?? false;
    this.bytes += record.bytes ?? 0;
    this.handledTypes = [...new Set([...getHandledTypes(record), ...(record.isAgentUnknown ? this.handledTypes : [])])];
    if (this.identity.input.compensation) this.handledTypes = this.handledTypes.filter(isCompensationEvent);
    else if (!record.isAgentUnknown) this.compensateOn = record.compensateOn ?? [];
    this.notifyHandlers(record.events);
    return record;
  }

  beginModelCall(): { activityId: string; position: ConversationPosition } {
    const { position } = this;
    const activityId = `model-${++this.modelCallCount}`;
    this.position = { after: activityId, fresh: [] };
    return { activityId, position };
  }

  notifyHandlers(entries: Entry[]): void {
    // An in-doubt record delivers `tool.resolved` itself, because the run may be closed by then.
    const handled = entries.filter(({ type }) => this.handledTypes.includes(type) && type !== "tool.resolved");
    this.outbox.push(
      ...handled.map((entry) => ({ ...this.notificationTarget, entry: { at: toTimestamp(), ...entry } })),
    );
    if (this.outbox.length > 0 && !this.isDelivering) void CancellationScope.nonCancellable(() => this.drainOutbox());
  }

  /** A closed run cannot send its closing event, so a notification workflow is started to wait for it. */
  async notifyHandlersOnClose(): Promise<void> {
    if (this.state.endWatched || !this.handledTypes.some((type) => closingTypes.includes(type))) return;
    this.state.endWatched = true;
    await startDelivery([{ ...this.notificationTarget, entry: "end" }]);
  }

  private async drainOutbox(): Promise<void> {
    this.isDelivering = true;
    while (this.outbox.length > 0) await startDelivery(dequeueUpToBytes(this.outbox, limits.perTask));
    this.isDelivering = false;
  }

  get notificationTarget(): Omit<Notification, "entry"> {
    const { id: runId, scope, actor, sessionId } = this.identity;
    const { agent, rootAgent } = scope;
    return { agent, rootAgent, runId, execution: workflowInfo().runId, ...actor, sessionId };
  }
}
