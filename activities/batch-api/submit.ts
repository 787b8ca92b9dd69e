import {
  APICallError,
  type Experimental_BatchV4Request as BatchRequest,
  type Experimental_BatchV4StartResult as StartResult,
  UnsupportedFunctionalityError,
} from "@ai-sdk/provider";
import { activityInfo, log } from "@temporalio/activity";
import type { ModelBatchInput, PooledCall, Submission } from "../../protocol/batch-api.js";
import { getErrorName } from "../../protocol/errors.js";
import { getItemRunId } from "../../protocol/job.js";
import { toJson, toWellFormed } from "../../protocol/json.js";
import { limits } from "../../protocol/limits.js";
import { mapInChunks } from "../../store/map-in-chunks.js";
import { withHeartbeat } from "../heartbeat.js";
import { buildBatchRequest } from "../model/batch-step.js";
import { classifyModelError } from "../model/failures.js";
import { resolveTurnConfig } from "../model/turn-config.js";
import { createRunContext, type Services } from "../services.js";
import { acquireSubmissionLease } from "./lease.js";
import { type BatchProvider, findBatchProvider, getRequestId } from "./provider.js";

/** Rebuilds each call's request from its run's history, and submits them as one batch. */
export function submitModelBatch(services: Services, input: ModelBatchInput): Promise<Submission> {
  return withHeartbeat(async (heartbeat) => {
    const serverProblem = await services.registry.mcpTools.get(input.agent)?.prepareTurn();
    const provider = findBatchProvider(services, input.agent);
    if (!provider || serverProblem) return "retry";
    const requests: BatchRequest[] = [];
    // A call that cannot be rebuilt is left out. It is later sent directly, which reports the error to its run.
    const rebuild = (call: PooledCall) => rebuildRequest(services, provider, input, call).catch(() => undefined);
    for await (const request of mapInChunks(input.calls, rebuild)) {
      if (heartbeat.signal.aborted) break;
      if (request) requests.push(request);
    }
    if (heartbeat.signal.aborted) return "retry";
    if (requests.length === 0) return "refused";
    using lease = await acquireSubmissionLease(services.store, activityInfo().taskToken);
    if (lease.signal.aborted) return "retry";
    try {
      const { batchId, warnings } = await startBatch(provider, requests, lease.signal);
      const distinct = new Map(warnings.map(({ warning }) => [JSON.stringify(warning), toJson(warning)]));
      return { id: batchId, model: provider.model, warnings: [...distinct.values()].slice(0, limits.warnings.count) };
    } catch (error) {
      return classifySubmissionError(input, error);
    }
  });
}

async function rebuildRequest(
  services: Services,
  { agent, entry }: BatchProvider,
  input: ModelBatchInput,
  call: PooledCall,
): Promise<BatchRequest> {
  const { conversationCache } = services;
  const run = { id: getItemRunId(input.jobId, call.index), execution: call.execution };
  const { window } = await conversationCache.readConversation(run, call.activityId);
  const ctx = createRunContext(services, await conversationCache.getRunMetadata(run), { agent: input.agent });
  const { request } = buildBatchRequest(entry, agent, await resolveTurnConfig(agent, entry.model, window, ctx), window);
  const options = { ...request, prompt: toWellFormed(request.prompt) } as never;
  return { type: "text", id: getRequestId(call), modelId: entry.model.modelId, options };
}

async function startBatch(
  { api, headers }: BatchProvider,
  requests: BatchRequest[],
  abortSignal: AbortSignal,
): Promise<StartResult> {
  const options = { headers, abortSignal };
  try {
    return await api.doStartBatch({ ...options, requests });
  } catch (error) {
    if (!UnsupportedFunctionalityError.isInstance(error)) throw error;
    // Nothing was sent. Some batch APIs have no structured output, and the instructions also state the schema.
    const plain = requests.map((request) => ({
      ...request,
      options: { ...request.options, responseFormat: undefined },
    }));
    return await api.doStartBatch({ ...options, requests: plain as BatchRequest[] });
  }
}

function classifySubmissionError({ jobId, calls }: ModelBatchInput, error: unknown): Submission {
  const { kind, cause } = classifyModelError(error, "transient");
  if (cause === "rateLimit") return "retry";
  if (kind === "transient") return "unknown";
  // The provider's message may quote a request.
  const reason = APICallError.isInstance(error) ? `HTTP ${error.statusCode}` : getErrorName(error);
  log.warn(`Job "${jobId}" sends ${calls.length} model calls directly, because their batch was refused (${reason}).`);
  return "refused";
}
