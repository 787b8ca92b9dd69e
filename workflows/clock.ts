import { CancellationScope, defineSignal, setHandler, sleep } from "@temporalio/workflow";
import { signals } from "../protocol/stored-names.js";
import { localActivities } from "./activities.js";

/** Implements a test engine's `advanceTime`. Time stays real, and each deadline moves earlier instead. */
export class Clock {
  /** The total by which this execution has been advanced. */
  advancedMillis = 0;
  private readonly listeners = new Set<(millis: number) => unknown>();

  constructor() {
    setHandler(
      defineSignal<[number]>(signals.advanceTime),
      (millis) => void CancellationScope.nonCancellable(() => this.advance(millis)),
    );
  }

  /** Returns a function that removes `listener`. */
  onAdvance(listener: (millis: number) => unknown): () => void {
    this.listeners.add(listener);
    return () => void this.listeners.delete(listener);
  }

  /** Real time plus `advancedMillis`, for measuring what remains of a delay. */
  get now(): number {
    return Date.now() + this.advancedMillis;
  }

  /** Sleeps, and cancels the current scope if time is advanced. Not `async`: an extra microtask would break replay. */
  sleepUntilAdvanced(millis: number): Promise<void> {
    const scope = CancellationScope.current();
    const removeListener = this.onAdvance(() => scope.cancel());
    const sleeping = sleep(millis);
    sleeping.then(removeListener, removeListener);
    return sleeping;
  }

  private async advance(millis: number): Promise<void> {
    if (!(millis > 0 && (await localActivities.confirmTimeAdvance()))) return;
    this.advancedMillis += millis;
    for (const listener of [...this.listeners]) listener(millis);
  }
}
