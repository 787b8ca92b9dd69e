import { LRUCache } from "lru-cache";
import { formatDuration } from "../../protocol/time.js";
import type { StorageError, StorageObserver, StorageOperation } from "../../store/blob-store.js";

const LOG_INTERVAL_MS = 30_000;

/** Writes at most one line to stderr in each `LOG_INTERVAL_MS`, and counts the lines that it omits. */
export class RateLimitedLog {
  private nextLineTime = 0;
  private omittedCount = 0;

  /** Returns whether `line` was written. */
  writeLine(line: string): boolean {
    if (performance.now() < this.nextLineTime) {
      this.omittedCount++;
      return false;
    }
    console.error(this.omittedCount > 0 ? `${line} (${this.omittedCount} similar lines omitted.)` : line);
    [this.nextLineTime, this.omittedCount] = [performance.now() + LOG_INTERVAL_MS, 0];
    return true;
  }
}

/** Logs a worker's failed `storage` operations, and their recovery. */
export class StorageLog implements StorageObserver {
  private readonly logs = { put: new RateLimitedLog(), get: new RateLimitedLog() };
  private readonly outages = new Map<StorageOperation, { startTime: number; isLogged: boolean }>();
  private readonly unreadableKeys = new LRUCache<string, true>({ max: 1000 });

  onFailure({ operation, reference, message }: StorageError): void {
    if (operation === "get") this.unreadableKeys.set(reference.key, true);
    const outage = this.outages.getOrInsert(operation, { startTime: Date.now(), isLogged: false });
    if (this.logs[operation].writeLine(`${message} The work that needs it waits, and is retried.`))
      outage.isLogged = true;
  }

  onSuccess(operation: StorageOperation, key: string): void {
    // A get of another blob says nothing about one that is missing.
    if (operation === "get" && !this.unreadableKeys.delete(key)) return;
    const outage = this.outages.get(operation);
    this.outages.delete(operation);
    if (!outage?.isLogged) return;
    const duration = formatDuration(Date.now() - outage.startTime);
    console.error(`\`storage\` has recovered: a ${operation} succeeded, ${duration} after the first failure.`);
  }
}
