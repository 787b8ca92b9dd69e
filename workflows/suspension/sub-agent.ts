import { patched, workflowInfo } from "@temporalio/workflow";
import { addUsage, type Usage, ZERO_USAGE } from "../../protocol/budget.js";
import type { Failure } from "../../protocol/errors.js";
import { FORMAT_VERSION } from "../../protocol/format-version.js";
import { limits } from "../../protocol/limits.js";
import { type Permit, type Report, type RunInput, type RunOutcome, withBudget } from "../../protocol/run.js";
import { patches, signals } from "../../protocol/stored-names.js";
import { toSubAgentFact } from "../../protocol/sub-agent-outcome.js";
import { createToolStartedEntry, getSubRunId, type PendingToolCall } from "../../protocol/tool-call.js";
import { getNextAction } from "../../protocol/tool-call-state-machine.js";
import { createNotExecutedResult } from "../../protocol/tool-result-messages.js";
import { createShortId, fitsWorkflowId } from "../../protocol/workflow-id.js";
import { retryingActivities } from "../activities.js";
import { cancelWorkflow, signalWorkflow, startChildRun, waitForChildOutcome } from "../children.js";
import type { RunComponents, RunParts } from "../run/components.js";
import { HISTORY_LIMIT_FAILURE } from "../run/history-monitor.js";
import { acceptRecord } from "../tool-call/dispatch.js";
import { type SuspensionHandler, waitUntil } from "./suspension.js";

/** Runs a sub-agent as a child workflow, or resumes the one that a failure stopped. */
export const runSubAgent: SuspensionHandler<"subAgent"> = async (run, call, { task }) => {
  const { identity, stop } = run;
  const { state, request } = call;
  if ((identity.input.lineage?.depth ?? 0) >= limits.subAgentDepth) {
    const reason = `Sub-agents nest at most ${limits.subAgentDepth} deep. Do the task yourself.`;
    return call.handleFact({ type: "rejected", result: createNotExecutedResult("blocked", reason) });
  }
  await run.pause.waitUntilRunnable("call");
  if (stop.isStopped) return call.handleFact({ type: "runStopped" });
  if (!state.delegated && !fitsWorkflowId(getSubRunId(identity.id, state)) && patched(patches.shortIds))
    state.subRunId = createShortId(identity.id, `${run.state.seed}.${state.id}`);
  const subRunId = getSubRunId(identity.id, state);
  const next = state.delegated
    ? await retryingActivities.getSubAgentRetryInput(subRunId)
    : { input: createChildInput(run, state, task) };
  await run.journal.record({ ...createToolStartedEntry(state), subRunId });
  state.delegated = true;
  const { outcome, usage } =
    "ending" in next ? { outcome: next.ending, usage: ZERO_USAGE } : await superviseChild(run, state, next.input);
  await run.limiter.reserveBytes([identity.scope, request, outcome.events]);
  const fact = toSubAgentFact(outcome, stop.failure);
  if (fact.type === "returned") run.calls.resolveDoubt(state);
  const { result, doubt, fatal } = call.applyChanges(getNextAction(state, fact));
  const subRun = outcome.withheldIn && { id: subRunId, execution: outcome.withheldIn };
  const withheld = subRun && { subRun, isCompleted: fact.type === "returned", runFailure: stop.failure, usage };
  const record = await (withheld
    ? retryingActivities.recordWithheldResult(identity.scope, request, withheld)
    : retryingActivities.recordSubAgentResult(identity.scope, request, { result, doubt, fatal, usage }));
  return call.handleRecord(acceptRecord(run, record));
};

function createChildInput(
  { identity, calls }: RunParts<"identity" | "calls">,
  call: PendingToolCall,
  task: string,
): RunInput {
  const { agent, stream, priority, lineage } = identity.input;
  return {
    v: FORMAT_VERSION,
    agent: call.name,
    input: task,
    ...identity.actor,
    stream,
    priority,
    parentSessionId: identity.sessionId,
    lineage: {
      root: lineage?.root ?? { runId: identity.id, agent },
      depth: (lineage?.depth ?? 0) + 1,
      doubts: calls.doubts,
    },
  };
}

/** The parent's side of the protocol: answers reports with permits, and forwards pauses and stops, until the child ends. */
async function superviseChild(
  run: RunComponents,
  call: PendingToolCall,
  input: RunInput,
): Promise<{ outcome: RunOutcome; usage: Usage }> {
  const { identity, status, stop, pause } = run;
  const childId = getSubRunId(identity.id, call);
  const reports = run.reports.subscribe(call.id);
  run.subRunIds.add(childId);
  const parent = { id: identity.id, key: call.id, gate: "turn" } as const;
  const raised = input.resumes && identity.input.resumes?.raised;
  await run.limiter.reserveBytes(input);
  const childInput = { ...withBudget(input, raised), parent, trace: identity.trace };
  const child = startChildRun(childId, childInput, { parentClosePolicy: "REQUEST_CANCEL" });
  let outcome: RunOutcome | undefined;
  void waitForChildOutcome(child).then((value) => {
    outcome = value;
  });
  await child.catch(() => {});

  let usage = ZERO_USAGE;
  const mergeChildState = (spent?: Usage, doubts?: Report["doubts"]): void => {
    usage = addUsage(usage, spent);
    call.spent = addUsage(call.spent ?? ZERO_USAGE, spent);
    run.budget.recordUsage(spent);
    run.calls.mergeDoubts(doubts);
  };
  const forwarded: { isPaused: boolean; failure?: Failure } = { isPaused: false };
  const hasWork = (): boolean =>
    outcome !== undefined ||
    reports.length > 0 ||
    forwarded.isPaused !== pause.isPaused ||
    forwarded.failure !== stop.failure;
  for (let isIdle = false; !outcome || reports.length > 0;) {
    await (isIdle ? status.trackBlockedTask(() => waitUntil(hasWork)) : waitUntil(hasWork));
    const report = reports.shift();
    if (report) {
      mergeChildState(report.spent, report.doubts);
      isIdle = report.idle;
      status.setWaitReason(call.id, report.asking ? { type: "subAgent" } : undefined);
      if (!isIdle && workflowInfo().historyLength > limits.delegationEvents) stop.request(HISTORY_LIMIT_FAILURE);
      if (!isIdle) await run.parent.waitForPermit("turn");
    }
    if (forwarded.failure !== stop.failure) {
      forwarded.failure = stop.failure;
      await (stop.isCancelled ? cancelWorkflow(childId) : signalWorkflow(childId, signals.halt, stop.failure));
    }
    if (forwarded.isPaused !== pause.isPaused) {
      forwarded.isPaused = pause.isPaused;
      await signalWorkflow(childId, signals.pause, forwarded.isPaused);
    }
    if (report && !isIdle) {
      const permit: Permit = { serial: report.serial, overspent: run.budget.checkLimits(), doubts: run.calls.doubts };
      await signalWorkflow(childId, signals.permit, permit);
    }
  }
  run.reports.unsubscribe(call.id);
  run.subRunIds.delete(childId);
  status.setWaitReason(call.id, undefined);
  mergeChildState(outcome.unreported, outcome.doubts);
  return { outcome, usage };
}
