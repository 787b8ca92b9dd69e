import { condition, makeContinueAsNewFunc, patched, workflowInfo } from "@temporalio/workflow";
import { getSuccessorInput, type RunInput } from "../../protocol/run.js";
import { patches } from "../../protocol/stored-names.js";
import { retryingActivities } from "../activities.js";
import type { RunComponents } from "./components.js";
import { flushPendingCommands } from "./lifecycle.js";

/** Everything that happens between two turns. */
export async function prepareTurn(run: RunComponents): Promise<void> {
  if (run.calls.carried.length > 0) await continueRunAsNew(run);
  await waitBetweenTurns(run, () => !run.pause.isPaused);
  await run.pause.waitUntilRunnable("turn");
  run.stop.throwIfStopped(run.budget.checkLimits());
  await run.mailbox.readSteering();
  if (run.history.shouldContinueAsNew()) await continueRunAsNew(run);
  run.stop.throwIfStopped();
}

/** Idles until `isReady`. Signals also grow the history, so the run may continue as new meanwhile. */
export async function waitBetweenTurns(run: RunComponents, isReady: () => boolean): Promise<void> {
  const canProceed = (): boolean => isReady() || run.stop.isStopped;
  if (!canProceed())
    await run.status.trackBlockedTask(() => condition(() => canProceed() || run.history.shouldContinueAsNew()));
  if (!canProceed()) await continueRunAsNew(run);
  run.stop.throwIfStopped();
}

/** Afterwards the successor needs nothing from this execution, which retention may delete before a worker reads it. */
async function savePages(run: RunComponents): Promise<void> {
  await retryingActivities.saveWindow();
  do {
    await run.mailbox.saveBacklog();
    await flushPendingCommands(run);
    run.stop.throwIfStopped();
  } while (!run.mailbox.inlineLocalBacklog());
}

export async function continueRunAsNew(run: RunComponents): Promise<never> {
  await flushPendingCommands(run);
  run.stop.throwIfStopped();
  if (!run.state.isTool && patched(patches.savePagesAtRollover)) await savePages(run);
  run.budget.flushActiveTime();
  // With an await between here and the command, a signal could be lost.
  const resumes = { execution: workflowInfo().runId, reason: "rollover", state: run.state } as const;
  const input = getSuccessorInput(run.identity.input, resumes);
  // With the memo, a carried request stays in the inbox until a worker starts the next execution.
  const memo = run.state.carried && workflowInfo().memo;
  return makeContinueAsNewFunc<(input: RunInput) => Promise<unknown>>({ memo })(input);
}
