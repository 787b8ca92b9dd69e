import type {
  ActivityScope,
  BacklogBatch,
  Deferral,
  InitializeRunResult,
  JournalRecord,
  RunActivities,
} from "../protocol/activities.js";
import type { Failure } from "../protocol/errors.js";
import type { Entry } from "../protocol/events.js";
import { type Backlog, getInitialEntries, type RunInput } from "../protocol/run.js";
import { findCompensation, formatCompensatedMessage } from "../store/compensation.js";
import { isNotFound } from "../store/connection.js";
import { withHeartbeat } from "./heartbeat.js";
import { createJournalRecord, type Services } from "./services.js";
import { readBacklogBatch, readWindowChunk } from "./successor-pages.js";
import { getDispatchOptions } from "./tool/dispatch-options.js";
import {
  createUnknownAgentFailure,
  deferLocalOrRegularActivity,
  describeAgent,
  findUnknownAgent,
} from "./unknown-agent.js";

export async function initializeRun(services: Services, input: RunInput): Promise<InitializeRunResult | Deferral> {
  const { registry, conversationCache, runSpans, rolloverEvents } = services;
  const name = input.compensation?.agent ?? input.agent;
  const agent = registry.agents.get(name);
  const tool = (input.invoked || input.compensation) && !agent ? registry.findTool(name, name) : undefined;
  // A sub-agent inherits the root agent's `approval.*` handlers, so it waits for a worker that has both.
  const scope = { agent: name, rootAgent: input.lineage?.root.agent };
  const missing = agent || tool || input.question ? findUnknownAgent(registry, scope) : name;
  if (missing !== undefined && deferLocalOrRegularActivity(services, describeAgent(missing, input.invoked)))
    return { ...createJournalRecord(services, scope, []), isDeferred: true };
  const { runId, sessionId, seed } = conversationCache.cacheRunMetadata(input);
  const trace = runSpans.start(
    input.agent,
    { "perdure.run.id": runId, "gen_ai.conversation.id": sessionId ?? runId },
    input.trace,
  );
  // These entries are already in history, as the workflow's input.
  const record = { ...createJournalRecord(services, scope, getInitialEntries(input)), events: [], trace };
  // The client checks too, but the compensation can begin between that check and the retry.
  if (input.resumes?.reason === "retry" && (await findCompensation(services.store, runId, seed)))
    return { ...record, failure: { code: "engine_error", message: formatCompensatedMessage(runId) } };
  if (input.question || (input.compensation && missing === undefined)) return record;
  if (agent) return { ...record, profile: { budget: agent.budget, unpriced: agent.unpriced, rolloverEvents } };
  return tool
    ? { ...record, plan: getDispatchOptions(services, tool) }
    : { ...record, failure: createUnknownAgentFailure(services, name, input.invoked) };
}

export async function recordEntries(services: Services, scope: ActivityScope, events: Entry[]): Promise<JournalRecord> {
  return createJournalRecord(services, scope, events);
}

export const confirmTimeAdvance = async ({ registry }: Services): Promise<boolean> =>
  registry.confirmTimeAdvance?.() ?? false;

export function copyWindow(
  services: Services,
  scope: ActivityScope,
  { execution, offset }: { execution: string; offset: number },
): ReturnType<RunActivities["copyWindow"]> {
  return withHeartbeat(async () => {
    try {
      const { chunk, last, pageId } = await readWindowChunk(services, execution, offset);
      const record = createJournalRecord(services, scope, [{ type: "_window", chunk, last }]);
      return { ...record, nextOffset: last ? undefined : offset + chunk.length, pageId };
    } catch (error) {
      if (!isNotFound(error)) throw error;
      return {
        ...createJournalRecord(services, scope, []),
        failure: createRetentionFailure("conversation, so it cannot continue"),
      };
    }
  });
}

/** Reads up to `limits.inbox` bytes of unread messages. */
export function readBacklog({ store }: Services, backlog: Backlog): Promise<BacklogBatch> {
  const failure = createRetentionFailure("unread messages. Retry it to continue without them");
  return withHeartbeat(async () => (await readBacklogBatch(store, backlog)) ?? { messages: [], more: false, failure });
}

const createRetentionFailure = (consequence: string): Failure => ({
  code: "engine_error",
  message: `Retention has deleted this run's ${consequence}.`,
});
