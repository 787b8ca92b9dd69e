import { HEARTBEAT_TIMEOUT_MS, REPORT_GRACE_MS } from "../../protocol/liveness.js";

/** The monotonic clock stops while a machine is suspended, and the wall clock can be set back, so both are checked. */
export type Instant = [monotonic: number, wall: number];

export const getInstant = (): Instant => [Number(process.hrtime.bigint() / 1_000_000n), Date.now()];

/** A body starts only with this much of its lease left, so that it is well under way before the activity can time out. */
const START_MARGIN_MS = REPORT_GRACE_MS + HEARTBEAT_TIMEOUT_MS / 2;

/** The earliest time at which the workflow can give an attempt up. In shared memory, for a thread that never yields. */
export class LeaseClock {
  constructor(readonly shared: BigInt64Array = new BigInt64Array(new SharedArrayBuffer(16))) {}

  get mayStart(): boolean {
    return this.remainingMs > START_MARGIN_MS;
  }

  get isExpired(): boolean {
    return this.remainingMs <= 0;
  }

  /** `sentAt` is from before the acknowledged request was sent, because its response may have been delayed. */
  extend(sentAt: Instant, durationMs: number): void {
    for (const [index, time] of sentAt.entries()) {
      const deadline = BigInt(time + durationMs);
      if (deadline > Atomics.load(this.shared, index)) Atomics.store(this.shared, index, deadline);
    }
  }

  private get remainingMs(): number {
    return Math.min(...getInstant().map((now, index) => Number(Atomics.load(this.shared, index)) - now));
  }
}
