// The SDK's `Runtime` is a process-wide singleton that owns logging, metrics and signal handling. Installing ours would
// reconfigure the application's own Temporal workers and make its `Runtime.install()` throw, so ours stays private.
import { Runtime, type RuntimeOptions } from "@temporalio/worker";
import { getErrorMessage, PerdureError } from "../../protocol/errors.js";
import { createLogger } from "./logger.js";

class PrivateRuntime extends Runtime {
  /** `create` stores the singleton on `this`, which here is the subclass and not `Runtime`. */
  static createPrivate(options: RuntimeOptions): Runtime {
    return PrivateRuntime.create(options, "install");
  }
}

let privateRuntime: Runtime | undefined;

/**
 * Returns the runtime of Perdure's other workers in this process, or else the application's, or else a new private one.
 * Only a new one serves metrics at `metricsAddress`.
 */
export function getRuntime(metricsAddress?: string): Runtime {
  // A runtime shuts down, and deletes `native`, when its last connection closes.
  if (privateRuntime?.native) return privateRuntime;
  if (Runtime._instance) return Runtime._instance;
  privateRuntime = createPrivateRuntime(metricsAddress);
  return privateRuntime;
}

/** Makes `Runtime.instance()` return `runtime` during the synchronous part of `callSdk`, which is when the SDK reads it. */
export function withRuntime<T>(runtime: Runtime, callSdk: () => T): T {
  const applicationRuntime = Runtime._instance;
  Runtime._instance = runtime;
  try {
    return callSdk();
  } finally {
    Runtime._instance = applicationRuntime;
  }
}

function createPrivateRuntime(metricsAddress?: string): Runtime {
  try {
    return PrivateRuntime.createPrivate({
      logger: createLogger(),
      // worker/signals.ts handles signals, and only while a worker runs.
      shutdownSignals: [],
      telemetryOptions: {
        logging: { filter: { core: "ERROR", other: "ERROR" }, forward: {} },
        ...(metricsAddress && { metrics: { prometheus: { bindAddress: metricsAddress } } }),
      },
    });
  } catch (error) {
    if (!metricsAddress) throw error;
    const fix = "Set `metrics` to an IP address and another port, such as 127.0.0.1:9464.";
    throw new PerdureError("invalid", `Cannot serve metrics at ${metricsAddress} (${getErrorMessage(error)}). ${fix}`);
  }
}
