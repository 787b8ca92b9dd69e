import { DefaultLogger } from "@temporalio/worker";
import { isPayloadFailure } from "../../activities/storage/worker-codec.js";
import { isDebugMode } from "./debug-mode.js";

/**
 * Drops the SDK's warning for a failed workflow: a failed run is a normal outcome, which the run's events report. Also
 * drops its error for each task that fails on a payload, which the worker logs with a rate limit.
 */
class FilteredLogger extends DefaultLogger {
  override log(...[level, message, metadata]: Parameters<DefaultLogger["log"]>): void {
    if (isPayloadFailure(metadata?.error)) return;
    // Perdure's own lines say what they are about, and the SDK would add a dozen fields to each.
    if (metadata?.sdkComponent === "activity") super.log(level, message);
    // The SDK gives this entry no code, so its text is all that identifies it.
    else if (message !== "Workflow failed") super.log(level, message, metadata);
  }
}

export const createLogger = (): DefaultLogger => new (isDebugMode() ? DefaultLogger : FilteredLogger)("WARN");
