import { isGrpcServiceError } from "@temporalio/client";
import type { Context } from "hono";
import { ApprovalError, PerdureError, QueueFullError } from "../protocol/errors.js";
import type { ErrorResponse, HttpErrorCode } from "./api/types.js";

export const HTTP_STATUS_BY_CODE = {
  invalid: 400,
  invalid_args: 400,
  unauthenticated: 401,
  forbidden: 403,
  not_found: 404,
  conflict: 409,
  not_pending: 409,
  expired: 409,
  too_large: 413,
  internal: 500,
  unavailable: 503,
} as const satisfies Record<HttpErrorCode, number>;

/** An error whose `code` and `message` are sent to the caller. */
export class HttpError extends Error {
  constructor(
    readonly code: HttpErrorCode,
    message: string,
  ) {
    super(message);
  }
}

/** Carries the `Response` that `authenticate` returned in place of a user. */
export class AuthResponseError extends Error {
  constructor(readonly response: Response) {
    super();
  }
}

export const createUnavailableError = (): HttpError =>
  new HttpError("unavailable", "Temporal cannot be reached. Try again shortly.");

/** Sends only messages that were written for callers. Any other error is logged, and replaced by a generic one. */
export function toErrorResponse(error: unknown, c: Context): Response {
  if (error instanceof AuthResponseError) return c.newResponse(error.response.body, error.response);
  const { code, message } = isPublicError(error) ? error : logAndRedactError(error);
  return c.json({ error: { code, message } } satisfies ErrorResponse, HTTP_STATUS_BY_CODE[code]);
}

const isPublicError = (error: unknown): error is HttpError | ApprovalError | PerdureError =>
  error instanceof HttpError ||
  error instanceof ApprovalError ||
  error instanceof QueueFullError ||
  (error instanceof PerdureError && error.code !== "unavailable");

function logAndRedactError(error: unknown): HttpError {
  console.error("perdure console:", error);
  const isTemporalError = error instanceof PerdureError || [error, (error as Error).cause].some(isGrpcServiceError);
  return isTemporalError
    ? createUnavailableError()
    : new HttpError("internal", "Internal server error. See the server log for details.");
}
