import type {
  ActivityScope,
  CallRequest,
  RunActivities,
  ToolCallRecord,
  WithheldResult,
} from "../protocol/activities.js";
import { PerdureError } from "../protocol/errors.js";
import { createExternalFailureOutcome } from "../protocol/run.js";
import { toSubAgentFact, withholdResult } from "../protocol/sub-agent-outcome.js";
import { getNextAction } from "../protocol/tool-call-state-machine.js";
import { SUB_AGENT_RESULT_DELETED } from "../protocol/tool-result-messages.js";
import { waitForRunOutcome } from "../store/journal.js";
import { getExecutionInfo, getRetryInput, toExecution } from "../store/runs.js";
import { withHeartbeat } from "./heartbeat.js";
import type { Services } from "./services.js";
import { recordSubAgentResult } from "./tool/call-tool.js";

export async function recordWithheldResult(
  services: Services,
  scope: ActivityScope,
  request: CallRequest,
  { subRun, isCompleted, runFailure, usage }: WithheldResult,
): Promise<ToolCallRecord> {
  const outcome = await withHeartbeat(({ signal }) => waitForRunOutcome(services.store, subRun, signal)).catch(
    (error: unknown) => {
      if (error instanceof PerdureError && error.code === "not_found") return undefined;
      throw error;
    },
  );
  const fact =
    !outcome && isCompleted
      ? ({ type: "returned", result: SUB_AGENT_RESULT_DELETED } as const)
      : toSubAgentFact(outcome ?? createExternalFailureOutcome("deleted"), runFailure);
  const { result, doubt, fatal } = getNextAction(request.call, fact);
  return recordSubAgentResult(services, scope, request, { result, doubt, fatal, usage });
}

export function getSubAgentRetryInput(
  { store }: Services,
  runId: string,
): ReturnType<RunActivities["getSubAgentRetryInput"]> {
  return withHeartbeat(async ({ signal }) => {
    for (;;) {
      const info = await getExecutionInfo(store, runId);
      if (!info) return { ending: createExternalFailureOutcome("deleted") };
      const next = await getRetryInput(store, info);
      if (next) return "input" in next ? next : { ending: withholdResult(next.ending, toExecution(info).execution) };
      await waitForRunOutcome(store, { id: runId }, signal);
    }
  });
}
