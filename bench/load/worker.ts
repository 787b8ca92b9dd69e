// One worker with default settings. It reads its `WorkerConfig` from argv, and answers any message with its peak memory.
import { getPeakMemoryMb } from "../measure/resource-usage.js";
import { createModel } from "../workload/model.js";
import type { WorkerConfig } from "./testbed.js";

const config: WorkerConfig = JSON.parse(process.argv[2] ?? "");
const { target, address, taskQueue, modelUrl } = config;
if (target === "peer") {
  const { startTarget } = await import("../targets/temporal-ai-sdk/worker.js");
  await startTarget(await createModel(modelUrl), { address, taskQueue, effect: "read", bundlePath: undefined });
} else {
  const [{ createWorker }, { createAgents }] = await Promise.all([import("perdure"), import("./agents.js")]);
  const worker = await createWorker({ agents: await createAgents(config), address, taskQueue });
  void worker.run();
}
process.on("message", () => process.send?.(getPeakMemoryMb()));
process.on("disconnect", () => process.kill(process.pid, "SIGKILL"));
process.send?.("ready");
