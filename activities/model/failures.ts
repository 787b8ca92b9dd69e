import { APICallError, LoadAPIKeyError, TypeValidationError, UnsupportedFunctionalityError } from "@ai-sdk/provider";
import { isObject, truncateWithEllipsis } from "../../protocol/content.js";
import { getErrorMessage } from "../../protocol/errors.js";
import type { Heartbeat } from "../../protocol/events.js";
import { parseJson } from "../../protocol/json.js";
import { getBackoffDelay } from "../../protocol/time.js";

export interface ModelErrorInfo {
  /** `empty` is retried, but only up to `MAX_EMPTY_ANSWERS` attempts. A `deferred` request was never sent. */
  kind: "transient" | "permanent" | "overflow" | "empty" | "deferred";
  /** "account": it is refused, or has no credit or no such model. "summaryModel": not the turn's model has failed. */
  cause?: "rateLimit" | "account" | "summaryModel";
  /** The provider's message, if it sent one. */
  message: string;
  /** The retry delay that the provider requested, in milliseconds. */
  delay?: number;
  /** The provider or its package refused the request's content, so it may accept the request without some part. */
  isRejection?: boolean;
  /** The provider accepted the request, but the model or a filter refused to answer it. */
  isRefusal?: boolean;
}

export class ModelCallError extends Error {
  constructor(
    readonly kind: ModelErrorInfo["kind"],
    message: string,
    readonly details: Pick<ModelErrorInfo, "cause" | "delay" | "isRejection" | "isRefusal"> = {},
  ) {
    super(message);
  }
}

export const MAX_RETRY_DURATION_MS = 60 * 60_000;
const MAX_EMPTY_ANSWERS = 3;
const CONTEXT_OVERFLOW_PATTERN = new RegExp(
  [
    "context_length_exceeded|context_window_exceeded|request_too_large",
    "(prompt|input) is too long|too large for model|input tokens exceeded",
    // Not the rate limits of Bedrock and Cerebras, which a relay may report with any status, or with none in a stream.
    "too many (input )?tokens(?!, please | per | processed)",
    "maximum (context|prompt) length|input token count.{0,100}exceeds|prompt exceeds max length",
    "exceed(s|ed)? .{0,40}(context (window|size|length|limit)|model token limit)",
    "context (window|size|length) (exceeds|exceeded|has been exceeded)",
  ].join("|"),
  "i",
);
/** The one 429 that no retry cures: the request alone exceeds the limit of tokens per minute. */
const OVERSIZED_REQUEST_PATTERN = /request too large/i;
/** OpenAI sends its own with 429, and Anthropic and Google theirs with 400. */
const ACCOUNT_ERROR_PATTERN = /insufficient_quota|credit balance is too low|specified API usage limits|API_KEY_INVALID/;
/** Gateways refuse some content with 403, which says nothing about the account. */
const MODERATION_PATTERN = /moderation|guardrail|flagged/i;
const NETWORK_ERROR_PATTERN = /ECONN|ETIMEDOUT|EPIPE|EAI_AGAIN|UND_ERR|fetch failed|terminated|socket hang up/;

