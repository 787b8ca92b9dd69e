import { isCancellation } from "@temporalio/workflow";
import type { ToolCall } from "../../protocol/events.js";
import { checkToolServers } from "../activities.js";
import type { RunParts } from "../run/components.js";
import type { SuspensionHandler } from "./suspension.js";

/**
 * Resolves once the MCP servers that `call`, or else the next model request, needs are available, or the run is stopped.
 * Temporal's retries of the activity add nothing to history. The run keeps its batch slot, because the job's other items
 * need the same servers. The wait does not count against the run's `budget.time`.
 */
export async function waitForToolServers(
  { budget, identity, journal, status, stop }: RunParts<"budget" | "identity" | "journal" | "status" | "stop">,
  reason: string,
  call?: ToolCall,
): Promise<void> {
  const waiterId = call?.id ?? "model";
  status.setWaitReason(waiterId, { type: "toolServer" });
  try {
    await journal.record({ type: "run.blocked", reason, callId: call?.id });
    if (stop.isStopped) return;
    await budget.excludeActiveTime(async () => {
      try {
        await stop.runInterruptible("failure", () => checkToolServers(identity.scope, call?.name));
      } catch (error) {
        if (!isCancellation(error)) throw error;
      }
    });
  } finally {
    status.setWaitReason(waiterId, undefined);
  }
}

export const waitForCallServer: SuspensionHandler<"toolServer"> = async (run, call, { problem }) => {
  await waitForToolServers(run, problem, call.state);
  return call.handleFact({ type: "serverAvailable" });
};
