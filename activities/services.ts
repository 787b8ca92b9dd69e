import type { RunContext } from "../agent/context.js";
import type { Registry } from "../agent/registry.js";
import type { ActivityScope, JournalRecord } from "../protocol/activities.js";
import type { CompensationTrigger } from "../protocol/compensation.js";
import { isWindowEntry } from "../protocol/context-window.js";
import type { Entry } from "../protocol/events.js";
import { FORMAT_VERSION } from "../protocol/format-version.js";
import { resolveActor } from "../protocol/run.js";
import type { Store } from "../store/store.js";
import type { ConversationCache, RunMetadata } from "./conversation-cache.js";
import { getEventHandlers, type HandlerSlots } from "./event-handlers.js";
import { isWorkerBusy } from "./heartbeat.js";
import type { ModelSelector } from "./model/fallback.js";
import type { Quotas } from "./quota/quotas.js";
import type { BodyScheduler } from "./tool/body-scheduler.js";
import type { InFlightAttemptRegistry } from "./tool/in-flight-attempts.js";
import type { ThreadPool } from "./tool/thread-pool.js";
import type { TimedOutBodies } from "./tool/timed-out-bodies.js";
import type { RunSpans } from "./tracing.js";
import { findUnknownAgent } from "./unknown-agent.js";

/** The objects that one worker's activities share. */
export interface Services {
  registry: Registry;
  store: Store;
  deps: unknown;
  rolloverEvents: number;
  /** How long work for an agent that this worker lacks waits for another worker. With 0 it fails at once. */
  unknownAgentTimeoutMs: number;
  conversationCache: ConversationCache;
  threadPool: ThreadPool;
  inFlightAttempts: InFlightAttemptRegistry;
  quotas: Quotas;
  modelSelector: ModelSelector;
  bodyScheduler: BodyScheduler;
  timedOutBodies: TimedOutBodies;
  /** Aborted when the worker starts to shut down. */
  shutdownSignal: AbortSignal;
  runSpans: RunSpans;
  handlerSlots: HandlerSlots;
  /** Reads whose latest execution was too slow for a local activity. */
  slowTools: WeakSet<object>;
}

/** Creates an activity's result, and caches its entries for the next model call. */
export function createJournalRecord(
  { registry, conversationCache }: Services,
  scope: ActivityScope,
  events: Entry[],
): JournalRecord {
  const on = Object.keys(getEventHandlers(registry, scope));
  const windowEntries = events.filter(isWindowEntry);
  return {
    v: FORMAT_VERSION,
    events,
    ...(windowEntries.length > 0 && conversationCache.cacheEntries(windowEntries)),
    on: Object.fromEntries(on.map((type) => [type, true] as const)),
    isAgentUnknown: findUnknownAgent(registry, scope) === undefined ? undefined : true,
    isWorkerBusy: isWorkerBusy() || undefined,
    compensateOn: getCompensationTriggers(registry, scope),
  };
}

/** A denial in a sub-agent also counts for its root. */
function getCompensationTriggers(
  { agents }: Registry,
  { agent, rootAgent = "" }: ActivityScope,
): CompensationTrigger[] | undefined {
  const own = agents.get(agent)?.options.compensateOn;
  return agents.get(rootAgent)?.options.compensateOn?.includes("denied") ? [...(own ?? []), "denied"] : own && [...own];
}

export function createRunContext({ deps }: Services, metadata: RunMetadata, scope: ActivityScope): RunContext {
  const { runId, sessionId } = metadata;
  const { user, context } = resolveActor(metadata, scope.actor);
  // Cloned, so that a mutation by one call cannot make this worker's copy differ from history.
  return { runId, sessionId, user: user && structuredClone(user), context: structuredClone(context ?? {}), deps };
}
