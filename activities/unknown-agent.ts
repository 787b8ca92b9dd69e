// During a rolling deploy, a worker gets work for agents, tools, batches and handlers that only other workers have.
import { Context } from "@temporalio/activity";
import { ApplicationFailure } from "@temporalio/common";
import { LRUCache } from "lru-cache";
import type { Registry } from "../agent/registry.js";
import type { ActivityScope } from "../protocol/activities.js";
import type { Failure } from "../protocol/errors.js";
import type { Heartbeat } from "../protocol/events.js";
import { QUESTION_AGENT } from "../protocol/run.js";
import { formatDuration } from "../protocol/time.js";
import type { Services } from "./services.js";

/** Temporal gives each attempt to the oldest poll, and a worker has ten, so reaching another worker takes many attempts. */
const RETRY_DELAY_MS = { min: 200, max: 1000 };

const recentLogLines = new LRUCache<string, true>({ max: 1000, ttl: 60_000 });

export function createUnknownAgentFailure({ registry }: Services, name: string, mayBeTool?: boolean): Failure {
  const known = [...registry.agents.keys()].join(", ") || "none";
  const fix = "Give it to the worker, then retry the run.";
  return {
    code: "engine_error",
    message: `The worker has no ${describeAgent(name, mayBeTool)} (its agents: ${known}). ${fix}`,
  };
}

export const describeAgent = (name: string, mayBeTool?: boolean): string =>
  `agent${mayBeTool ? " or tool" : ""} named ${JSON.stringify(name)}`;

/** The name of the run's agent or invoked tool, or of its root agent, if this worker lacks it. */
export function findUnknownAgent(registry: Registry, { agent, rootAgent = agent }: ActivityScope): string | undefined {
  return [agent, rootAgent].find(
    (name) => !registry.agents.has(name) && name !== QUESTION_AGENT && !registry.findTool(name, name),
  );
}

/**
 * Whether the current activity is a local one whose workflow must repeat it as a regular one, which any worker can
 * take. A regular activity is passed to `deferActivity`.
 */
export function deferLocalOrRegularActivity(services: Services, missing: string): boolean {
  if (Context.current().info.isLocal) return services.unknownAgentTimeoutMs > 0;
  deferActivity(services, missing);
  return false;
}

/** Passes the current activity to `deferActivity` if this worker lacks the run's agent or invoked tool. */
export function deferIfAgentUnknown(services: Services, { agent }: ActivityScope): void {
  if (findUnknownAgent(services.registry, { agent }) !== undefined) deferActivity(services, describeAgent(agent));
}

/**
 * Throws so that Temporal retries the current activity, possibly on another worker. Returns instead once only workers
 * that lack `missing` have taken it for `unknownAgentTimeoutMs`. Time during which no worker is up does not count.
 */
export function deferActivity({ unknownAgentTimeoutMs: timeoutMs }: Services, missing: string): void {
  const context = Context.current();
  const { attempt } = context.info;
  const details: Heartbeat | undefined = context.info.heartbeatDetails;
  const waitedMs = details?.deferred?.attempt === attempt - 1 ? details.deferred.waitedMs : 0;
  if (waitedMs >= timeoutMs) return;
  logDeferral(missing, timeoutMs);
  const delayMs = Math.min(Math.max(RETRY_DELAY_MS.min, Math.ceil(waitedMs / 4)), RETRY_DELAY_MS.max);
  const deferred = { attempt, waitedMs: waitedMs + delayMs, count: getDeferralCount() + 1 };
  context.heartbeat({ ...details, deferred } satisfies Heartbeat);
  const message = `The worker has no ${missing}.`;
  throw ApplicationFailure.create({ message, type: "UnknownAgent", nextRetryDelay: delayMs, category: "BENIGN" });
}

/** How many earlier attempts of the current activity `deferActivity` ended. */
export const getDeferralCount = (): number =>
  (Context.current().info.heartbeatDetails as Heartbeat | undefined)?.deferred?.count ?? 0;

/** Logs each distinct line at most once a minute. */
export function logDeferral(missing: string, timeoutMs: number): void {
  const line = `The worker has no ${missing}. Its work waits up to ${formatDuration(timeoutMs)} for a worker that has it.`;
  if (recentLogLines.has(line)) return;
  recentLogLines.set(line, true);
  console.error(line);
}
