import { CancellationScope, defineSignal, patched, setHandler, workflowInfo } from "@temporalio/workflow";
import { addUsage, checkBudget, type StoredBudget, ZERO_USAGE } from "../../protocol/budget.js";
import type { Failure } from "../../protocol/errors.js";
import { FORMAT_VERSION } from "../../protocol/format-version.js";
import * as jobs from "../../protocol/job.js";
import type { Permit, Report } from "../../protocol/run.js";
import { patches, signals } from "../../protocol/stored-names.js";
import { ActiveTimeTracker } from "../active-time-tracker.js";
import { localActivities, retryingActivities } from "../activities.js";
import { CallPool } from "../batch-api/call-pool.js";
import { cancelWorkflow, signalWorkflow, startChildRun, waitForChildOutcome } from "../children.js";

/** Bounds how many waiting items are cancelled at a time, so that their reports fit in one history. */
const MAX_CONCURRENT_CANCELLATIONS = 100;

/**
 * No item starts while this many commands are unconfirmed. The server locks the job to confirm each one, so hundreds at
 * once block the job's own tasks and its readers, and queue ahead of every other run's tasks.
 */
const MAX_UNCONFIRMED_COMMANDS = 20;

/** One execution of a job: assigns its slots to items, and records their outcomes. */
export class JobScheduler {
  readonly id = workflowInfo().workflowId;
  readonly running: Set<number>;
  readonly waiting: Set<number>;
  /** Items that this execution started, whose results Temporal delivers to it. */
  readonly children = new Map<number, Promise<unknown>>();
  readonly collection = new CancellationScope();
  newManifest?: jobs.Manifest;
  isEndDeliveryStarted = false;
  hasPendingEvents = false;
  /** Starts, signals and cancels that Temporal has not confirmed. */
  unconfirmedCount = 0;
  private readonly asking: Map<number, number>;
  private readonly cancelSent = new Set<number>();
  /** By item index, the latest poll that had begun when the item was retried. */
  private readonly retryPollSerials = new Map<number, number>();
  private pollSerial = 0;
  private isAwaitingConfirmations = false;
  private readonly activeTime: ActiveTimeTracker;
  private readonly callPool: CallPool;
  private loaded: jobs.LoadedItem[] = [];
  private unpublished = createEmptyChanges();

  constructor(
    readonly state: jobs.JobState,
    cancelRequested: Promise<never>,
  ) {
    this.running = new Set(state.running);
    this.waiting = new Set(jobs.expandRanges(state.waiting));
    this.asking = new Map(state.asking);
    this.activeTime = new ActiveTimeTracker(state);
    this.callPool = new CallPool(state, () => this.updateState({}));
    cancelRequested.catch(() => {
      this.collection.cancel();
      this.updateState({ cancelled: true });
    });
    // Signals that precede the first workflow task are handled in this order, and a report counts only after its `rejoin`.
    setHandler(defineSignal<[number]>(signals.expectRejoin), (index) => this.setRejoining(index, true));
    setHandler(defineSignal<[number]>(signals.rejoin), (index) => this.handleRejoin(index));
    setHandler(defineSignal<[Report]>(signals.report), (report) => this.handleReport(report));
    setHandler(defineSignal<[StoredBudget?]>(signals.retry), (budget) => {
      if (!state.cancelled) this.updateState({ retryWanted: true, budget: { ...state.budget, ...budget } });
    });
    setHandler(defineSignal<[number]>(signals.concurrency), (concurrency) => this.updateState({ concurrency }));
  }

  get isFinished(): boolean {
    return this.isIdle && this.waiting.size === 0 && !this.state.rejoining?.length && !this.hasPendingEvents;
  }

  get hasUnpublished(): boolean {
    return this.unpublished.items.length > 0 || this.unpublished.rejoined !== undefined;
  }

  /** Set if the job has `batchApi`, which a declared batch knows only once its items are collected. */
  get pool(): CallPool | undefined {
    return this.state.batchApiMillis ? this.callPool : undefined;
  }

  private get freeSlots(): number {
    return jobs.toConcurrency(this.state.concurrency) - this.running.size;
  }

  private get isIdle(): boolean {
    const { fresh, again } = this.state;
    return fresh.length + again.length + this.running.size + this.asking.size === 0;
  }

  /** Acts on every signal and outcome received since the previous call. */
  async advance(): Promise<void> {
    const { state } = this;
    this.hasPendingEvents = false;
    this.activeTime.setActive(true);
    if (state.retryWanted) await this.requeueFailedItems();
    this.grantPermits();
    await this.fillSlots();
    if (state.cancelled) this.cancelOpenItems();
    if (this.pool) await this.pool.advance({ isBusy: this.running.size > 0, isOverspent: Boolean(this.checkLimits()) });
    await this.publish();
    const isWaitingForBatches = this.running.size === 0 && this.pool?.isFull;
    this.activeTime.setActive(!this.isIdle && !isWaitingForBatches);
    if (state.parent && this.isIdle && this.waiting.size > 0 && !this.pool?.callCount) {
      const report: Report = { key: state.parent.key, serial: 0, spent: ZERO_USAGE, asking: true, idle: true };
      this.trackCommand(signalWorkflow(state.parent.id, signals.report, report));
      state.parent = undefined;
    }
  }

