// A job's side of `batchApi`.
import { sleep, startChild, uuid4, workflowInfo } from "@temporalio/workflow";
import type { ModelBatchInput, PooledCall, PoolState } from "../../protocol/batch-api.js";
import { addUsage, checkBudget, scaleUsage, type Usage, ZERO_USAGE } from "../../protocol/budget.js";
import { FORMAT_VERSION } from "../../protocol/format-version.js";
import { countIndexes, type JobState, removeIndex, toRanges } from "../../protocol/job.js";
import { limits } from "../../protocol/limits.js";
import type { Report } from "../../protocol/run.js";
import { workflowTypes } from "../../protocol/stored-names.js";
import { getBackoffDelay } from "../../protocol/time.js";
import { retryingActivities } from "../activities.js";
import { cancelWorkflow } from "../children.js";
import { hasPassed } from "../suspension/suspension.js";

/** A batch that is not full is submitted once no item has run for `idle`, or its oldest call has waited for `max`. */
const LINGER_MS = { idle: 2000, max: 5 * 60_000 };

/** About 2 minutes, so that a provider that does not respond cannot keep a job open. */
const MAX_CLOSE_POLLS = 30;

const sumEstimates = (calls: PooledCall[]): Usage =>
  calls.reduce((sum, { estimate }) => addUsage(sum, estimate), ZERO_USAGE);

/** Collects the model calls of a job's items, and starts a workflow for each batch of them. */
export class CallPool {
  private lastBusyAt = Date.now();
  private timerAt = Infinity;

  constructor(
    private readonly job: JobState,
    private readonly requestAdvance: () => void,
  ) {}

  /** In epoch milliseconds. */
  get deadline(): number {
    return Date.parse(this.job.startedAt ?? "") + (this.job.batchApiMillis ?? 0);
  }

  get callCount(): number {
    return this.state.batches.reduce((sum, { indexes }) => sum + countIndexes(indexes), this.state.queue.length);
  }

  /** Whether new items must wait for the calls in flight, which may cost less than their estimates. */
  get isFull(): boolean {
    const { openCalls, openCallsWithBudget } = limits.batchApi;
    if (Object.keys(this.job.budget).length === 0) return this.callCount >= openCalls;
    const projected = addUsage(this.committedUsage, sumEstimates(this.state.queue));
    return this.callCount >= openCallsWithBudget || !this.isWithinBudget(projected);
  }

  private get state(): PoolState {
    this.job.pool ??= { queue: [], queuedAt: 0, batches: [] };
    return this.job.pool;
  }

  /** What the job has spent, plus the estimates of the calls that it has submitted. */
  private get committedUsage(): Usage {
    return this.state.batches.reduce(
      (sum, { indexes, estimate }) => addUsage(sum, scaleUsage(estimate, countIndexes(indexes))),
      this.job.usage,
    );
  }

  acceptReport({ key, spent, call }: Report): void {
    if (call || spent.turns > 0) this.removeCall(Number(key));
    if (!call) return;
    this.lastBusyAt = Date.now();
    if (this.state.queue.push(call) === 1) this.state.queuedAt = Date.now();
  }

  removeCall(index: number): void {
    this.state.queue = this.state.queue.filter((call) => call.index !== index);
    const batch = this.state.batches.find(({ indexes }) =>
      indexes.some(([start, end]) => start <= index && index < end),
    );
    if (batch) batch.indexes = removeIndex(batch.indexes, index);
  }

  /** `isBusy` means that running items may add calls. */
  async advance({ isBusy, isOverspent }: { isBusy: boolean; isOverspent: boolean }): Promise<void> {
    const { state } = this;
    if (isBusy) this.lastBusyAt = Date.now();
    await this.cancelUnusedBatches();
    while (state.queue.length > 0 && !this.job.cancelled) {
      // A batch whose deadline has passed submits nothing, and only resumes its items.
      if (isOverspent || hasPassed(this.deadline)) {
        await this.startBatch(state.queue.length, 0);
        continue;
      }
      const { count, isFull } = this.measureNextBatch();
      if (count === 0) return this.scheduleAdvance(this.deadline);
      const dueAt = Math.min(state.queuedAt + LINGER_MS.max, isBusy ? Infinity : this.lastBusyAt + LINGER_MS.idle);
      if (!isFull && !hasPassed(dueAt)) return this.scheduleAdvance(Math.min(dueAt, this.deadline));
      await this.startBatch(count, this.deadline);
    }
  }

  /** The only worker may exit when the job closes. This polls, because a batch may be an earlier execution's child. */
  async waitForCancelledBatches(): Promise<void> {
    let pollCount = 0;
    for (const id of this.state.closingIds?.splice(0) ?? []) {
      while (pollCount < MAX_CLOSE_POLLS && (await retryingActivities.isJobOpen(id)))
        await sleep(getBackoffDelay(++pollCount, 250, 5000));
    }
  }

  private isWithinBudget(usage: Usage): boolean {
    return checkBudget(this.job.budget, usage, 0) === undefined;
  }

  /** How many queued calls fit in one batch and in the budget. */
  private measureNextBatch(): { count: number; isFull: boolean } {
    let [usage, bytes, count] = [this.committedUsage, 0, 0];
    for (const call of this.state.queue) {
      bytes += call.bytes;
      if (count > 0 && bytes > limits.batchApi.bytes) return { count, isFull: true };
      if (!this.isWithinBudget(usage)) break;
      if (++count === limits.batchApi.calls) return { count, isFull: true };
      usage = addUsage(usage, call.estimate);
    }
    return { count, isFull: false };
  }

  private async startBatch(count: number, deadline: number): Promise<void> {
    const calls = this.state.queue.splice(0, Math.min(count, limits.batchApi.calls));
    const id = `model-batch.${uuid4()}`;
    // The mean of `turns` must be exact, and 49 * (1 / 49) is less than 1.
    const estimate = { ...scaleUsage(sumEstimates(calls), 1 / calls.length), turns: 1 };
    this.state.batches.push({ id, indexes: toRanges(calls.map(({ index }) => index)), estimate });
    this.state.queuedAt = Date.now();
    const jobId = workflowInfo().workflowId;
    const input: ModelBatchInput = { v: FORMAT_VERSION, jobId, agent: this.job.agent, calls, deadline };
    await startChild(workflowTypes.modelBatch, { workflowId: id, args: [input], parentClosePolicy: "ABANDON" });
  }

  /** Cancelling a batch that has delivered its answers has no effect. */
  private async cancelUnusedBatches(): Promise<void> {
    const unused = this.state.batches.filter(({ indexes }) => this.job.cancelled || indexes.length === 0);
    this.state.batches = this.state.batches.filter((batch) => !unused.includes(batch));
    if (unused.length > 0) this.state.closingIds = unused.map(({ id }) => id);
    await Promise.all(unused.map(({ id }) => cancelWorkflow(id)));
  }

  private scheduleAdvance(time: number): void {
    if (time >= this.timerAt) return;
    this.timerAt = time;
    void sleep(time - Date.now()).then(() => {
      if (this.timerAt === time) this.timerAt = Infinity;
      this.requestAdvance();
    });
  }
}
