// The timeouts and retry policies of each activity.
import { type ActivityOptions, proxyActivities, proxyLocalActivities } from "@temporalio/workflow";
import type { Activities } from "../protocol/activities.js";
import { SUBMISSION_HEARTBEAT_TIMEOUT_MS } from "../protocol/batch-api.js";
import { BUSY_WORKER, HEARTBEAT_TIMEOUT_MS, MODEL_HEARTBEAT_TIMEOUT_MS } from "../protocol/liveness.js";
import { activityTypes } from "../protocol/stored-names.js";
import { isFenced, type PendingToolCall } from "../protocol/tool-call.js";

const heartbeatTimeout = HEARTBEAT_TIMEOUT_MS;

/** Added to a tool's own timeout, for the hooks before and after it. */
const HOOKS_MILLIS = 120_000;

/** Selects activities from an SDK proxy by their names in code, which may differ from their stored types. */
function selectActivities<Name extends keyof Activities>(proxy: object, ...names: Name[]): Pick<Activities, Name> {
  const entries = names.map((name) => [name, Reflect.get(proxy, activityTypes[name])]);
  return Object.fromEntries(entries);
}

/** These run inside the workflow task and can run twice, so each is idempotent. */
export const localActivities = selectActivities(
  // A longer backoff uses a timer, so that during a `storage` outage the workflow task ends and the worker can shut down.
  proxyLocalActivities({
    startToCloseTimeout: "1 minute",
    localRetryThreshold: "2s",
    retry: { maximumInterval: "30s" },
  }),
  ...(["initializeRun", "recordEntries", "getVoteTimestamp", "recordJob", "validateJob"] as const),
  ...(["subscribeToEvents", "getRequestTimestamps", "confirmTimeAdvance"] as const),
  ...(["requestClaims", "sendClaimRequests"] as const),
);

export const { callToolsLocally } = selectActivities(
  proxyLocalActivities({ startToCloseTimeout: "5s", retry: { maximumAttempts: 1 } }),
  "callToolsLocally",
);

/** These are idempotent, so Temporal retries them until they succeed. */
export const retryingActivities = selectActivities(
  proxyActivities({ startToCloseTimeout: "1 day", heartbeatTimeout, retry: { maximumInterval: "30s" } }),
  ...(["copyWindow", "readBacklog", "authorizeCall", "validateEdit", "recordSubAgentResult"] as const),
  ...(["initializeRun", "validateJob"] as const),
  ...(["verifyCall", "sendInDoubtRequests", "readResolvedCalls"] as const),
  ...(["getSubAgentRetryInput", "collectItems", "loadItems", "pollItems", "findUnfinishedItems", "isJobOpen"] as const),
  ...(["recordWithheldResult", "saveWindow", "saveBacklog", "reopenJob", "isRunKeyLockLive"] as const),
  ...(["startCompensation", "markCompensatedKeys", "planCompensation"] as const),
  "releaseModelBatch",
);

export const { inspectClaims } = selectActivities(
  proxyActivities({ startToCloseTimeout: "10 minutes", heartbeatTimeout, retry: { maximumAttempts: 5 } }),
  "inspectClaims",
);

export const { checkToolServers } = selectActivities(
  proxyActivities({ startToCloseTimeout: "1 minute", heartbeatTimeout, retry: { maximumInterval: "15s" } }),
  "checkToolServers",
);

const deliveryOptions = {
  scheduleToCloseTimeout: "30 days",
  heartbeatTimeout,
  retry: { maximumInterval: "5 minutes" },
} as const;

export const { deliverNotification } = selectActivities(
  proxyActivities({ ...deliveryOptions, startToCloseTimeout: "5 minutes" }),
  "deliverNotification",
);

export const { deliverBatchEnd } = selectActivities(
  proxyActivities({ ...deliveryOptions, startToCloseTimeout: "15 minutes" }),
  "deliverBatchEnd",
);

const proxyBatchActivities = (retry: ActivityOptions["retry"], heartbeatTimeoutMs = heartbeatTimeout): object =>
  proxyActivities({
    startToCloseTimeout: "30 minutes",
    heartbeatTimeout: heartbeatTimeoutMs,
    retry: { backoffCoefficient: 1.5, maximumInterval: "1 minute", ...retry },
  });

/** Attempts bound these, and not time, which would also pass while no worker is up. */
export const modelBatchActivities = {
  ...selectActivities(
    proxyBatchActivities({ maximumAttempts: 1 }, SUBMISSION_HEARTBEAT_TIMEOUT_MS),
    "submitModelBatch",
  ),
  ...selectActivities(proxyBatchActivities({}), "findModelBatch", "waitForModelBatch"),
  // About 20 minutes. OpenAI takes up to 10 to cancel a batch.
  ...selectActivities(proxyBatchActivities({ maximumAttempts: 30 }), "cancelModelBatch", "deliverModelBatch"),
};

export const { findModelBatch: findModelBatchOnce } = selectActivities(
  proxyBatchActivities({ maximumAttempts: 1 }),
  "findModelBatch",
);

export function createModelActivity(activityId: string, isWorkerBusy: boolean): Activities["callModel"] {
  const options: ActivityOptions = {
    activityId,
    startToCloseTimeout: "2 hours",
    heartbeatTimeout: isWorkerBusy ? BUSY_WORKER.modelHeartbeatTimeoutMs : MODEL_HEARTBEAT_TIMEOUT_MS,
    retry: { maximumInterval: "5s" },
    // A response that reaches history must also reach the workflow, or its calls would have no results.
    cancellationType: "WAIT_CANCELLATION_COMPLETED",
  };
  return selectActivities(proxyActivities(options), "callModel").callModel;
}

export function createToolActivity({ plan, redispatchCount, wait }: PendingToolCall): Activities["callTool"] {
  const options: ActivityOptions = {
    startToCloseTimeout: plan.timeout + HOOKS_MILLIS,
    heartbeatTimeout,
    // Only `getNextAction` knows whether a call may be repeated, so Temporal never retries one.
    retry: { maximumAttempts: 1 },
    cancellationType: plan.effect === "read" ? "TRY_CANCEL" : "WAIT_CANCELLATION_COMPLETED",
    // An eager activity runs on the worker that has the workflow task, which may be the one that could not start it.
    allowEagerDispatch: !redispatchCount,
  };
  const name = wait ? "resumeTool" : isFenced(plan) ? "callFencedTool" : "callTool";
  return selectActivities(proxyActivities(options), name)[name];
}
