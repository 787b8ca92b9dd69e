import { isObject } from "./content.js";

export type RunErrorCode =
  | "model_error"
  | "tool_error"
  | "invalid_output"
  | "budget_exceeded"
  | "cancelled"
  | "engine_error"
  /** Only in the result of a declared batch's item. */
  | "key_conflict";

/** Why a run ended without an answer. */
export interface Failure {
  code: RunErrorCode;
  message: string;
}

export const CANCELLATION: Failure = { code: "cancelled", message: "The run was cancelled." };

/** Thrown by `result()` when a run ends without an answer. */
export class RunError extends Error {
  override readonly name = "RunError";
  readonly code: RunErrorCode;
  constructor(
    readonly runId: string,
    { code, message }: Failure,
  ) {
    super(message);
    this.code = code;
  }
}

export type ApprovalErrorCode = "not_pending" | "forbidden" | "expired" | "invalid_args";

/** A vote was rejected, and changed nothing. */
export class ApprovalError extends Error {
  override readonly name = "ApprovalError";
  constructor(
    readonly code: ApprovalErrorCode,
    message: string,
  ) {
    super(message);
  }
}

export type PerdureErrorCode = "invalid" | "not_found" | "conflict" | "unavailable";

/** A request that the engine cannot carry out. The message names the cause and the fix. */
export class PerdureError extends Error {
  override readonly name = "PerdureError";
  constructor(
    readonly code: PerdureErrorCode,
    message: string,
  ) {
    super(message);
  }
}

/** A payload could not be decrypted or read from `storage`. Temporal stores the class name as the failure's type. */
export class PayloadDecodeError extends PerdureError {}

/** An event's queue has reached its size limit. */
export class QueueFullError extends PerdureError {}

/** Read from a field instead of by `instanceof`, because errors cross threads and copies of the package. */
export type ToolErrorKind = "tell" | "retry" | "fail" | "crash" | "safepoint";

export abstract class ToolControlError extends Error {
  abstract readonly perdureIntent: ToolErrorKind;
}

/** Throw in a tool to send `message` to the model as an error result. The call is not retried. */
export class ToolError extends ToolControlError {
  override readonly name = "ToolError";
  readonly perdureIntent = "tell";
}

/** Throw in a tool to declare that the attempt had no effect, so that even a write is retried. */
export class RetryableError extends ToolControlError {
  override readonly name = "RetryableError";
  readonly perdureIntent = "retry";
}

/** Throw in a tool to fail the run with `tool_error`. */
export class FatalError extends ToolControlError {
  override readonly name = "FatalError";
  readonly perdureIntent = "fail";
}

export class SafepointError extends ToolControlError {
  override readonly name = "AbortError";
  readonly perdureIntent = "safepoint";
  override readonly message = "The call was cancelled or timed out.";
}

/** It has no `ToolErrorKind`, so the call is in doubt: the body may have done part of its work. */
export class LeaseExpiredError extends Error {
  override readonly name = "LeaseExpiredError";
  override readonly message =
    "The worker lost contact with Temporal, so this call may have been given up and repeated.";
}

export const getToolErrorKind = (error: unknown): ToolErrorKind | undefined =>
  isObject(error) ? (error.perdureIntent as ToolErrorKind | undefined) : undefined;

export const getErrorMessage = (error: unknown): string =>
  isObject(error) ? (typeof error.message === "string" ? error.message : "(no message)") : String(error);

export const getErrorName = (error: unknown): string =>
  isObject(error) && typeof error.name === "string" ? error.name : "Error";
