// How an execution starts and closes.
import {
  ApplicationFailure,
  CancelledFailure,
  condition,
  patched,
  proxySinks,
  type Sinks,
  workflowInfo,
} from "@temporalio/workflow";
import { type InitializeRunResult, isDeferral } from "../../protocol/activities.js";
import { formatMissingPricingMessage, ZERO_USAGE } from "../../protocol/budget.js";
import type { CompensationTarget } from "../../protocol/compensation.js";
import type { Json } from "../../protocol/content.js";
import type { ClosingEntry } from "../../protocol/events.js";
import { isJsonEqual } from "../../protocol/json.js";
import type { Question } from "../../protocol/question.js";
import {
  createRunOutcome,
  getInitialEntries,
  isItemRun,
  type RunOutcome,
  type SessionState,
} from "../../protocol/run.js";
import { patches } from "../../protocol/stored-names.js";
import { withholdResult } from "../../protocol/sub-agent-outcome.js";
import type { DispatchOptions } from "../../protocol/tool-call.js";
import { localActivities, retryingActivities } from "../activities.js";
import { rejoinJob } from "../batch/rejoin-job.js";
import { cancelWorkflow } from "../children.js";
import { compensateOnStop } from "./compensation-trigger.js";
import type { RunComponents, RunParts } from "./components.js";
import { RunStoppedError } from "./stop-controller.js";

export type RunKind =
  | { type: "agent" }
  | { type: "session"; session: SessionState }
  | { type: "tool"; plan: DispatchOptions }
  | { type: "question"; question: Question }
  | { type: "compensation"; target: CompensationTarget };

const { tracing } = proxySinks<Sinks & { tracing: { runEnded(spanId: string, errorCode?: string): void } }>();

/** Calls `execute`, and closes the workflow as completed, failed or cancelled. */
export async function runToCompletion(
  run: RunComponents,
  execute: (kind: RunKind) => Promise<Json>,
  endCarriedCalls: () => Promise<unknown>,
): Promise<RunOutcome> {
  try {
    const kind = await initializeRun(run);
    let output: Json;
    let isWithheld: boolean;
    do {
      output = await execute(kind);
      await run.journal.notifyHandlersOnClose();
      isWithheld = shouldWithholdResult(run);
      if (isWithheld)
        await run.journal.record({
          type: "_closing",
          entry: { type: "run.completed", output, usage: run.state.usage },
        });
      await flushPendingCommands(run);
      // Nothing is awaited after this check, so Temporal rejects a later message instead of dropping it.
    } while (!run.mailbox.isEmpty && !run.state.isTool);
    if (!run.stop.isCancelled)
      return createOutcome(run, { type: "run.completed", output, usage: run.state.usage }, isWithheld);
  } catch (error) {
    if (!(error instanceof RunStoppedError)) throw error;
  }
  // A run that stops just before or after continue-as-new still gives each call a result.
  if (run.calls.carried.length > 0) await endCarriedCalls();
  return closeStoppedRun(run);
}

/** Resolves once every pending record, status change and report has been sent. */
export async function flushPendingCommands({
  journal,
  status,
  parent,
}: RunParts<"journal" | "status" | "parent">): Promise<void> {
  const isFlushed = (): boolean => journal.isFlushed && status.isFlushed && parent.isFlushed;
  while (!isFlushed()) await condition(isFlushed);
}

/** Loads the deployed configuration and, if `input.resumes` is set, copies the previous execution's context window. */
async function initializeRun(run: RunComponents): Promise<RunKind> {
  const { identity, state, journal, budget, stop } = run;
  const { input } = identity;
  const result = await localActivities.initializeRun(input);
  const record = isDeferral(result) ? await initializeOnAnyWorker(run) : result;
  const { profile, plan, failure, trace } = journal.accept(record);
  identity.trace = trace;
  journal.notifyHandlers(getInitialEntries(input));
  const jobLink = input.resumes?.reason === "retry" && input.parent?.rejoin ? input.parent : undefined;
  if (jobLink) await rejoinJob(jobLink);
  stop.throwIfStopped(failure);
  state.isTool = !profile;
  if (profile) {
    budget.agentBudget = profile.budget;
    run.history.rolloverEvents = profile.rolloverEvents;
    if (budget.limits.usd && profile.unpriced)
      stop.throwIfStopped({ code: "engine_error", message: formatMissingPricingMessage(profile.unpriced) });
    if (input.resumes) await copyWindow(run);
    if (run.mailbox.hasUnsavedBacklog && patched(patches.savePagesAtStart)) await run.mailbox.saveBacklog();
  }
  if (jobLink) await budget.excludeActiveTime(() => run.parent.waitForPermit("rejoin"));
  if (state.records && input.resumes?.reason === "retry") await run.inDoubt.refreshResolutions();
  if (input.question) return { type: "question", question: input.question };
  if (input.compensation) return { type: "compensation", target: input.compensation };
  if (plan) return { type: "tool", plan };
  return state.session ? { type: "session", session: state.session } : { type: "agent" };
}

