import type { WaitSummary } from "../../protocol/wait.js";

const SHOWN_WAIT_COUNT = 3;
/** A tool may wait for a different key on every poll. */
const MAX_SHOWN_TARGETS = 20;

/** Counts one call's waits, and selects those to show, because a tool can poll thousands of times. */
export class WaitHistory {
  waitCount = 0;
  hiddenCount = 0;
  /** Whether the latest wait is the call's first with its type and keys. */
  hasNewTarget = false;
  private readonly targets = new Set<string>();

  get isLatestShown(): boolean {
    return this.hasNewTarget || this.waitCount <= SHOWN_WAIT_COUNT;
  }

  addWait({ type, keys }: WaitSummary): void {
    const target = JSON.stringify([type, keys]);
    this.waitCount++;
    this.hasNewTarget = this.targets.size < MAX_SHOWN_TARGETS && !this.targets.has(target);
    if (this.hasNewTarget) this.targets.add(target);
    if (!this.isLatestShown) this.hiddenCount++;
  }
}
