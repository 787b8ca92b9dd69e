import { type Budget, type StoredBudget, toStoredBudget } from "../protocol/budget.js";
import { PerdureError } from "../protocol/errors.js";
import { type ItemResult, type JobProgress, type StoredItem, toConcurrency } from "../protocol/job.js";
import { signals } from "../protocol/stored-names.js";
import { waitForCloseEvent } from "../store/history.js";
import { getJobInfo, type JobSummary, readItems, readResults, readSnapshot, summarizeJob } from "../store/jobs.js";
import { cancelWorkflow, signalWorkflow } from "../store/requests.js";
import { restartJob } from "../store/restart-job.js";
import { type ExecutionInfo, isOpen, toExecution } from "../store/runs.js";
import type { Store } from "../store/store.js";

/** A handle on one batch of items. Reading it needs no worker. */
export class Job<Output = unknown> {
  constructor(
    private readonly store: Store,
    readonly id: string,
  ) {}

  async describe(): Promise<JobSummary> {
    return summarizeJob(this.store, await getJobInfo(this.store, this.id));
  }

  async progress(): Promise<JobProgress> {
    return (await readSnapshot(this.store, this.id)).progress;
  }

  /** The items that the job was given, in order. */
  items(): AsyncGenerator<StoredItem> {
    return readItems(this.store, this.id);
  }

  /** One outcome for each item, in order of completion, until the job ends. With `follow: false`, only those so far. */
  results({
    follow = true,
    signal,
  }: {
    follow?: boolean;
    signal?: AbortSignal;
  } = {}): AsyncGenerator<ItemResult<Output>> {
    const results = readResults(this.store, this.id, { follow });
    return this.store.iterateWithSignal(signal, results) as AsyncGenerator<ItemResult<Output>>;
  }

  /** Waits for the job to end with any status. */
  ended({ signal }: { signal?: AbortSignal } = {}): Promise<JobSummary> {
    return this.store.withSignal(signal, async () => {
      await getJobInfo(this.store, this.id);
      await waitForCloseEvent(this.store, { id: this.id });
      return this.describe();
    });
  }

  /** Resumes failed items from their last step, and starts skipped ones. `budget` replaces the limits that it names. */
  async retryFailed(options: { budget?: Budget } = {}): Promise<void> {
    const budget = toStoredBudget(options.budget);
    for (;;) {
      const info = await getJobInfo(this.store, this.id);
      if (!isOpen(info)) {
        if (await this.restartForRetry(info, budget)) return;
      } else if ((await readSnapshot(this.store, this.id)).cancelled) {
        await waitForCloseEvent(this.store, toExecution(info));
      } else if (await signalWorkflow(this.store, this.id, signals.retry, budget)) return;
    }
  }

  /** Changes the number of concurrent items. Running items are not interrupted. */
  async setConcurrency(concurrency: number): Promise<void> {
    await getJobInfo(this.store, this.id);
    await signalWorkflow(this.store, this.id, signals.concurrency, toConcurrency(concurrency));
  }

  /** Cancels the items that have started, and skips the rest. Has no effect on an ended job. */
  async cancel(): Promise<void> {
    await getJobInfo(this.store, this.id);
    await cancelWorkflow(this.store, this.id);
  }

  /** Resolves with `false` if another caller has just restarted the closed job `info`. */
  private async restartForRetry(info: ExecutionInfo, budget: StoredBudget): Promise<boolean> {
    const outcome = await restartJob(this.store, info, (state) =>
      state.manifest && state.ended.failed + state.ended.skipped === 0
        ? undefined
        : { retryWanted: true, failure: undefined, budget: { ...state.budget, ...budget } },
    );
    if (outcome !== "terminated") return outcome === "done";
    throw new PerdureError(
      "conflict",
      `Job "${this.id}" was terminated in Temporal. Retry its runs one by one instead.`,
    );
  }
}