/** Waits until a worker that has the agent takes the activity, or until `unknownAgentTimeout` or a stop request. */
async function initializeOnAnyWorker({ identity, stop }: RunParts<"identity" | "stop">): Promise<InitializeRunResult> {
  stop.throwIfStopped();
  try {
    const initialize = () => retryingActivities.initializeRun(identity.input);
    return (await stop.runInterruptible("failure", initialize)) as InitializeRunResult;
  } catch (error) {
    stop.throwIfStopped();
    throw error;
  }
}

/** Copies the context window into this execution's history, and closes the pages that held it. */
async function copyWindow({
  identity,
  state,
  journal,
  stop,
}: RunParts<"identity" | "state" | "journal" | "stop">): Promise<void> {
  const pageIds: string[] = [];
  for (let offset: number | undefined = 0; offset !== undefined;) {
    const record = await retryingActivities.copyWindow(identity.scope, { execution: state.windowIn, offset });
    offset = journal.accept(record).nextOffset as number | undefined;
    if (record.pageId) pageIds.push(record.pageId);
    stop.throwIfStopped(record.failure);
  }
  state.windowIn = workflowInfo().runId;
  if (pageIds.length > 0) await Promise.all(pageIds.map(cancelWorkflow));
}

async function closeStoppedRun(run: RunComponents): Promise<never> {
  const { state, stop } = run;
  await run.journal.notifyHandlersOnClose();
  const isWithheld = stop.failure !== undefined && !stop.isCancelled && shouldWithholdResult(run);
  if (stop.failure && isWithheld)
    await run.journal.record({
      type: "_closing",
      entry: { type: "run.failed", error: stop.failure, usage: state.usage },
    });
  // A cancelled workflow has no result in which to return its usage, and a job can miss an item's if a retry follows it.
  const hasItemUsage = isItemRun(run.identity.input) && !isJsonEqual(state.unreported, ZERO_USAGE);
  if (stop.isCancelled || (hasItemUsage && patched(patches.reportBeforeFailure))) await run.parent.sendReport();
  await flushPendingCommands(run);
  if (run.journal.compensateOn.length > 0) {
    await compensateOnStop(run);
    await flushPendingCommands(run);
  }
  const error = stop.failure;
  if (!error || error.code === "cancelled") {
    createOutcome(run, { type: "run.cancelled" });
    throw new CancelledFailure("The run was cancelled.");
  }
  run.budget.flushActiveTime();
  const outcome = { ...createOutcome(run, { type: "run.failed", error, usage: state.usage }, isWithheld), state };
  // The error's message goes in the details, which the codec encrypts.
  throw ApplicationFailure.nonRetryable(`The run failed with ${error.code}.`, error.code, outcome);
}

/** Call it once for each outcome: `patched` can be false during a replay and true later in the same execution. */
const shouldWithholdResult = ({ identity }: RunParts<"identity">): boolean =>
  identity.input.lineage !== undefined && patched(patches.withheldResult);

/** Also ends the run's span. */
function createOutcome(
  { identity, state, stop, inDoubt }: RunParts<"identity" | "state" | "stop" | "inDoubt">,
  entry: ClosingEntry,
  isWithheld = false,
): RunOutcome {
  const { trace, input } = identity;
  if (trace) tracing.runEnded(trace.spanId, entry.type === "run.completed" ? undefined : stop.failure?.code);
  const outcome = createRunOutcome(entry);
  return {
    ...(isWithheld ? withholdResult(outcome, workflowInfo().runId) : outcome),
    unreported: input.parent && state.unreported,
    doubts: input.lineage && state.doubts,
    inDoubt: state.records && inDoubt.unresolvedIds,
    repeated: state.records && inDoubt.unresolvedIds.filter((id) => state.doubts[id]?.cleared),
  };
}
