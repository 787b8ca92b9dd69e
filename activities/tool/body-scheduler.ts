import { setTimeout as sleep } from "node:timers/promises";

/** How long bodies may start back to back before the event loop gets a turn. */
const SLICE_MS = 50;
/** Long enough for due heartbeats to be encoded and sent, which takes several turns of the event loop. */
const PAUSE_MS = 10;

/** Starts tool bodies so that many short synchronous ones cannot starve heartbeats. */
export class BodyScheduler {
  private sliceStartedAt?: number;
  private pause?: Promise<void>;

  /** Calls `startBody` synchronously after the check, so that no other body can run in between. */
  async run<T>(startBody: () => T): Promise<Awaited<T>> {
    while (this.pause || this.isSliceOver) await this.startPause();
    if (this.sliceStartedAt === undefined) {
      this.sliceStartedAt = performance.now();
      setImmediate(() => (this.isSliceOver ? this.startPause() : this.endSlice()));
    }
    return await startBody();
  }

  private get isSliceOver(): boolean {
    return this.sliceStartedAt !== undefined && performance.now() - this.sliceStartedAt > SLICE_MS;
  }

  private startPause(): Promise<void> {
    this.pause ??= sleep(PAUSE_MS).then(() => {
      this.pause = undefined;
      this.endSlice();
    });
    return this.pause;
  }

  private endSlice(): void {
    this.sliceStartedAt = undefined;
  }
}
