import type { JobRecord } from "../protocol/job.js";

/** Omits from a job's outcomes the failures that `run.retry()` has superseded. Give it every record, in order. */
export class ItemRetryFilter<Outcome extends { index: number; status: string }> {
  /** By item index, the position of the last record that lists the item as `rejoined`. */
  private readonly lastRejoinPositions = new Map<number, number>();
  /** The items that were about to rejoin. Each one's failure is deferred until it is known whether it did. */
  private readonly deferred: Map<number, Outcome | undefined>;
  private scannedCount = 0;
  private position = 0;

  constructor(rejoining: number[] = []) {
    this.deferred = new Map(rejoining.map((index) => [index, undefined]));
  }

  /** Reads the records that are already stored, because a retry comes after the failure that it supersedes. */
  async scan(records: AsyncIterable<{ record: JobRecord }>): Promise<void> {
    for await (const { record } of records) {
      for (const index of record.rejoined ?? []) this.lastRejoinPositions.set(index, this.scannedCount);
      this.scannedCount++;
    }
  }

  *filter({ rejoined = [], snapshot }: JobRecord, outcomes: Iterable<Outcome>): Generator<Outcome> {
    const { deferred } = this;
    const position = this.position++;
    for (const index of rejoined) if (deferred.has(index)) deferred.set(index, undefined);
    for (const outcome of outcomes) {
      const { index, status } = outcome;
      if (position < (this.lastRejoinPositions.get(index) ?? 0)) continue;
      if (deferred.has(index)) deferred.set(index, status === "completed" ? undefined : outcome);
      if (!deferred.has(index) || status === "completed") yield outcome;
    }
    if (position >= this.scannedCount) yield* this.flush(snapshot.rejoining);
  }

  /** Yields the deferred failures, except those of the items in `rejoining`. */
  *flush(rejoining: number[] = []): Generator<Outcome> {
    for (const [index, outcome] of this.deferred) {
      if (rejoining.includes(index)) continue;
      this.deferred.delete(index);
      if (outcome) yield outcome;
    }
  }
}
