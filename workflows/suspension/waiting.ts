import type { PendingToolCall } from "../../protocol/tool-call.js";
import type { WaitEnd } from "../../protocol/wait.js";
import type { RunParts } from "../run/components.js";
import { hasPassed, waitUntil } from "./suspension.js";

export type WaitResult = WaitEnd | "stopped" | "carried";

/** What every kind of wait does about a stop request, a pause, a steering message and continue-as-new. */
export class Waiting {
  /** Resolves once every queue has stored that the wait is over. */
  released?: Promise<void>;

  constructor(
    private readonly run: RunParts<"stop" | "pause" | "mailbox" | "rollover">,
    private readonly call: PendingToolCall,
  ) {}

  /** A message interrupts a call once, so that a `resume` which waits again is not interrupted forever. */
  get isInterrupted(): boolean {
    const { plan, interruptedBy } = this.call;
    const { hasSteering, lastSteeringId = interruptedBy ?? "" } = this.run.mailbox;
    return plan.effect === "read" && hasSteering && lastSteeringId !== interruptedBy;
  }

  acceptInterruption(): WaitEnd {
    this.call.interruptedBy = this.run.mailbox.lastSteeringId ?? "";
    return { type: "interrupted" };
  }

  /** Resolves with `undefined` once the run is not paused, unless something ends the wait first. */
  async waitWhilePaused(): Promise<WaitResult | undefined> {
    const { stop, pause, rollover } = this.run;
    for (;;) {
      if (rollover.isDue && (await rollover.park())) return "carried";
      if (!pause.isBlocking) return stop.isStopped ? "stopped" : undefined;
      await waitUntil(() => rollover.isDue || !pause.isBlocking);
    }
  }

  /** Resolves with `undefined` once `isReady` or the deadline has passed, unless something else happens first. */
  async waitUntil(isReady: () => boolean, getDeadline: () => number): Promise<WaitResult | "paused" | undefined> {
    const { stop, pause, rollover } = this.run;
    for (;;) {
      if (rollover.isDue && (await rollover.park())) return "carried";
      if (stop.isStopped) return "stopped";
      if (pause.isPaused) return "paused";
      const deadline = getDeadline();
      if (isReady() || hasPassed(deadline)) return undefined;
      if (this.isInterrupted) return this.acceptInterruption();
      const hasChanged = (): boolean =>
        rollover.isDue || stop.isStopped || pause.isPaused || getDeadline() !== deadline;
      await waitUntil(() => hasChanged() || isReady() || this.isInterrupted, deadline);
    }
  }
}
