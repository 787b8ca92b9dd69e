import { Context } from "@temporalio/activity";
import type { Heartbeat } from "../protocol/events.js";
import { BUSY_WORKER, getHeartbeatInterval } from "../protocol/liveness.js";

/** What an attempt needs from the activity that it runs in. */
export type ActivityLink = Pick<HeartbeatSender, "signal" | "isShutdown" | "sendDetails">;

/** Each activity's latest heartbeat, so that a later sender for the same activity keeps its details and its schedule. */
const latestHeartbeats = new WeakMap<Context, { details: Heartbeat | undefined; sentAt: number }>();

const activeSenders = new Set<HeartbeatSender>();

export const isWorkerBusy = (): boolean => activeSenders.size >= BUSY_WORKER.activityCount;

/** The first interval after a cancellation request. It doubles, because the server may not have stored the request yet. */
const EXPEDITED_INTERVAL_MS = 50;

/** Cancellation arrives in a heartbeat's response, so this makes the activities of `execution` in this process send one early. */
export function expediteHeartbeats(execution: string): void {
  for (const sender of activeSenders) if (sender.execution === execution) sender.expedite();
}

/** Sends an activity's heartbeats, whose details also carry live events to subscribers. */
export class HeartbeatSender {
  private readonly context = Context.current();
  readonly execution: string | undefined = this.context.info.workflowExecution?.runId;
  private readonly intervalMs = getHeartbeatInterval(this.context.info.heartbeatTimeoutMs);
  private readonly latest = latestHeartbeats.getOrInsert(this.context, {
    details: this.context.info.heartbeatDetails,
    sentAt: performance.now(),
  });
  private timer?: NodeJS.Timeout;

  constructor() {
    activeSenders.add(this);
    this.scheduleHeartbeat(this.latest.sentAt + this.intervalMs - performance.now(), this.intervalMs);
  }

  /** Initially the previous attempt's last details. */
  get details(): Heartbeat | undefined {
    return this.latest.details;
  }

  get signal(): AbortSignal {
    return this.context.cancellationSignal;
  }

  /** Whether the signal means only that this worker is shutting down. */
  get isShutdown(): boolean {
    return this.context.cancellationDetails?.workerShutdown === true;
  }

  sendDetails(details: Heartbeat | undefined): void {
    Object.assign(this.latest, { details, sentAt: performance.now() });
    this.context.heartbeat(details);
  }

  expedite(): void {
    this.scheduleHeartbeat(EXPEDITED_INTERVAL_MS, 2 * EXPEDITED_INTERVAL_MS);
  }

  stop(): void {
    activeSenders.delete(this);
    clearTimeout(this.timer);
  }

  private scheduleHeartbeat(delayMs: number, nextDelayMs: number): void {
    clearTimeout(this.timer);
    const sendHeartbeat = (): void => {
      this.scheduleHeartbeat(nextDelayMs, Math.min(2 * nextDelayMs, this.intervalMs));
      this.sendDetails(this.details);
    };
    this.timer = setTimeout(sendHeartbeat, Math.max(delayMs, 0));
  }
}

export async function withHeartbeat<T>(operation: (heartbeat: HeartbeatSender) => Promise<T>): Promise<T> {
  const heartbeat = new HeartbeatSender();
  try {
    return await operation(heartbeat);
  } finally {
    heartbeat.stop();
  }
}
