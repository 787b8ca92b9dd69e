import type { Limiter, QueuedCall } from "./gate.js";
import { HoldTime } from "./hold-time.js";

/** A worker that only runs batches has no use for a reserve. */
const RESERVE_DURATION_MS = 60 * 60_000;

/** Keeps a tenth of a worker's activity slots from low-priority calls. */
export class ReservedSlots implements Limiter {
  private readonly holdTime = new HoldTime();
  private readonly sharedCount: number;
  private reservedUntil = 0;

  constructor(concurrency: number) {
    this.sharedCount = Math.max(1, Math.floor(concurrency * 0.9));
  }

  getStartTime({ priority }: QueuedCall): number | undefined {
    const isReserved = this.holdTime.inFlightCount >= this.sharedCount && performance.now() < this.reservedUntil;
    return priority === "low" && isReserved ? undefined : 0;
  }

  start({ priority }: QueuedCall): () => void {
    if (priority !== "low") this.reservedUntil = performance.now() + RESERVE_DURATION_MS;
    return this.holdTime.start();
  }

  estimateInterval(): number {
    return this.holdTime.estimateMs / this.sharedCount;
  }
}
