// Finds the batch of a submission whose response was lost. Only its results can prove that a batch is ours.
import type { Experimental_BatchV4ListItem as ListedBatch } from "@ai-sdk/provider";
import type { ModelBatchActivities } from "../../protocol/activities.js";
import type { ModelBatchInput, SubmissionPeriod } from "../../protocol/batch-api.js";
import { withHeartbeat } from "../heartbeat.js";
import type { Services } from "../services.js";
import { type BatchProvider, createPendingFailure, getBatchProvider, getRequestId } from "./provider.js";

/** How far the provider's clock may differ from Temporal's. */
const CLOCK_SKEW_MS = 2 * 60_000;
/** How long a provider may take to list a batch that it has received. */
const LISTING_DELAY_MS = 20_000;

export function findModelBatch(
  services: Services,
  { agent, calls }: ModelBatchInput,
  period: SubmissionPeriod,
): ReturnType<ModelBatchActivities["findModelBatch"]> {
  return withHeartbeat(async () => {
    const provider = getBatchProvider(services, agent);
    if (!provider.api.doListBatches) return "unknown";
    const requestIds = new Set(calls.map(getRequestId));
    let mayExist = Date.now() < period[1] + LISTING_DELAY_MS;
    for await (const { batchId, status, requestCounts } of listBatches(provider, period)) {
      // A lower count proves nothing: OpenAI reports 0 while it validates a batch, and a call may have been left out.
      if ((requestCounts?.total ?? 0) > calls.length) continue;
      if (status === "pending") mayExist = true;
      else if (requestIds.has(await readFirstRequestId(provider, batchId)))
        return { id: batchId, model: provider.model };
    }
    if (mayExist) throw createPendingFailure();
    return "absent";
  });
}

/** The batches that may have been created in the period. Providers list the newest first. */
async function* listBatches(
  { api, headers }: BatchProvider,
  [start, end]: SubmissionPeriod,
): AsyncGenerator<ListedBatch> {
  const getCreationTime = ({ createdAt }: ListedBatch): number => (createdAt ? Date.parse(createdAt) : start);
  let cursor: string | undefined;
  do {
    const page = await api.doListBatches?.({ headers, cursor, limit: 100 });
    const recent = page?.batches.filter((batch) => getCreationTime(batch) >= start - CLOCK_SKEW_MS) ?? [];
    yield* recent.filter((batch) => getCreationTime(batch) <= end + CLOCK_SKEW_MS);
    cursor = recent.length > 0 ? page?.nextCursor : undefined;
  } while (cursor);
}

async function readFirstRequestId({ api, headers }: BatchProvider, batchId: string): Promise<string> {
  for await (const { id } of await api.doGetBatchResults({ batchId, headers })) return id;
  return "";
}
