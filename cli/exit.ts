import { getErrorMessage, PerdureError } from "../protocol/errors.js";
import { printStderr } from "./output.js";
import { sanitizeToSingleLine } from "./sanitize.js";

export const exitCodes = {
  ok: 0,
  /** A run failed, a request was rejected, or `check` found a broken call. */
  failed: 1,
  /** An argument, a flag, an input file or the app is invalid. */
  usageError: 2,
  cancelled: 3,
  unavailable: 4,
  interrupted: 130,
} as const;

/** Creates an error that exits with `exitCodes.usageError`. `message` should name the cause and the fix. */
export const createUsageError = (message: string): PerdureError => new PerdureError("invalid", message);

/** Prints `error` to stderr and returns its exit code. */
export function reportError(error: unknown): number {
  printStderr(`error: ${sanitizeToSingleLine(getErrorMessage(error))}`);
  if (process.env.PERDURE_DEBUG) console.error(error);
  if (!(error instanceof PerdureError)) return exitCodes.failed;
  if (error.code === "unavailable") return exitCodes.unavailable;
  return error.code === "invalid" ? exitCodes.usageError : exitCodes.failed;
}

/** Returns a signal that aborts on SIGINT or SIGTERM, for graceful shutdown. A second SIGINT exits immediately. */
export function createInterruptSignal(): AbortSignal {
  const controller = new AbortController();
  let firstSigintAt: number | undefined;
  process.on("SIGTERM", () => controller.abort());
  process.on("SIGINT", () => {
    // Under npx, one Ctrl-C delivers SIGINT twice: from the terminal, and forwarded by npm.
    firstSigintAt ??= Date.now();
    if (Date.now() - firstSigintAt > 500) process.exit(exitCodes.interrupted);
    controller.abort();
  });
  return controller.signal;
}
