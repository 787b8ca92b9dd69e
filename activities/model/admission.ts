import { setTimeout as sleep } from "node:timers/promises";
import { activityInfo } from "@temporalio/activity";
import type { ResolvedModel } from "../../agent/model-list.js";
import type { Priority } from "../../protocol/priority.js";
import type { Admission } from "../quota/gate.js";
import type { Quotas } from "../quota/quotas.js";
import { classifyModelError, MAX_RETRY_DURATION_MS, ModelCallError } from "./failures.js";
import type { ModelRequest, ModelResponse } from "./generate.js";
import { estimateTokens } from "./usage.js";

const MAX_WAIT_MS = { firstRequest: 5000, laterRequest: 120_000 };
/** Assumed until a model has answered once, unless `maxOutputTokens` is lower. */
const INITIAL_OUTPUT_TOKENS = 1000;

/** For each model: by how many tokens its recent calls exceeded the estimate of their input. */
const extraTokens = new WeakMap<object, number>();

/** Passes the requests of one attempt of a model activity through their quotas. */
export class ModelAdmission {
  private hasSentRequest = false;

  constructor(
    private readonly quotas: Quotas,
    private readonly priority: Priority,
    private readonly signal: AbortSignal,
  ) {}

  /** Throws a `ModelCallError` of the kind "deferred" if the first request's turn is not near. */
  async send(
    entry: ResolvedModel,
    request: ModelRequest,
    sendRequest: () => Promise<ModelResponse>,
  ): Promise<ModelResponse> {
    const inputTokens = this.quotas.hasTokenLimit(entry) ? estimateTokens([request.prompt, request.tools]) : 0;
    const initialExtra = Math.min(entry.settings?.maxOutputTokens ?? Infinity, INITIAL_OUTPUT_TOKENS);
    const { finish } = await this.admit(
      entry,
      Math.max(1, inputTokens + (extraTokens.get(entry.model) ?? initialExtra)),
    );
    try {
      const response = await sendRequest();
      const tokens = response.usage.inputTokens + response.usage.outputTokens;
      const extra = tokens - inputTokens;
      extraTokens.set(entry.model, 0.8 * (extraTokens.get(entry.model) ?? extra) + 0.2 * extra);
      finish({ tokens });
      return response;
    } catch (error) {
      const { cause, delay } = classifyModelError(error);
      finish(cause === "rateLimit" ? { throttle: { retryAfterMs: delay } } : {});
      throw error;
    }
  }

  private async admit(entry: ResolvedModel, tokens: number): Promise<Exclude<Admission, { delayMs: number }>> {
    const { priority, signal } = this;
    const { quotaName, model } = entry;
    const { workflowExecution, activityId, scheduledTimestampMs: queuedAt } = activityInfo();
    const maxWaitMs = this.hasSentRequest ? MAX_WAIT_MS.laterRequest : MAX_WAIT_MS.firstRequest;
    const call = { id: `${workflowExecution?.runId}.${activityId}`, priority, queuedAt, model, tokens, maxWaitMs };
    for (;;) {
      const admission = await this.quotas.admit(quotaName, call, signal);
      if ("finish" in admission) {
        this.hasSentRequest = true;
        return admission;
      }
      // Only the first calls in the queue are sent and refused, so the others would never use up their retries.
      if (Math.min(Date.now() - queuedAt, this.quotas.getRefusingMs(entry)) > MAX_RETRY_DURATION_MS)
        throw new ModelCallError(
          "permanent",
          `Model "${model.modelId}" has refused every request for an hour (HTTP 429).`,
        );
      // The next attempt would send the earlier requests again, and might never get further.
      if (this.hasSentRequest) await sleep(admission.delayMs, undefined, { signal });
      else {
        const message = `The call to model "${model.modelId}" is waiting for its quota or for a slot.`;
        throw new ModelCallError("deferred", message, { delay: admission.delayMs });
      }
    }
  }
}
