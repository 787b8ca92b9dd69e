import { CancellationScope } from "@temporalio/workflow";
import type { Json } from "../protocol/content.js";
import type { RunInput, RunOutcome } from "../protocol/run.js";
import { runCompensation } from "./run/compensation.js";
import { createRunComponents, type RunComponents } from "./run/components.js";
import { runQuestion, runTool } from "./run/invocation.js";
import { type RunKind, runToCompletion } from "./run/lifecycle.js";
import { callModel } from "./run/model.js";
import { runSessionLoop } from "./run/session.js";
import { prepareTurn } from "./run/turn-boundary.js";
import { executeToolCalls } from "./tool-call/execute.js";

/** The one workflow behind every run, session, sub-agent, compensation, `invoke` and `ask`. */
export function perdureRun(input: RunInput): Promise<RunOutcome> {
  const cancelRequested = CancellationScope.current().cancelRequested;
  // Cancellation is only a stop request: the run still records the result of each call.
  return CancellationScope.nonCancellable(() => {
    const run = createRunComponents(input, cancelRequested);
    return runToCompletion(
      run,
      (kind) => executeRun(run, kind),
      () => executeToolCalls(run, run.calls.carried),
    );
  });
}

function executeRun(run: RunComponents, kind: RunKind): Promise<Json> {
  switch (kind.type) {
    case "agent":
      return runAgentLoop(run);
    case "session":
      return runSessionLoop(run, kind.session, runAgentLoop);
    case "tool":
      return runTool(run, kind.plan);
    case "question":
      return runQuestion(run, kind.question);
    case "compensation":
      return runCompensation(run, kind.target);
  }
}

async function runAgentLoop(run: RunComponents): Promise<Json> {
  if (run.identity.input.resumes?.reason === "retry") await executeToolCalls(run, run.calls.resumable);
  else if (run.calls.carried.length > 0) await executeToolCalls(run, run.calls.carried);
  for (;;) {
    await prepareTurn(run); // pause, budget, new messages, continue-as-new
    if (run.inDoubt.hasNotes) await run.inDoubt.recordNotes();
    const response = await callModel(run);
    if (response.output !== undefined && !run.mailbox.hasSteering) return response.output;
    await executeToolCalls(run, response.calls);
  }
}