export function classifyModelError(error: unknown, defaultKind: ModelErrorInfo["kind"] = "permanent"): ModelErrorInfo {
  if (error instanceof ModelCallError) return { kind: error.kind, message: error.message, ...error.details };
  // An error event that a provider's package does not expect arrives as the value that failed its validation.
  if (TypeValidationError.isInstance(error) && extractMessage(error.value))
    return classifyModelError(error.value, defaultKind);
  const fields = isObject(error) ? error : {};
  // A `GatewayError` has the response's headers and body only in its cause.
  const apiError = [error, fields.cause].find(APICallError.isInstance);
  const nestedError = isObject(fields.error) ? fields.error : {};
  const status = [fields.statusCode, fields.status, fields.code, nestedError.code].find(
    (value) => typeof value === "number" && value >= 400 && value < 600,
  ) as number | undefined;
  const body = apiError?.responseBody ?? "";
  const providerMessage = extractMessage(parseJson(body)) ?? extractMessage(error) ?? getErrorMessage(error);
  const message = truncateWithEllipsis(status ? `${providerMessage} (HTTP ${status})` : providerMessage, 2000);
  const searchText = [
    providerMessage,
    body,
    fields.code,
    fields.type,
    nestedError.code,
    isObject(fields.cause) && fields.cause.code,
  ].join(" ");

  if (ACCOUNT_ERROR_PATTERN.test(searchText) || LoadAPIKeyError.isInstance(error))
    return { kind: "permanent", cause: "account", message };
  const overflowPattern = status === 429 ? OVERSIZED_REQUEST_PATTERN : CONTEXT_OVERFLOW_PATTERN;
  if (status === 413 || overflowPattern.test(searchText)) return { kind: "overflow", message };
  if ([400, 415, 422].includes(status ?? 0) || UnsupportedFunctionalityError.isInstance(error))
    return { kind: "permanent", message, isRejection: true };
  if ([401, 402, 403, 404].includes(status ?? 0) && !MODERATION_PATTERN.test(searchText))
    return { kind: "permanent", cause: "account", message };
  if (status)
    return {
      kind: [408, 409, 429].includes(status) || status >= 500 ? "transient" : "permanent",
      cause: status === 429 ? "rateLimit" : undefined,
      message,
      delay: parseRetryDelay(apiError),
    };
  // An `APICallError` without an error status means that the connection failed.
  return { kind: apiError || NETWORK_ERROR_PATTERN.test(searchText) ? "transient" : defaultKind, message };
}

function extractMessage(body: unknown): string | undefined {
  if (Array.isArray(body)) return extractMessage(body[0]);
  if (!isObject(body)) return undefined;
  const errorText = typeof body.error === "string" ? body.error : undefined;
  const providerMessage = extractMessage(body.error) ?? body.message ?? body.detail ?? errorText;
  return providerMessage
    ? typeof providerMessage === "string"
      ? providerMessage
      : JSON.stringify(providerMessage)
    : undefined;
}

function parseRetryDelay(apiError?: APICallError): number | undefined {
  const { "retry-after-ms": retryAfterMs, "retry-after": retryAfter } = apiError?.responseHeaders ?? {};
  const geminiDelaySeconds = /"retryDelay":\s*"([\d.]+)s"/.exec(apiError?.responseBody ?? "")?.[1];
  return [
    Number(retryAfterMs),
    Number(retryAfter) * 1000,
    Date.parse(retryAfter ?? "") - Date.now(),
    Number(geminiDelaySeconds) * 1000,
  ].find((delay) => delay > 0);
}

/** Returns the next retry's state, or `undefined` to stop. Attempts and delays both count towards `MAX_RETRY_DURATION_MS`. */
export function getNextRetry(
  { kind, message, delay: requestedDelay }: ModelErrorInfo,
  attemptDurationMs: number,
  previous?: Heartbeat["retrying"],
): Heartbeat["retrying"] {
  if (kind === "permanent" || kind === "overflow") return undefined;
  const attempt = (previous?.attempt ?? 0) + 1;
  const emptyAnswers = (previous?.emptyAnswers ?? 0) + (kind === "empty" ? 1 : 0);
  const backoffDelay = getBackoffDelay(attempt, 1000, 60_000) * (0.5 + Math.random() / 2);
  const delay = Math.ceil(
    requestedDelay ? Math.max(requestedDelay * (1 + Math.random() / 10), Math.min(backoffDelay, 5000)) : backoffDelay,
  );
  const elapsed = (previous?.waited ?? 0) + attemptDurationMs;
  return elapsed + (requestedDelay ?? delay) > MAX_RETRY_DURATION_MS || emptyAnswers >= MAX_EMPTY_ANSWERS
    ? undefined
    : { attempt, delay, message, waited: elapsed + delay, emptyAnswers };
}
