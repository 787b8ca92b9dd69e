import { CompleteAsyncError } from "@temporalio/activity";
import { ApplicationFailure, TemporalFailure } from "@temporalio/common";
import type { Activities, CallRequest } from "../protocol/activities.js";
import { truncateWithEllipsis } from "../protocol/content.js";
import { getErrorMessage, getErrorName, PayloadDecodeError, PerdureError } from "../protocol/errors.js";
import { activityTypes } from "../protocol/stored-names.js";
import { StorageError } from "../store/blob-store.js";
import { redactStorageError } from "../store/codec.js";
import * as batchResults from "./batch-api/collect.js";
import { findModelBatch } from "./batch-api/find.js";
import { submitModelBatch } from "./batch-api/submit.js";
import * as claims from "./claims.js";
import * as compensation from "./compensation.js";
import * as eventQueue from "./event-queue.js";
import { getCurrentExecution } from "./execution.js";
import * as inDoubt from "./in-doubt.js";
import * as jobs from "./jobs.js";
import * as lifecycle from "./lifecycle.js";
import * as notifications from "./notify.js";
import { pollItems } from "./poll-items.js";
import { isRunKeyLockLive } from "./run-key-lock.js";
import type { Services } from "./services.js";
import { storeResult } from "./storage/store-result.js";
import { UNREADABLE_PAYLOAD, type UnreadableWorkflowMonitor } from "./storage/unreadable-workflows.js";
import * as subAgents from "./sub-agent.js";
import { saveBacklog, saveWindow } from "./successor-pages.js";
import * as tools from "./tool/call-tool.js";
import * as toolServers from "./tool-servers.js";
import { getVoteTimestamp } from "./vote-timestamp.js";

type Implementations = {
  [Name in keyof Activities]: (
    services: Services,
    ...args: Parameters<Activities[Name]>
  ) => ReturnType<Activities[Name]>;
};

const implementations: Implementations = {
  ...lifecycle,
  ...tools,
  ...inDoubt,
  ...eventQueue,
  ...claims,
  ...compensation,
  getVoteTimestamp,
  ...subAgents,
  saveBacklog,
  saveWindow,
  ...notifications,
  ...jobs,
  pollItems,
  isRunKeyLockLive,
  submitModelBatch,
  findModelBatch,
  ...batchResults,
  // Last, because it wraps `validateEdit`.
  ...toolServers,
};

/** The activities by their stored types, bound to one worker's `services`. */
export function createActivities(services: Services, unreadableWorkflows: UnreadableWorkflowMonitor): object {
  const entries = Object.entries(activityTypes).map(([name, type]) => {
    const run = Reflect.get(implementations, name) as (services: Services, ...args: unknown[]) => Promise<unknown>;
    const execute = async (...args: unknown[]): Promise<unknown> => {
      const startTime = performance.now();
      try {
        const result = await run(services, ...args);
        return await storeResult(services.store.codec, result, {
          isRepeatableCall: isRepeatableCall(type, args),
          startTime,
        });
      } catch (error) {
        if (error instanceof PayloadDecodeError) unreadableWorkflows.add(getCurrentExecution().id, error);
        throw toActivityFailure(redactStorageError(error));
      }
    };
    return [type, execute];
  });
  return Object.fromEntries(entries);
}

/** Whether a tool activity that returned has had no effect. A fenced one returns only if its body did not start. */
const isRepeatableCall = (type: string, [, request]: unknown[]): boolean =>
  type === activityTypes.callFencedTool ||
  (type === activityTypes.callTool && (request as CallRequest).call.plan.effect === "read");

function toActivityFailure(error: unknown): Error {
  if (error instanceof TemporalFailure || error instanceof CompleteAsyncError) return error;
  if (!(error instanceof StorageError || error instanceof PayloadDecodeError)) return createSanitizedFailure(error);
  // The worker logs these with a rate limit, and `BENIGN` keeps the SDK from logging every attempt.
  const type = error instanceof PayloadDecodeError ? UNREADABLE_PAYLOAD : StorageError.name;
  return ApplicationFailure.create({ message: error.message, type, category: "BENIGN" });
}

/** Temporal logs a failure's message and stores it unencrypted, so text that may contain user data goes in the details. */
function createSanitizedFailure(error: unknown): ApplicationFailure {
  const message =
    error instanceof PerdureError ? error.message : `${getErrorName(error)}; its text is in this failure's details.`;
  // The details must stay inline: the SDK's worker crashes if it cannot encode a failure.
  const failure = ApplicationFailure.create({ message, details: [truncateWithEllipsis(getErrorMessage(error), 8000)] });
  const frames = error instanceof Error ? (error.stack?.replace(error.message, "").match(/^ +at .*/gm) ?? []) : [];
  failure.stack = [message, ...frames].join("\n");
  // The log prints an error's enumerable properties.
  return Object.defineProperty(failure, "details", { enumerable: false });
}
