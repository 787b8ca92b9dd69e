import { condition } from "@temporalio/workflow";
import type { HistoryMonitor } from "../run/history-monitor.js";
import type { StopController } from "../run/stop-controller.js";

/**
 * Decides when a run continues as new in mid-turn, which a turn with a wait needs, because that can last for months.
 * The turn's unfinished calls must all be carried to the next execution together, so each parks until all have.
 */
export class TurnRollover {
  /** Every unfinished call is being carried. */
  isCommitted = false;
  private callCount = 0;
  /** The calls that are in a suspension that can `park`. */
  private carriableCount = 0;
  private parkedCount = 0;
  private hasWait = false;

  constructor(
    private readonly history: HistoryMonitor,
    private readonly stop: StopController,
  ) {}

  /** Whether a suspended call should `park`. */
  get isDue(): boolean {
    const { hasWait, carriableCount, callCount, stop, history } = this;
    return (
      this.isCommitted || (hasWait && carriableCount === callCount && !stop.isStopped && history.shouldContinueAsNew())
    );
  }

  beginCalls(callCount: number): void {
    Object.assign(this, { callCount, hasWait: false, isCommitted: false });
  }

  endCall(): void {
    this.callCount--;
  }

  /** Call when a suspension that can `park` begins. A 0.1.0 history has no wait, so it never rolls over in mid-turn. */
  beginSuspension(type: "approval" | "key" | "wait"): void {
    this.carriableCount++;
    this.hasWait ||= type === "wait";
  }

  endSuspension(): void {
    this.carriableCount--;
  }

  /** Resolves with `true` if the call must be carried, or with `false` if another call has prevented the rollover. */
  async park(): Promise<boolean> {
    this.parkedCount++;
    await condition(() => {
      this.isCommitted ||= this.isDue && this.parkedCount === this.callCount;
      return this.isCommitted || !this.isDue;
    });
    this.parkedCount--;
    return this.isCommitted;
  }
}
