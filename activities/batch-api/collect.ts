// Waits for a provider's batch, and sends its results to the runs that asked for them.
import { log } from "@temporalio/activity";
import { WorkflowNotFoundError } from "@temporalio/common";
import type { BatchAnswer, BatchReply, ModelBatchInput, PooledCall, ProviderBatch } from "../../protocol/batch-api.js";
import { getItemRunId } from "../../protocol/job.js";
import { getJsonByteLength } from "../../protocol/json.js";
import { limits } from "../../protocol/limits.js";
import { signals } from "../../protocol/stored-names.js";
import { withHeartbeat } from "../heartbeat.js";
import { toStreamParts } from "../model/batch-step.js";
import type { Services } from "../services.js";
import { createPendingFailure, getBatchProvider, getRequestId } from "./provider.js";

export function waitForModelBatch(services: Services, agent: string, batch: ProviderBatch): Promise<true> {
  return withHeartbeat(async ({ signal: abortSignal }) => {
    const { api, headers } = getBatchProvider(services, agent, batch.model);
    const { status } = await api.doGetBatchStatus({ batchId: batch.id, headers, abortSignal });
    if (status === "pending") throw createPendingFailure();
    return true as const;
  });
}

export async function cancelModelBatch(
  services: Services,
  agent: string,
  batch: ProviderBatch,
  needsResults: boolean,
): Promise<true> {
  const [{ status }] = await withHeartbeat(async ({ signal: abortSignal }) => {
    const { api, headers } = getBatchProvider(services, agent, batch.model);
    // A provider may refuse to cancel a batch that is ending. Each poll repeats the request, so any error can be ignored.
    return Promise.allSettled([api.doCancelBatch?.({ batchId: batch.id, headers, abortSignal })]);
  });
  if (status === "fulfilled" && !needsResults) return true;
  return waitForModelBatch(services, agent, batch);
}

/** Replies one at a time, which paces the reports that the resumed items send to their job. */
export function deliverModelBatch(services: Services, input: ModelBatchInput, batch: ProviderBatch): Promise<true> {
  return withHeartbeat(async ({ signal: abortSignal }) => {
    const { api, headers } = getBatchProvider(services, input.agent, batch.model);
    const unanswered = new Map(input.calls.map((call) => [getRequestId(call), call]));
    for await (const item of await api.doGetBatchResults({ batchId: batch.id, headers, abortSignal })) {
      const call = unanswered.get(item.id);
      if (!call || item.type !== "text" || item.status !== "succeeded") continue;
      const answer = { model: batch.model, parts: toStreamParts(item.result, batch.warnings) };
      if (getJsonByteLength(answer) > limits.batchApi.answer) continue;
      await sendReply(services, input.jobId, call, answer);
      unanswered.delete(item.id);
    }
    if (unanswered.size > 0)
      log.warn(`Batch ${batch.id} of job "${input.jobId}" has no answer for ${unanswered.size} of its model calls.`);
    await releaseModelBatch(services, { ...input, calls: [...unanswered.values()] });
    return true as const;
  });
}

export function releaseModelBatch(services: Services, { jobId, calls }: ModelBatchInput): Promise<void> {
  return withHeartbeat(async () => {
    for (const call of calls) await sendReply(services, jobId, call);
  });
}

/** A run ignores a second reply, so the activity can be retried. */
async function sendReply({ store }: Services, jobId: string, call: PooledCall, answer?: BatchAnswer): Promise<void> {
  const reply: BatchReply = { activityId: call.activityId, answer };
  const run = store.temporal.workflow.getHandle(getItemRunId(jobId, call.index), call.execution);
  await run.signal(signals.batchReply, reply).catch((error: unknown) => {
    if (!(error instanceof WorkflowNotFoundError)) throw error;
  });
}
