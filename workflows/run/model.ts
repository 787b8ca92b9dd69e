import { ActivityFailure } from "@temporalio/workflow";
import type { Activities, ModelRecord } from "../../protocol/activities.js";
import type { BatchStep } from "../../protocol/batch-api.js";
import type { Json } from "../../protocol/content.js";
import { extractText, extractToolCalls } from "../../protocol/events.js";
import { limits } from "../../protocol/limits.js";
import type { PendingToolCall } from "../../protocol/tool-call.js";
import { createModelActivity } from "../activities.js";
import { runPooledCall } from "../batch-api/pooled-call.js";
import { waitForToolServers } from "../suspension/tool-server.js";
import type { RunComponents } from "./components.js";
import { RunStoppedError } from "./stop-controller.js";

/** One model turn. After a compaction or a correction there are no calls and no output, and the loop repeats. */
export async function callModel(run: RunComponents): Promise<{ calls: PendingToolCall[]; output?: Json }> {
  const { state, budget } = run;
  const { batchDeadline } = run.identity.input;
  const record = run.journal.accept(
    await (batchDeadline
      ? runPooledCall(run, batchDeadline, (step) => runModelActivity(run, step))
      : runModelActivity(run)),
  );
  if (record.serverProblem) await waitForToolServers(run, record.serverProblem);
  // The conversation has advanced, so a retry must not resume the previous turn's calls.
  if (record.events.length > 0) run.calls.clearResumable();
  for (const entry of record.events) if ("usage" in entry) budget.recordUsage(entry.usage);
  budget.agentBudget = record.budget ?? budget.agentBudget;
  const response = record.events.find((entry) => entry.type === "model.completed");
  const isCorrected = record.events.some((entry) => entry.type === "model.corrected");
  if (response)
    Object.assign(state, { turn: response.turn, serial: record.serial, repairs: isCorrected ? state.repairs + 1 : 0 });
  if (record.failure && (!isCorrected || state.repairs > limits.repairs)) run.stop.throwIfStopped(record.failure);
  if (!response) return { calls: [] };
  const { answer, plans } = record;
  if (answer) return { calls: [], output: answer.output === undefined ? extractText(response.parts) : answer.output };
  const calls = extractToolCalls(response.parts).flatMap((call) => {
    const plan = plans?.[call.id];
    return plan ? [{ ...call, plan, attempt: 1 }] : [];
  });
  return { calls };
}

async function runModelActivity(
  { identity, journal, history, limiter, stop }: RunComponents,
  step?: BatchStep,
): Promise<ModelRecord> {
  history.markProgress();
  limiter.reset();
  const { activityId, position } = journal.beginModelCall();
  const args: Parameters<Activities["callModel"]> = step
    ? [identity.scope, position, step]
    : [identity.scope, position];
  try {
    return await stop.runInterruptible("failure", () => createModelActivity(activityId, journal.isWorkerBusy)(...args));
  } catch (error) {
    if (!stop.isStopped && !(error instanceof ActivityFailure)) throw error;
    stop.request({ code: "engine_error", message: "Temporal ended the model call. Retry the run to continue." });
    throw new RunStoppedError();
  }
}
