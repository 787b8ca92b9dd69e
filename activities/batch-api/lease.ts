// Fences a submission. The SDK's heartbeats are fire-and-forget, so a worker that has lost contact would go on to submit.
import { SUBMISSION_HEARTBEAT_TIMEOUT_MS } from "../../protocol/batch-api.js";
import { HEARTBEAT_INTERVAL_MS } from "../../protocol/liveness.js";
import { isNotFound } from "../../store/connection.js";
import type { Store } from "../../store/store.js";
import { getInstant, LeaseClock } from "../tool/lease-clock.js";

/** `signal` aborts once the activity may have timed out, but not at a shutdown, which would make the outcome unknown. */
export async function acquireSubmissionLease(
  { connection, service, namespace }: Store,
  taskToken: Uint8Array,
): Promise<Disposable & { signal: AbortSignal }> {
  const [clock, controller] = [new LeaseClock(), new AbortController()];
  async function renewLease(): Promise<void> {
    const sentAt = getInstant();
    try {
      await connection.withDeadline(Date.now() + SUBMISSION_HEARTBEAT_TIMEOUT_MS, () =>
        service.recordActivityTaskHeartbeat({ namespace, taskToken }),
      );
      clock.extend(sentAt, SUBMISSION_HEARTBEAT_TIMEOUT_MS);
    } catch (error) {
      if (isNotFound(error)) controller.abort();
    }
  }
  await renewLease();
  if (clock.isExpired) controller.abort();
  const timer = setInterval(() => (clock.isExpired ? controller.abort() : void renewLease()), HEARTBEAT_INTERVAL_MS);
  return { signal: controller.signal, [Symbol.dispose]: () => clearInterval(timer) };
}