  async publish(): Promise<void> {
    const snapshot = jobs.createJobSnapshot(this.state, this.running.size, this.waiting.size);
    const record = { v: FORMAT_VERSION, snapshot, ...this.unpublished, manifest: this.newManifest };
    this.unpublished = createEmptyChanges();
    this.newManifest = undefined;
    await localActivities.recordJob(record);
  }

  exportState(): jobs.JobState {
    this.activeTime.flush();
    return {
      ...this.state,
      running: [...this.running],
      waiting: jobs.toRanges([...this.waiting]),
      asking: [...this.asking],
    };
  }

  /** Returns the handler of a poll's outcomes. It ignores those of items that have been retried since the poll began. */
  beginPoll(): (outcome: jobs.ItemOutcome) => void {
    const [{ round }, pollSerial] = [this.state, ++this.pollSerial];
    return (outcome) => {
      const isStale = round !== this.state.round || (this.retryPollSerials.get(outcome.index) ?? 0) >= pollSerial;
      if (isStale || this.children.has(outcome.index)) return;
      if (this.state.rejoining?.includes(outcome.index)) this.setRejoining(outcome.index, false);
      this.endItem(outcome);
    };
  }

  private isOpenItem(index: number): boolean {
    return [this.running, this.waiting, this.asking].some((items) => items.has(index));
  }

  private setRejoining(index: number, isRejoining: boolean): void {
    this.retryPollSerials.set(index, this.pollSerial);
    const others = this.state.rejoining?.filter((other) => other !== index) ?? [];
    this.updateState({ rejoining: isRejoining ? [...others, index] : others });
  }

  /** Takes back an item that `run.retry()` resumed. Its failure may be uncounted, counted, or already queued for a retry. */
  private handleRejoin(index: number): void {
    const { state, unpublished } = this;
    if (!this.isOpenItem(index)) {
      const again = jobs.removeIndex(state.again, index);
      if (jobs.countIndexes(again) === jobs.countIndexes(state.again)) state.ended.failed--;
      state.again = again;
      this.asking.set(index, 0);
    }
    this.children.delete(index);
    this.cancelSent.delete(index);
    this.dropStaleInputs();
    unpublished.items = unpublished.items.filter((outcome) => outcome.index !== index);
    unpublished.rejoined = [...(unpublished.rejoined ?? []), index];
    state.hasRejoinedItems = true;
    this.setRejoining(index, false);
  }

  /** The loaded input of an item that has rejoined is older than its run, so starting it could repeat a write. */
  private dropStaleInputs(): void {
    const queued = [...this.state.fresh, ...this.state.again];
    this.loaded = this.loaded.filter(({ index }) => queued.some(([start, end]) => start <= index && index < end));
  }

  private endItem({ spent, ...outcome }: jobs.ItemOutcome): void {
    const removals = [this.running, this.waiting, this.asking].map((items) => items.delete(outcome.index));
    this.children.delete(outcome.index);
    if (!removals.includes(true)) return;
    this.pool?.removeCall(outcome.index);
    this.state.ended[outcome.status === "cancelled" ? "failed" : outcome.status]++;
    this.unpublished.items.push(outcome);
    this.updateState({ usage: addUsage(this.state.usage, spent) });
  }

  private handleReport(report: Report): void {
    const { key, serial, spent, idle } = report;
    const index = Number(key);
    if (!this.isOpenItem(index)) return;
    this.pool?.acceptReport(report);
    if (idle) {
      this.running.delete(index);
      this.asking.delete(index);
      this.waiting.add(index);
    } else {
      this.waiting.delete(index);
      this.asking.set(index, serial);
    }
    this.updateState({ usage: addUsage(this.state.usage, spent) });
  }

  private updateState(change: Partial<jobs.JobState>): void {
    Object.assign(this.state, change);
    this.hasPendingEvents = true;
  }

  private checkLimits(): Failure | undefined {
    return checkBudget(this.state.budget, this.state.usage, this.activeTime.flush());
  }

  /** Starts a round, in which every failure published so far is retried. */
  private async requeueFailedItems(): Promise<void> {
    const { state } = this;
    await this.publish();
    const { failed: found, skipped } = await retryingActivities.findUnfinishedItems(state.round);
    const failed = (this.unpublished.rejoined ?? []).reduce(jobs.removeIndex, found);
    state.ended.failed -= jobs.countIndexes(failed);
    state.ended.skipped -= jobs.countIndexes(skipped);
    const [again, fresh] = [state.again.concat(failed), state.fresh.concat(skipped)];
    Object.assign(state, { again, fresh, round: state.round + 1, retryWanted: false, skipsOnEnd: undefined });
    await this.publish();
  }

