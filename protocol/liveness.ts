// The times after which a silent worker's attempt is given up. The workflow and the worker must agree on them.

/** Temporal fails an activity whose worker has not heartbeated for this long. */
export const HEARTBEAT_TIMEOUT_MS = 8000;

/** After that failure, the workflow waits this long for an `AttemptReport` before a write is in doubt. */
export const REPORT_GRACE_MS = 5000;

/** Model calls are many and slow, and each heartbeat costs a server write and an action on Temporal Cloud. */
export const MODEL_HEARTBEAT_TIMEOUT_MS = 12_000;

/**
 * A worker with this many activities gives model calls this timeout, because the heartbeats of 1,000 would saturate a
 * small server. It is the longest with which a lost worker's runs still continue within 25 s.
 */
export const BUSY_WORKER = { activityCount: 100, modelHeartbeatTimeoutMs: 20_000 } as const;

/** How late a heartbeat may be before its activity times out. */
const HEARTBEAT_MARGIN_MS = 6500;

/** Well below the timeout. It also bounds the delay of cancellation, which arrives in a heartbeat's response. */
export const HEARTBEAT_INTERVAL_MS: number = HEARTBEAT_TIMEOUT_MS - HEARTBEAT_MARGIN_MS;

/** From the timeout that the activity was scheduled with, which an earlier version may have chosen. */
export const getHeartbeatInterval = (heartbeatTimeoutMs = 0): number =>
  Math.max(heartbeatTimeoutMs - HEARTBEAT_MARGIN_MS, HEARTBEAT_INTERVAL_MS);
