// Sends one request to a provider and reads the response stream to its end.

import type { LanguageModelV3StreamPart } from "@ai-sdk/provider";
import type { Model, ResolvedModel } from "../../agent/model-list.js";
import { getProviderCapabilities } from "../../agent/provider-capabilities.js";
import type { Usage } from "../../protocol/budget.js";
import type { Source } from "../../protocol/events.js";
import { toWellFormed } from "../../protocol/json.js";
import type { Trace } from "../../protocol/run.js";
import { markFailed, withSpan } from "../tracing.js";
import type { ModelAdmission } from "./admission.js";
import { classifyModelError, ModelCallError } from "./failures.js";
import { type Finish, resolveFinishReason } from "./finish-reason.js";
import { type RawPart, ResponseBuilder } from "./response-builder.js";
import { calculateUsage } from "./usage.js";

/** Some models think for minutes before their first token. */
const IDLE_TIMEOUT_MS = 15 * 60_000;

/** The options of `doStream`. */
export interface ModelRequest {
  prompt: object[];
  tools?: object[];
  [option: string]: unknown;
}

export interface ModelResponse {
  parts: RawPart[];
  finish: Finish;
  usage: Usage;
  sources: Source[];
  warnings: string[];
}

export interface CallOptions {
  signal: AbortSignal;
  admission: ModelAdmission;
  runId: string;
  trace?: Trace;
  /** Called with the accumulated text after each delta. */
  onText?: (text: string) => void;
}

export const generateResponse = (
  entry: ResolvedModel,
  request: ModelRequest,
  options: CallOptions,
): Promise<ModelResponse> => options.admission.send(entry, request, () => sendTracedRequest(entry, request, options));

function sendTracedRequest(entry: ResolvedModel, request: ModelRequest, options: CallOptions): Promise<ModelResponse> {
  const { model } = entry;
  const attributes = {
    "gen_ai.provider.name": getProviderCapabilities(model).telemetryName,
    "gen_ai.request.model": model.modelId,
    "perdure.run.id": options.runId,
  };
  return withSpan("chat", model.modelId, attributes, options.trace, async (span) => {
    try {
      const response = await withIdleTimeout(model, options.signal, (signal, resetTimeout) =>
        readResponse(
          entry,
          { ...request, prompt: toWellFormed(request.prompt), abortSignal: signal },
          options,
          resetTimeout,
        ),
      );
      span.setAttributes({
        "gen_ai.usage.input_tokens": response.usage.inputTokens,
        "gen_ai.usage.output_tokens": response.usage.outputTokens,
        "gen_ai.response.finish_reasons": [response.finish],
      });
      return response;
    } catch (error) {
      markFailed(span, classifyModelError(error).kind);
      throw error;
    }
  });
}

/** Rejects when `cancelSignal` aborts or `resetTimeout` is not called in time, even if the provider ignores `signal`. */
function withIdleTimeout<T>(
  model: Model,
  cancelSignal: AbortSignal,
  sendRequest: (signal: AbortSignal, resetTimeout: () => void) => Promise<T>,
): Promise<T> {
  const controller = new AbortController();
  return new Promise<T>((resolve, reject) => {
    const abortRequest = (): void => {
      clearTimeout(timer);
      const message = cancelSignal.aborted
        ? "The model call was cancelled."
        : `Model "${model.modelId}" sent no stream data for ${IDLE_TIMEOUT_MS} ms.`;
      reject(new ModelCallError("transient", message));
      controller.abort();
    };
    const timer = setTimeout(abortRequest, IDLE_TIMEOUT_MS);
    if (cancelSignal.aborted) return abortRequest();
    cancelSignal.addEventListener("abort", abortRequest);
    sendRequest(controller.signal, () => timer.refresh())
      .then(resolve, reject)
      .finally(() => clearTimeout(timer));
  });
}

async function readResponse(
  entry: ResolvedModel,
  request: ModelRequest,
  { onText }: CallOptions,
  resetTimeout: () => void,
): Promise<ModelResponse> {
  const { stream } = (await entry.model.doStream(request as never)) as {
    stream: AsyncIterable<LanguageModelV3StreamPart>;
  };
  return readStream(entry, request, stream, onText, resetTimeout);
}

export async function readStream(
  { model, pricing }: ResolvedModel,
  request: ModelRequest,
  stream: AsyncIterable<LanguageModelV3StreamPart> | LanguageModelV3StreamPart[],
  onText?: CallOptions["onText"],
  onPart?: () => void,
): Promise<ModelResponse> {
  const builder = new ResponseBuilder();
  let finishPart: (LanguageModelV3StreamPart & { type: "finish" }) | undefined;
  try {
    for await (const part of stream) {
      onPart?.();
      if (part.type === "error") throw part.error;
      if (part.type === "finish") finishPart = part;
      else builder.addEvent(part);
      if (part.type === "text-delta") onText?.(builder.text);
    }
  } catch (error) {
    // The request was accepted, so an unrecognized error is treated as transient.
    const { kind, message, ...details } = classifyModelError(error, "transient");
    throw new ModelCallError(kind, message, details);
  }
  const finish = resolveFinishReason(model, finishPart?.finishReason);
  const { parts, warnings, sources } = builder;
  if (finish === "tool-calls" && !parts.some((part) => "name" in part))
    throw new ModelCallError("empty", "The model stopped to call a tool, but the provider sent no call.");
  const usage = calculateUsage(
    model,
    finishPart?.usage,
    { input: [request.prompt, request.tools], output: parts },
    pricing,
  );
  return { parts, finish, usage, warnings, sources: [...sources.values()] };
}
