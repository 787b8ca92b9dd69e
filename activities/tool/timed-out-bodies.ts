import { withTimeout } from "../../protocol/timeout.js";
import type { Fact } from "../../protocol/tool-call.js";

/** A body that has run for this many times its `timeout` is assumed to hang. */
const TIMEOUT_MULTIPLE = 10;
const MAX_WAIT_MS = 60_000;

/** The bodies of writes that outlived their timeout. Exiting would interrupt them, or lose their results. */
export class TimedOutBodies {
  /** By running body: the time until which it is awaited, on the `performance.now()` clock. */
  private readonly deadlines = new Map<Promise<Fact>, number>();
  private readonly deliveries = new Set<Promise<void>>();

  /** Calls `deliverFact` when `body` ends. */
  addBody(body: Promise<Fact>, timeoutMs: number, deliverFact: (fact: Fact) => Promise<void>): void {
    for (const [earlierBody, deadline] of this.deadlines)
      if (deadline < performance.now()) this.deadlines.delete(earlierBody);
    this.deadlines.set(body, performance.now() + (TIMEOUT_MULTIPLE - 1) * timeoutMs);
    void body.then((fact) => {
      this.deadlines.delete(body);
      const delivery = deliverFact(fact).finally(() => this.deliveries.delete(delivery));
      this.deliveries.add(delivery);
    });
  }

  async waitForDeliveries(): Promise<void> {
    const bodyWaits = this.deadlines
      .entries()
      .map(([body, deadline]) =>
        withTimeout<unknown>(body, Math.min(Math.max(deadline - performance.now(), 0), MAX_WAIT_MS), () => {}),
      );
    await Promise.allSettled(bodyWaits);
    await withTimeout<unknown>(Promise.allSettled(this.deliveries), MAX_WAIT_MS, () => {});
  }
}
