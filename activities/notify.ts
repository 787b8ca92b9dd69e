import { ApplicationFailure } from "@temporalio/common";
import type { Registry } from "../agent/registry.js";
import type { Notification } from "../protocol/activities.js";
import { truncateWithEllipsis } from "../protocol/content.js";
import { getErrorMessage, getErrorName } from "../protocol/errors.js";
import { closingTypes, type Entry, toEventBody } from "../protocol/events.js";
import { waitForCloseEvent } from "../store/history.js";
import { readResults, readSnapshot } from "../store/jobs.js";
import { waitForRunOutcome } from "../store/journal.js";
import { getEventHandlers } from "./event-handlers.js";
import { getCurrentExecution } from "./execution.js";
import { withHeartbeat } from "./heartbeat.js";
import type { Services } from "./services.js";
import { deferActivity, describeAgent, findUnknownAgent } from "./unknown-agent.js";

export function deliverNotification(services: Services, notification: Notification, deliveryId: string): Promise<void> {
  const { registry, store, deps, handlerSlots } = services;
  const { runId, execution, sessionId, user, context = {} } = notification;
  return withHeartbeat(async ({ signal }) => {
    const readClosingEntry = async (): Promise<Entry> => {
      const { events, at } = await waitForRunOutcome(store, { id: runId, execution }, signal);
      return { ...events[0], at };
    };
    const entry = notification.entry === "end" ? await readClosingEntry() : notification.entry;
    const handler = getEventHandlers(registry, notification)[entry.type];
    const event = { ...toEventBody(entry), runId, deliveryId };
    if (!handler) {
      const missing = describeMissingHandler(registry, notification);
      if (missing) deferOrDropDelivery(services, missing, `run ${JSON.stringify(runId)}`);
      return;
    }
    await handlerSlots.run(async () => {
      try {
        await handler(event, { runId, sessionId, user, context, deps });
      } catch (error) {
        throw logHandlerError(`The "${entry.type}" handler for run ${JSON.stringify(runId)}`, error);
      }
    });
  });
}

/** Returns `undefined` if no worker is expected to have a handler for the notification. */
function describeMissingHandler(registry: Registry, notification: Notification): string | undefined {
  const unknownAgent = findUnknownAgent(registry, notification);
  if (unknownAgent !== undefined) return describeAgent(unknownAgent);
  const { entry, agent } = notification;
  // "end" is sent if any closing event has a handler, and `tool.resolved` is always sent.
  const types: readonly string[] = entry === "end" ? closingTypes : [entry.type];
  const handlers = getEventHandlers(registry, notification);
  if (types.some((type) => type === "tool.resolved" || handlers[type])) return undefined;
  return `"${types.join('" or "')}" handler for the ${describeAgent(agent)}`;
}

function deferOrDropDelivery(services: Services, missing: string, source: string): void {
  deferActivity(services, missing);
  console.error(`The worker has no ${missing}, so it dropped a notification from ${source}.`);
}

/** Logs one line per attempt instead of Temporal's stack trace. Only the encrypted details quote the error. */
function logHandlerError(handler: string, error: unknown): ApplicationFailure {
  const message = `${handler} threw ${getErrorName(error)}, and will be called again.`;
  console.error(`${message} Temporal has the error's text in workflow ${getCurrentExecution().id}.`);
  return ApplicationFailure.create({
    message,
    details: [truncateWithEllipsis(getErrorMessage(error), 2000)],
    category: "BENIGN",
  });
}

export function deliverBatchEnd(services: Services, name: string, jobId: string): Promise<void> {
  const { registry, store, deps } = services;
  return withHeartbeat(async ({ signal }) => {
    const batch = registry.batches.get(name);
    if (!batch?.onEnd) {
      const missing = `batch named ${JSON.stringify(name)} with an \`onEnd\` handler`;
      return deferOrDropDelivery(services, missing, `job ${JSON.stringify(jobId)}`);
    }
    await waitForCloseEvent(store, { id: jobId }, signal);
    const { progress, usage, failure: error } = await readSnapshot(store, jobId);
    const job = { id: jobId, progress, usage, error, results: () => readResults(store, jobId) };
    await batch.onEnd(job, { jobId, deps, signal });
  });
}
