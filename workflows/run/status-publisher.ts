import { condition, upsertMemo, upsertSearchAttributes, workflowInfo } from "@temporalio/workflow";
import { type Approval, INBOX_MEMO, type InboxMemo } from "../../protocol/approval.js";
import { getJsonByteLength } from "../../protocol/json.js";
import { limits } from "../../protocol/limits.js";
import type { RunState, RunStatus } from "../../protocol/run.js";
import { searchAttributes } from "../../protocol/stored-names.js";
import type { ActiveTimeTracker } from "../active-time-tracker.js";

/** What a suspended call waits for. A sub-agent reports only that it waits. */
export type WaitReason =
  { type: "approval"; approval: Approval } | { type: "subAgent" | "resolution" | "toolServer" | "wait" | "key" };

/** Publishes a run's status and pending approval requests as search attributes and a memo, which need no worker to read. */
export class StatusPublisher {
  /** Set while a session waits for its next message. */
  isAwaitingMessage = false;
  private readonly waitReasons = new Map<string, WaitReason>();
  private isMemoStale = false;
  private memo?: InboxMemo;
  private taskCount = 0;
  private blockedTaskCount = 0;
  private readonly published = {
    status: workflowInfo().typedSearchAttributes.get(searchAttributes.status) ?? "running",
    isInInbox: false,
    isAsking: false,
    isIdle: false,
  };

  constructor(
    private readonly state: Readonly<Pick<RunState, "paused" | "carried">>,
    private readonly activeTime: ActiveTimeTracker,
  ) {}

  get isAsking(): boolean {
    return this.waitReasons.size > 0;
  }

  /** Every task is blocked on a person or a wait. An idle run releases its batch slot, and its time budget stops. */
  get isIdle(): boolean {
    return this.state.carried !== undefined || this.blockedTaskCount >= Math.max(1, this.taskCount);
  }

  get isFlushed(): boolean {
    const { status, isAsking, isIdle } = this.published;
    return !this.isMemoStale && status === this.status && isAsking === this.isAsking && isIdle === this.isIdle;
  }

  private get status(): RunStatus {
    if (this.state.paused) return "paused";
    return this.isAsking || this.isAwaitingMessage ? "waiting" : "running";
  }

  private get approvals(): Approval[] {
    return [...this.waitReasons.values()].flatMap((reason) => (reason.type === "approval" ? [reason.approval] : []));
  }

  /** Sets or, with `undefined`, clears the reason for which a call makes the run `waiting`. */
  setWaitReason(callId: string, reason: WaitReason | undefined): void {
    if (reason?.type === "approval" || this.waitReasons.get(callId)?.type === "approval") this.isMemoStale = true;
    if (reason) this.waitReasons.set(callId, reason);
    else this.waitReasons.delete(callId);
  }

  /** Runs one of a turn's concurrent calls. */
  async trackTask<T>(task: () => Promise<T>): Promise<T> {
    this.taskCount++;
    return task().finally(() => this.taskCount--);
  }

  /** Counts the current task as blocked while `wait` is pending. */
  async trackBlockedTask<T>(wait: () => Promise<T>): Promise<T> {
    this.blockedTaskCount++;
    return wait().finally(() => this.blockedTaskCount--);
  }

  /** Conditions are evaluated only once the workflow is blocked, so related changes are published together. */
  async publishChanges(onActivityChange: () => void): Promise<never> {
    for (;;) {
      await condition(() => !this.isFlushed);
      const { published, status, isAsking, isIdle, approvals } = this;
      const isInInbox = approvals.length > 0;
      if (this.isMemoStale) this.writeMemo(approvals);
      if (status !== published.status || isInInbox !== published.isInInbox) {
        upsertSearchAttributes([
          { key: searchAttributes.status, value: status },
          { key: searchAttributes.asking, value: isInInbox },
        ]);
      }
      if (isAsking !== published.isAsking || isIdle !== published.isIdle) onActivityChange();
      this.activeTime.setActive(!isIdle);
      Object.assign(published, { status, isInInbox, isAsking, isIdle });
    }
  }

  private writeMemo(approvals: Approval[]): void {
    let bytes = 0;
    const fitsInMemo = approvals.every((approval) => {
      bytes += getJsonByteLength(approval);
      return bytes <= limits.inboxMemo;
    });
    const memo = fitsInMemo ? approvals : "in the journal";
    if (memo !== this.memo) upsertMemo({ [INBOX_MEMO]: approvals.length > 0 ? memo : null });
    this.memo = memo;
    this.isMemoStale = false;
  }
}
