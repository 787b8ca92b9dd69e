// The process being measured. It loads one target, reads its `TrialConfig` from argv and sends a `TrialResult` by IPC.
import type { Load } from "../scenarios.js";
import type { StartTarget, TargetName, TargetOptions } from "../targets/target.js";
import { createModel } from "../workload/model.js";
import { applyLoad } from "./load.js";
import type { Metrics } from "./metrics.js";
import { getDirectoryBytes, getPeakMemoryMb } from "./resource-usage.js";

export interface TrialConfig extends TargetOptions {
  targetName: TargetName;
  modelUrl: string | undefined;
  serverPid: number | undefined;
  warmUp: Load | undefined;
  load: Load | undefined;
}

export interface TrialResult {
  metrics: Metrics;
  /** When the warm-up ended, in epoch milliseconds. The measured runs start after it. */
  since: number;
  /** Bytes that the measured runs added to the working directory, where Perdure stores large payloads by default. */
  fileBytes: number;
}

const targetLoaders: Record<TargetName, () => Promise<{ startTarget: StartTarget }>> = {
  perdure: () => import("../targets/perdure.js"),
  peer: () => import("../targets/temporal-ai-sdk/worker.js"),
  peerPrebuilt: () => import("../targets/temporal-ai-sdk/worker.js"),
  floor: () => import("../targets/floor/worker.js"),
  dbos: () => import("../targets/dbos.js"),
};

// Interrupting the benchmark stops the server, and a worker cannot finish draining without one.
process.on("disconnect", () => setTimeout(() => process.kill(process.pid, "SIGKILL"), 3000));

const config: TrialConfig = JSON.parse(process.argv[2] ?? "");
const model = await createModel(config.modelUrl);
const { startTarget } = await targetLoaders[config.targetName]();

const loadedAt = performance.now();
const target = await startTarget(model, config);
const readyAt = performance.now();

try {
  if (config.warmUp) await applyLoad(target, config.warmUp);
  const fileBytesBefore = getDirectoryBytes(".");
  const since = Date.now();
  const metrics = config.load
    ? await applyLoad(target, config.load, config.serverPid)
    : { workerStartMs: readyAt - loadedAt, processStartMs: readyAt };
  const trialResult: TrialResult = {
    metrics: { ...metrics, peakMemoryMb: getPeakMemoryMb() },
    since,
    fileBytes: getDirectoryBytes(".") - fileBytesBefore,
  };
  await new Promise((resolve) => process.send?.(trialResult, resolve));
} finally {
  await target.stop();
}
process.exit(0);