  /** Resumed items have priority over new ones. */
  private grantPermits(): void {
    for (const [index, serial] of this.asking) {
      if (!this.running.has(index) && this.freeSlots <= 0) continue;
      this.running.add(index);
      this.asking.delete(index);
      // A cancelled batch resumes all its items, which with a permit would send their calls before they are cancelled.
      if (this.pool && this.state.cancelled) continue;
      const permit: Permit = { serial, overspent: this.checkLimits() };
      this.trackCommand(signalWorkflow(jobs.getItemRunId(this.id, index), signals.permit, permit));
    }
  }

  private async fillSlots(): Promise<void> {
    const { state } = this;
    for (let mayLoad = true; ;) {
      const ranges = state.fresh.length > 0 ? state.fresh : state.again;
      const [range] = ranges;
      if (!range || !state.manifest) return;
      if (state.cancelled || state.failure || this.checkLimits()) return this.skipRemainingItems();
      if (this.pool?.isFull) return;
      if (this.freeSlots <= 0) return;
      const free = this.getStartableCount();
      this.isAwaitingConfirmations = free <= 0;
      if (free <= 0) return;
      if (this.loaded[0]?.index !== range[0]) {
        // One load per step, so that large inputs cannot fill the history before continue-as-new is considered.
        if (!mayLoad) return this.updateState({});
        mayLoad = false;
        const again = ranges === state.again;
        // A failed item's retry input must be current when it starts, so load no more of those than can start now.
        const selected: jobs.Range = again ? [range[0], Math.min(range[1], range[0] + free)] : range;
        this.loaded = await retryingActivities.loadItems(state.manifest, state.agent, selected, again);
        if (again) this.dropStaleInputs();
        continue;
      }
      this.startItem(range[0], this.loaded.shift());
      if (++range[0] === range[1]) ranges.shift();
    }
  }

  private getStartableCount(): number {
    const commandCount = MAX_UNCONFIRMED_COMMANDS - this.unconfirmedCount;
    return commandCount < this.freeSlots && patched(patches.pacedStarts) ? commandCount : this.freeSlots;
  }

  private startItem(index: number, { input, outcome }: Partial<jobs.LoadedItem> = {}): void {
    this.running.add(index);
    if (outcome) this.endItem(outcome);
    if (!input) return;
    const parent = jobs.createItemLink(this.id, index, this.state.budget);
    const child = startChildRun(
      jobs.getItemRunId(this.id, index),
      { ...input, parent, priority: this.state.itemPriority ?? "low", batchDeadline: this.pool?.deadline },
      { parentClosePolicy: "ABANDON" },
    );
    this.children.set(index, child);
    this.trackCommand(child);
    void waitForChildOutcome(child).then((outcome) => {
      if (this.children.get(index) === child) this.endItem(jobs.toItemOutcome(index, outcome));
      // The item has rejoined since this failure.
      else this.updateState({ usage: addUsage(this.state.usage, outcome.unreported) });
    });
  }

  private skipRemainingItems(): void {
    const { fresh, again, ended } = this.state;
    ended.skipped += jobs.countIndexes(fresh);
    ended.failed += jobs.countIndexes(again);
    Object.assign(this.unpublished, { skipped: fresh.splice(0), stillFailed: again.splice(0) });
    this.loaded = [];
  }

  private cancelOpenItems(): void {
    for (const index of this.waiting) {
      if (this.running.size >= MAX_CONCURRENT_CANCELLATIONS) break;
      this.waiting.delete(index);
      this.running.add(index);
    }
    // A child that Temporal has not started yet cannot be cancelled.
    if (this.unconfirmedCount > 0) return;
    for (const index of this.running) {
      if (!this.cancelSent.has(index)) this.trackCommand(cancelWorkflow(jobs.getItemRunId(this.id, index)));
      this.cancelSent.add(index);
    }
  }

  private trackCommand(request: Promise<unknown>): void {
    const markConfirmed = (): void => {
      if (--this.unconfirmedCount === 0 && this.state.cancelled) this.hasPendingEvents = true;
      // Not before half are confirmed, because each step adds a record to history.
      if (this.isAwaitingConfirmations && this.unconfirmedCount <= MAX_UNCONFIRMED_COMMANDS / 2) {
        this.isAwaitingConfirmations = false;
        this.hasPendingEvents = true;
      }
    };
    this.unconfirmedCount++;
    request.then(markConfirmed, markConfirmed);
  }
}

const createEmptyChanges = (): Pick<jobs.JobRecord, "items" | "skipped" | "stillFailed" | "rejoined"> => ({
  items: [],
  skipped: [],
  stillFailed: [],
});
