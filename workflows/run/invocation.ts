// Runs that have no model: `invoke` of a tool, and `ask`.
import { toResultValue } from "../../protocol/call-result.js";
import { contentToText, type Json, truncateWithEllipsis } from "../../protocol/content.js";
import type { ApprovalOutcome } from "../../protocol/events.js";
import { toJson } from "../../protocol/json.js";
import type { Question } from "../../protocol/question.js";
import type { DispatchOptions } from "../../protocol/tool-call.js";
import { getInvocationDoubt, isResultLost } from "../../protocol/tool-call-state-machine.js";
import { toAnswerOutcome } from "../../protocol/wait.js";
import { createQuestionRequest } from "../suspension/approval.js";
import { collectVotes } from "../suspension/vote-collector.js";
import { executeToolCalls } from "../tool-call/execute.js";
import type { RunComponents } from "./components.js";
import { continueRunAsNew } from "./turn-boundary.js";

export async function runTool(run: RunComponents, plan: DispatchOptions): Promise<Json> {
  const { agent: name, input: args = {} } = run.identity.input;
  const { carried, resumable } = run.calls;
  const call = carried[0] ?? resumable[0] ?? { id: "call-1", name, args, plan, attempt: 1 };
  const [result] = await executeToolCalls(run, carried.length > 0 ? carried : [call]);
  if (run.calls.carried.length > 0) await continueRunAsNew(run);
  run.stop.throwIfStopped();
  if (!result) throw new Error(`Call "${call.id}" completed without a result.`);
  const doubt = getInvocationDoubt(call, result);
  if (doubt) run.calls.addUnrecordedDoubt(call, doubt);
  if (isResultLost(result) || result.status !== "ok") {
    const cause = result.error?.message ?? truncateWithEllipsis(contentToText(result.content), 2000);
    const outcome = isResultLost(result) ? "ran, but its result is lost" : `ended as ${result.status}`;
    run.stop.throwIfStopped({ code: "tool_error", message: `Tool "${name}" ${outcome}: ${cause}` });
  }
  return toResultValue(result) ?? null;
}

/** Without `details`, returns the answer, or `null` if the question was denied or expired. */
export async function runQuestion(run: RunComponents, question: Question): Promise<Json> {
  const decision = await collectVotes(run, createQuestionRequest(run, { id: "question", name: "ask" }, question));
  run.stop.throwIfStopped();
  const outcome = toAnswerOutcome(decision.outcome as ApprovalOutcome, decision.approval);
  if (question.details) return toJson(outcome);
  return outcome.type === "answer" ? outcome.answer : null;
}
