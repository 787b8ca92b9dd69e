// A bare Temporal worker with no Perdure code: what Perdure's sequence of activities costs on its own.
import { randomUUID } from "node:crypto";
import type { StartTarget } from "../target.js";
import { createActivities } from "./activities.js";
import { clientSdk, workerSdk } from "./sdk.js";
import type { support } from "./workflows.js";

export const startTarget: StartTarget = async (model, { address, taskQueue, effect, bundlePath }) => {
  if (!address || !bundlePath) throw new Error("The floor requires `address` and `bundlePath`.");
  // A variable, because the types are those of the peer's SDK version.
  const connectionOptions = { address, grpcCompression: { codec: "none" } } as const;
  const connection = await workerSdk.NativeConnection.connect(connectionOptions);
  const worker = await workerSdk.Worker.create({
    connection,
    taskQueue,
    activities: createActivities(model),
    workflowBundle: { codePath: bundlePath },
    // Perdure's values.
    maxCachedWorkflows: 300,
    maxConcurrentWorkflowTaskPolls: 24,
    maxConcurrentWorkflowTaskExecutions: 64,
  });
  const running = worker.run();
  // An eager start requires the worker's own connection.
  const client = new clientSdk.Client({ connection });
  return {
    runAgent: (prompt) =>
      client.workflow.execute<typeof support>("support", {
        taskQueue,
        workflowId: randomUUID(),
        args: [prompt, effect],
        requestEagerStart: true,
      }),
    async stop() {
      worker.shutdown();
      await running;
      await connection.close();
    },
  };
};
