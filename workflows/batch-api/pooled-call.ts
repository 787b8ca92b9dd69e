// An item's side of `batchApi`.
import { condition, workflowInfo } from "@temporalio/workflow";
import type { ModelRecord } from "../../protocol/activities.js";
import type { BatchAnswer, BatchStep, PooledCall } from "../../protocol/batch-api.js";
import type { RunComponents } from "../run/components.js";
import { hasPassed, waitUntil } from "../suspension/suspension.js";
import { waitForToolServers } from "../suspension/tool-server.js";

/** How long after the deadline an item waits for the answers of a cancelled batch. Only a terminated job or batch sends none. */
const REPLY_TIMEOUT = "1 hour";

/** Like `runActivity`, but the response comes from a provider's batch if one has it by `deadline`. */
export async function runPooledCall(
  run: RunComponents,
  deadline: number,
  runActivity: (step?: BatchStep) => Promise<ModelRecord>,
): Promise<ModelRecord> {
  if (hasPassed(deadline) || !run.parent.isLinked) return runActivity();
  const record = await runActivity({ type: "pool" });
  if (!record.pooled) return record;
  const { setting, ...call } = record.pooled;
  const answer = await waitForAnswer(run, call, deadline);
  await run.budget.excludeActiveTime(() => run.pause.waitUntilRunnable("call"));
  // An answer is already paid for, so only a direct request is subject to the budget.
  run.stop.throwIfStopped(answer ? undefined : run.budget.checkLimits());
  for (;;) {
    const parsed = await runActivity(answer && { type: "parse", answer, setting });
    if (!parsed.serverProblem) return parsed;
    await waitForToolServers(run, parsed.serverProblem);
  }
}

async function waitForAnswer(
  { identity, parent, status, stop, batchReplies }: RunComponents,
  pooled: Omit<PooledCall, "index" | "execution">,
  deadline: number,
): Promise<BatchAnswer | undefined> {
  stop.throwIfStopped();
  const replies = batchReplies.subscribe(pooled.activityId);
  const hasEnded = (): boolean => replies.length > 0 || stop.isStopped || !parent.isLinked;
  // The report that the run is idle carries the call to the job.
  parent.attachCall({ ...pooled, index: Number(identity.input.parent?.key), execution: workflowInfo().runId });
  await status.trackBlockedTask(async () => {
    if (!hasPassed(deadline)) await waitUntil(hasEnded, deadline);
    // A second timer, so that an outage of the workers does not use up the timeout.
    if (!hasEnded()) await condition(hasEnded, REPLY_TIMEOUT);
  });
  batchReplies.unsubscribe(pooled.activityId);
  return replies[0]?.answer;
}
