// Suspends a call whose body has returned a wait, passes the outcome to `resume`, and repeats while that returns another.
import type { Question } from "../../protocol/question.js";
import { getWaitDeadline, type PendingWait, toAnswerOutcome, toWaitSummary } from "../../protocol/wait.js";
import type { RunComponents } from "../run/components.js";
import { HISTORY_LIMIT_FAILURE } from "../run/history-monitor.js";
import type { ActiveCall, NextAction } from "../tool-call/active-call.js";
import { dispatchResume } from "../tool-call/resume.js";
import { createQuestionRequest } from "./approval.js";
import { waitForEvent } from "./event.js";
import { type SuspensionHandler, waitUntil } from "./suspension.js";
import { VoteCollector } from "./vote-collector.js";
import { Waiting, type WaitResult } from "./waiting.js";

/** Polls whose deadlines have already passed would otherwise never end their workflow task. */
const POLLS_PER_TASK = 100;

/** The call stays idle through `resume`, so that a poll adds nothing to the history of a parent or a job. */
export const waitForOutcome: SuspensionHandler<"wait"> = (run, call, suspension) =>
  run.status.trackBlockedTask(async () => {
    const { status } = run;
    status.setWaitReason(call.state.id, { type: "wait" });
    let action: NextAction = { type: "suspend", suspension };
    for (;;) {
      if (action.type === "dispatch") action = await dispatchResume(run, call, action.delay);
      else if (action.type === "suspend" && action.suspension.type === "wait")
        action = await waitOnce(run, call, action.suspension.isCarried);
      else break;
    }
    if (action.type !== "carry") status.setWaitReason(call.state.id, undefined);
    return action;
  });

async function waitOnce(run: RunComponents, call: ActiveCall, isCarried = false): Promise<NextAction> {
  const { id: callId, name } = call.state;
  const wait = call.state.wait as PendingWait;
  if (wait.end) return call.handleFact({ type: "waitEnded", end: wait.end });
  run.rollover.beginSuspension("wait");
  if (!isCarried) await startWait(run, call, wait);
  const removeListener = run.clock.onAdvance((millis) => {
    if (wait.until === undefined) return;
    wait.until -= millis;
    void run.journal.record({ type: "_waitMoved", callId, wait: toWaitSummary(wait) });
  });
  const waiting = new Waiting(run, call.state);
  const result = await waitForResult(run, call, waiting, wait);
  removeListener();
  run.rollover.endSuspension();
  // In the task that consumes the event, so that a run which is then terminated still shows it.
  if (typeof result === "object") await run.journal.record({ type: "tool.resumed", callId, name, outcome: result });
  // Only then is the event used, so none is offered again after a run has acted on it.
  await waiting.released;
  if (result === "stopped") return call.handleFact({ type: "runStopped" });
  if (result === "carried") return call.handleFact({ type: "carried" });
  // Now, so that the copy of the call that `run.retry()` resumes can resolve its record.
  if (result.type === "event") run.inDoubt.assignRecordId(call.state);
  return call.handleFact({ type: "waitEnded", end: result });
}

async function startWait(run: RunComponents, { state }: ActiveCall, wait: PendingWait): Promise<void> {
  run.history.markProgress();
  // The body has run, so the period of its limits starts now, however long the wait lasts.
  if (wait.serial === 1 && state.claims?.limits) await run.claims.spendLimits(state.claims);
  // A sibling that cannot be carried, such as a sub-agent, has prevented continue-as-new.
  if (run.history.isNearLimit) run.stop.request(HISTORY_LIMIT_FAILURE);
  if (wait.serial % POLLS_PER_TASK === 0) await waitUntil(() => false, Date.now() + 1);
  // `run.retry()` keeps a deadline, except that it asks a question anew.
  if (wait.until === undefined || wait.request.type === "answer")
    wait.until = getWaitDeadline(wait.request, Date.now());
  await run.journal.record({ type: "tool.suspended", callId: state.id, name: state.name, wait: toWaitSummary(wait) });
}

function waitForResult(run: RunComponents, call: ActiveCall, waiting: Waiting, wait: PendingWait): Promise<WaitResult> {
  const { request } = wait;
  switch (request.type) {
    case "event":
      return waitForEvent(run, waiting, wait, request.keys);
    case "time":
      return waitForTime(waiting, wait);
    case "answer":
      return waitForAnswer(run, call, waiting, request.question);
  }
}

async function waitForTime(waiting: Waiting, wait: PendingWait): Promise<WaitResult> {
  const getDeadline = (): number => wait.until as number;
  for (;;) {
    const result = (await waiting.waitWhilePaused()) ?? (await waiting.waitUntil(() => false, getDeadline));
    if (result !== "paused") return result ?? { type: "elapsed" };
  }
}

async function waitForAnswer(
  run: RunComponents,
  { state }: ActiveCall,
  waiting: Waiting,
  question: Question,
): Promise<WaitResult> {
  if (run.stop.isStopped && !state.openRequest) return "stopped";
  const request = state.openRequest?.approval ?? createQuestionRequest(run, state, question);
  const collector = new VoteCollector(run, request, { isObsolete: () => waiting.isInterrupted, call: state });
  const { outcome, approval } = await collector.waitForDecision();
  if (outcome === "carried") return outcome;
  run.status.setWaitReason(state.id, { type: "wait" });
  if (outcome === "cancelled") return run.stop.isStopped ? "stopped" : waiting.acceptInterruption();
  await waitUntil(() => !run.pause.isBlocking);
  return toAnswerOutcome(outcome, approval);
}
