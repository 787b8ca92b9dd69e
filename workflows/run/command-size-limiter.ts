import { CancellationScope, sleep } from "@temporalio/workflow";
import { getJsonByteLength } from "../../protocol/json.js";
import { limits } from "../../protocol/limits.js";

/** Spreads large commands over several workflow tasks, because Temporal terminates a run that sends 4 MB from one. */
export class CommandSizeLimiter {
  private usedBytes = 0;
  private nextTask?: Promise<void>;

  /** Resolves, in call order, once `payload` fits in the current workflow task. */
  async reserveBytes(payload: unknown): Promise<void> {
    const bytes = getJsonByteLength(payload);
    while (this.nextTask || (this.usedBytes > 0 && this.usedBytes + bytes > limits.perTask)) {
      this.nextTask ??= CancellationScope.nonCancellable(() => sleep(1)).then(() => {
        this.nextTask = undefined;
        this.usedBytes = 0;
      });
      await this.nextTask;
    }
    this.usedBytes += bytes;
  }

  /** Call when the current workflow task is known to be ending. */
  reset(): void {
    this.usedBytes = 0;
  }
}
