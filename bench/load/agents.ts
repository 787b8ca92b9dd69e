import { type Agent, agent, tool } from "perdure";
import { instructions, recordTool } from "../workload/agent.js";
import { fetchRecord } from "../workload/mock-responses.js";
import { createModel } from "../workload/model.js";
import type { WorkerConfig } from "./testbed.js";

/** "support" calls the loopback provider. The model of "chat" and "gated" responds immediately; "gated" needs approval. */
export async function createAgents({ modelUrl, requestsPerMinute }: WorkerConfig): Promise<Agent[]> {
  const [providerModel, instantModel] = await Promise.all([createModel(modelUrl), createModel(undefined)]);
  const toolOptions = { ...recordTool, effect: "read", run: fetchRecord } as const;
  const tools = [tool(toolOptions)];
  const rateLimit = requestsPerMinute ? { requestsPerMinute } : undefined;
  return [
    agent({ name: "support", model: { model: providerModel, rateLimit }, instructions, tools }),
    agent({ name: "chat", model: instantModel, instructions, tools }),
    agent({ name: "gated", model: instantModel, instructions, tools: [tool({ ...toolOptions, approval: true })] }),
  ];
}
