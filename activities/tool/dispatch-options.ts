import type { ResolvedTool } from "../../agent/resolved-tool.js";
import { isJsonEqual } from "../../protocol/json.js";
import type { DispatchOptions } from "../../protocol/tool-call.js";
import type { Services } from "../services.js";

/** How long a turn's local calls may hold the workflow task open, which delays votes, cancellation and sibling calls. */
export const LOCAL_EXECUTION_MILLIS = 250;

export const canRunLocally = ({ slowTools }: Services, tool: ResolvedTool): boolean =>
  tool.effect === "read" && !tool.thread && !tool.rateLimit && !slowTools.has(tool);

export function getDispatchOptions(services: Services, tool: ResolvedTool): DispatchOptions {
  // A call that may need approval is authorized locally first, so that it is reported as started only once it can run.
  const hasClaims = Boolean(tool.key ?? tool.limits) || undefined;
  const quick = Boolean(tool.approval || tool.subAgent || hasClaims) || canRunLocally(services, tool);
  return {
    effect: tool.effect,
    timeout: tool.timeout,
    attempts: tool.retry.attempts,
    quick: quick || undefined,
    subAgent: tool.subAgent,
    hasUniqueCallId: tool.hasUniqueCallId,
    hasClaims,
    hasCompensate: tool.compensate && true,
    ...getRecoveryOptions(tool),
  };
}

const getRecoveryOptions = ({
  retry,
  verify,
  inDoubt,
}: ResolvedTool): Pick<DispatchOptions, "backoff" | "verify" | "inDoubt"> => ({
  backoff: { delay: retry.delay, maxDelay: retry.maxDelay },
  verify: verify && true,
  inDoubt,
});

const strictness = { read: 0, idempotent: 1, write: 2 };

/** Whether a deploy has changed the tool so that it must not run as it was scheduled. */
export function requiresRedispatch(tool: ResolvedTool, plan: DispatchOptions): boolean {
  const { effect, timeout, subAgent, backoff, verify, inDoubt } = plan;
  if (strictness[tool.effect] > strictness[effect] || tool.timeout > timeout || tool.subAgent !== subAgent) return true;
  // The workflow acts on these if the worker is lost. Format 1 has none, so its writes never run without a fence.
  return tool.effect !== "read" && !subAgent && !isJsonEqual(getRecoveryOptions(tool), { backoff, verify, inDoubt });
}
