import { CancellationScope } from "@temporalio/workflow";
import type { Failure } from "../../protocol/errors.js";

/** Unwinds the run loop after a stop request. */
export class RunStoppedError extends Error {}

/** Which stop requests interrupt an operation: every failure, or only cancellation. */
type Trigger = "failure" | "cancel";

/** Owns a run's stop request. Once there is one, no new work starts. */
export class StopController {
  private requested?: Failure;
  private readonly scopes = new Map<CancellationScope, Trigger>();

  get failure(): Failure | undefined {
    return this.requested;
  }

  get isStopped(): boolean {
    return this.requested !== undefined;
  }

  get isCancelled(): boolean {
    return this.requested?.code === "cancelled";
  }

  /** The first failure is kept, except that cancellation replaces any other. */
  request(failure: Failure): void {
    if (!this.requested || failure.code === "cancelled") this.requested = failure;
    for (const [scope, trigger] of this.scopes) if (trigger === "failure" || this.isCancelled) scope.cancel();
  }

  /** Requests a stop if `failure` is given, then throws if the run is stopped. */
  throwIfStopped(failure?: Failure): void {
    if (failure) this.request(failure);
    if (this.requested) throw new RunStoppedError();
  }

  /** For a session, which stays open after a failed answer. */
  clear(): void {
    this.requested = undefined;
  }

  async runInterruptible<T>(trigger: Trigger, operation: () => Promise<T>): Promise<T> {
    const scope = new CancellationScope();
    this.scopes.set(scope, trigger);
    try {
      return await scope.run(operation);
    } finally {
      this.scopes.delete(scope);
    }
  }
}
