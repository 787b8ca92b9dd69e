// The attempt that follows a wait. The call was authorized before its body ran, so it is not authorized again.
import type { ResolvedTool } from "../../agent/resolved-tool.js";
import { getErrorMessage } from "../../protocol/errors.js";
import { DEFAULT_BACKOFF, type Fact } from "../../protocol/tool-call.js";
import { describeAgent, logDeferral } from "../unknown-agent.js";
import { validateArguments } from "./arguments.js";
import type { Attempt } from "./attempt.js";
import { executeTool } from "./execute.js";

/** Calls the deployed `resume`, if there is one. Resolves with the parsed arguments too, which `afterTool` needs. */
export async function resumeTool(attempt: Attempt, mode: "local" | "regular"): Promise<{ fact: Fact; args: unknown }> {
  const { tool, agent, call, services, scope } = attempt;
  // Without the agent there is no `afterTool`, so the outcome must not become a result.
  if (!tool && !agent) {
    logDeferral(describeAgent(scope.agent), services.unknownAgentTimeoutMs);
    return { fact: { type: "notStarted", reason: "agentUnknown" }, args: call.args };
  }
  const parsed = tool && (await parseArguments(tool, attempt));
  const args = parsed && "value" in parsed ? parsed.value : call.args;
  const failRun = (problem: string): { fact: Fact; args: unknown } => {
    const error = { type: "ResumeUnavailable", message: `${problem} Deploy the tool as it was, then retry the run.` };
    return {
      fact: { type: "threw", kind: "fail", error, tool: { ...DEFAULT_BACKOFF, effect: call.plan.effect } },
      args,
    };
  };
  // The outcome must not bypass the checks in a `resume` that a deploy has removed.
  if (!tool?.resume && call.wait?.request.hasResume)
    return failRun("Its wait has ended, but its `resume` is no longer deployed.");
  if (!tool?.resume) return { fact: { type: "noResume" }, args };
  if (parsed && "problem" in parsed)
    return failRun(`Its wait has ended, but its schema now rejects the arguments (${parsed.problem}).`);
  // A local activity can run twice, and at the same time as a regular one. It cannot wait for a quota either.
  if (mode === "local" && (tool.effect !== "read" || tool.rateLimit))
    return { fact: { type: "notStarted", reason: "notLocal" }, args };
  return { fact: (await executeTool(attempt, tool, args, mode)).fact, args };
}

const parseArguments = (tool: ResolvedTool, { call }: Attempt): ReturnType<typeof validateArguments> =>
  validateArguments(tool, call.args).catch((error: unknown) => ({ problem: getErrorMessage(error) }));
