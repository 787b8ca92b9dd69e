// The only place where a call is authorized, by the code that is deployed at that moment.
import { isToolEnabled } from "../../agent/adapters/openai.js";
import type { HookCall } from "../../agent/agent.js";
import type { ToolContext } from "../../agent/context.js";
import type { ResolvedTool } from "../../agent/resolved-tool.js";
import { isApproved } from "../../protocol/approval.js";
import { reopenApproval } from "../../protocol/approval-changes.js";
import { truncateWithEllipsis } from "../../protocol/content.js";
import { getErrorMessage, getErrorName } from "../../protocol/errors.js";
import type { NotRunStatus } from "../../protocol/events.js";
import { isJsonEqual } from "../../protocol/json.js";
import { type Policy, toPolicy } from "../../protocol/policy.js";
import type { Fact } from "../../protocol/tool-call.js";
import { getAgentUnknownWaitMs } from "../../protocol/tool-call-state-machine.js";
import { ALREADY_APPLIED, createNotExecutedResult } from "../../protocol/tool-result-messages.js";
import { readInDoubtState } from "../../store/in-doubt.js";
import { withHookTimeout } from "../hook-timeout.js";
import { describeAgent, logDeferral } from "../unknown-agent.js";
import { normalizeArguments, validateArguments } from "./arguments.js";
import type { Attempt } from "./attempt.js";
import { checkKey, checkLimits, type Duplicate } from "./check-claims.js";
import { getDispatchOptions, requiresRedispatch } from "./dispatch-options.js";
import { findCallTool } from "./find-tool.js";

/** The parsed arguments if the body may run; otherwise the fact that prevents it. */
type Authorization = Fact | Duplicate | { type: "authorized"; tool: ResolvedTool; args: unknown };

/** Fails closed: a schema, hook or policy that throws blocks the call. */
export async function authorizeToolCall(attempt: Attempt): Promise<Authorization> {
  try {
    return await evaluateToolCall(attempt);
  } catch (cause) {
    const error = { type: getErrorName(cause), message: truncateWithEllipsis(getErrorMessage(cause), 2000) };
    return { type: "rejected", result: { ...createNotExecutedResult("blocked", "A check on it failed."), error } };
  }
}

async function evaluateToolCall(attempt: Attempt): Promise<Authorization> {
  const { agent, call, ctx, request, scope } = attempt;
  const { registry } = attempt.services;
  const problem = await registry.mcpTools.get(scope.agent)?.prepareCall(call.name);
  if (problem) return { type: "notStarted", reason: "serverUnavailable", problem };
  // An MCP server's tools may have changed since the attempt was created.
  const tool = findCallTool(registry, scope, call);
  const waitedMs = getAgentUnknownWaitMs(call.redispatchCount ?? 0);
  const { unknownAgentTimeoutMs } = attempt.services;
  if (!tool && !agent && waitedMs < unknownAgentTimeoutMs) {
    logDeferral(describeAgent(scope.agent), unknownAgentTimeoutMs);
    return { type: "notStarted", reason: "agentUnknown" };
  }
  if (!tool) return createRejection("invalid", `The tool "${call.name}" no longer exists.`);
  // 0.1.0 gave this call's attempts another id, so a service that deduplicates by it would apply a retry again.
  const hasCallIdChanged = tool.hasUniqueCallId && !call.plan.hasUniqueCallId;
  if (hasCallIdChanged && call.uncertain) return createRejection("blocked");
  if (hasCallIdChanged || requiresRedispatch(tool, call.plan))
    return { type: "notStarted", reason: "toolChanged", plan: getDispatchOptions(attempt.services, tool) };

  if (!(await withHookTimeout("isEnabled", isToolEnabled(tool, ctx.context))))
    return createRejection("blocked", "This tool is disabled.");

  const parsed = await validateArguments(tool, call.args);
  if ("problem" in parsed)
    return createRejection("invalid", `Correct its arguments and call it again. ${parsed.problem}`);

  // The hook decides what a model may do, and would take a compensation for another call of the tool.
  const beforeTool = call.undo ? undefined : agent?.options.beforeTool;
  const blockReason = await withHookTimeout("beforeTool", beforeTool?.(toHookCall(attempt, parsed.value), ctx));
  if (typeof blockReason === "string") return createRejection("blocked", truncateWithEllipsis(blockReason, 4000));

  // Before the policy, so that nobody is asked to approve a duplicate.
  const keyFact = await checkKey(attempt, tool, parsed.value);
  if (keyFact) return keyFact;

  const { grant } = call;
  const grantPolicy = grant && { ...grant.policy, evidence: grant.evidence };
  // The policy at request time still applies if the deployed code requires none.
  const policy = (await resolvePolicy(tool, parsed.value, ctx)) ?? grantPolicy ?? (request.doubted ? {} : undefined);
  if (policy) {
    const args = await normalizeArguments(tool, call.args, parsed.value);
    // A new schema can add a default or strip a key, which no approver has seen.
    const isUnchanged = !request.doubted && isJsonEqual(args, call.args);
    const isGranted = grant && isUnchanged && isApproved(reopenApproval(grant, policy, Date.now()));
    const schema = policy.editable ? tool.schema.json : undefined;
    if (!isGranted) return { type: "needsApproval", args, policy, schema };
  }
  // A resolution can be stored before the vote on its repeat, and yet reach the workflow after it.
  if (call.repeats) {
    const states = await Array.fromAsync(call.repeats, (id) => readInDoubtState(attempt.services.store, id)).catch(
      () => undefined,
    );
    if (!states) return { type: "notStarted", reason: "runUnreadable" };
    const { opened, resolution } = states.find((state) => state.resolution?.outcome === "applied") ?? {};
    const isOwnAttempt = opened?.call.runId === ctx.runId && opened.call.callId === call.id;
    if (resolution)
      return isOwnAttempt ? { type: "resolved", resolution } : { type: "rejected", result: ALREADY_APPLIED };
  }
  const limitsFact = await checkLimits(attempt, tool, parsed.value);
  if (limitsFact) return limitsFact;
  if (attempt.interruption === "shutdown") return { type: "notStarted", reason: "workerShutdown" };
  if (attempt.interruption) return createRejection("cancelled");
  if (tool.subAgent) return { type: "needsSubAgent", task: (parsed.value as { task: string }).task };
  return { type: "authorized", tool, args: parsed.value };
}

const createRejection = (status: NotRunStatus, detail?: string): Fact => ({
  type: "rejected",
  result: createNotExecutedResult(status, detail),
});

export async function resolvePolicy(
  { approval }: ResolvedTool,
  args: unknown,
  ctx: ToolContext,
): Promise<Policy | undefined> {
  const rule =
    typeof approval === "function" ? await withHookTimeout("The approval policy", approval(args, ctx)) : approval;
  return rule ? toPolicy(rule) : undefined;
}

export const toHookCall = ({ call }: Attempt, args: unknown): HookCall => ({
  id: call.id,
  name: call.undo?.tool ?? call.name,
  args: args as HookCall["args"],
});
