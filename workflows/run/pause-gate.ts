import { condition } from "@temporalio/workflow";
import type { RunState } from "../../protocol/run.js";
import type { Journal } from "./journal.js";
import type { ParentChannel, PermitPurpose } from "./parent-channel.js";
import type { StatusPublisher } from "./status-publisher.js";
import type { StopController } from "./stop-controller.js";

/** Owns `state.paused`, and blocks new work while the run is paused or lacks a permit. */
export class PauseGate {
  /** Awaited before new work, so that `run.resumed` precedes it in the journal. */
  private changeRecorded?: Promise<void>;

  constructor(
    private readonly state: Pick<RunState, "paused">,
    private readonly journal: Journal,
    private readonly status: StatusPublisher,
    private readonly parent: ParentChannel,
    private readonly stop: StopController,
  ) {}

  get isPaused(): boolean {
    return this.state.paused;
  }

  /** A stop request overrides a pause. */
  get isBlocking(): boolean {
    return this.state.paused && !this.stop.isStopped;
  }

  setPaused(isPaused: boolean): void {
    if (isPaused === this.state.paused) return;
    this.state.paused = isPaused;
    this.changeRecorded = this.journal.record({ type: isPaused ? "run.paused" : "run.resumed" });
  }

  /** Resolves once the run is not paused and has any permit that it needs, or is stopped. */
  async waitUntilRunnable(purpose: PermitPurpose): Promise<void> {
    do {
      if (this.isBlocking) await this.status.trackBlockedTask(() => condition(() => !this.isBlocking));
      await this.changeRecorded;
      await this.parent.waitForPermit(purpose);
    } while (this.isBlocking);
  }
}
