import { randomUUID } from "node:crypto";
import { Client, Connection } from "@temporalio/client";
import { NativeConnection, Worker } from "@temporalio/worker";
import type { StartTarget } from "../target.js";
import * as activities from "./activities.js";
import { createPlugin, webpackConfigHook, workflowsPath } from "./bundle.js";
import type { support } from "./workflows.js";

export const startTarget: StartTarget = async (model, { address, taskQueue, effect, bundlePath }) => {
  if (!address) throw new Error("`address` is required, because @temporalio/ai-sdk has no embedded server.");
  const [nativeConnection, connection] = await Promise.all([
    NativeConnection.connect({ address }),
    Connection.connect({ address }),
  ]);
  const worker = await Worker.create({
    plugins: [createPlugin(model)],
    connection: nativeConnection,
    taskQueue,
    activities,
    ...(bundlePath
      ? { workflowBundle: { codePath: bundlePath } }
      : { workflowsPath, bundlerOptions: { webpackConfigHook } }),
  });
  const running = worker.run();
  const client = new Client({ connection });
  return {
    runAgent: (prompt) =>
      client.workflow.execute<typeof support>("support", {
        taskQueue,
        workflowId: randomUUID(),
        args: [prompt, effect],
      }),
    async stop() {
      worker.shutdown();
      await running;
      await Promise.all([nativeConnection.close(), connection.close()]);
    },
  };
};
