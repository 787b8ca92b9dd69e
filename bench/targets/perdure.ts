import { agent, startEngine, tool } from "perdure";
import { instructions, maxTurns, recordTool } from "../workload/agent.js";
import { fetchRecord } from "../workload/mock-responses.js";
import type { StartTarget } from "./target.js";

export const startTarget: StartTarget = async (model, { address, taskQueue, effect }) => {
  const support = agent({
    name: "support",
    model,
    instructions,
    tools: [tool({ ...recordTool, effect, run: fetchRecord })],
    budget: { turns: maxTurns },
  });
  // The server is the embedded one or has its settings, which include short polls.
  const engine = await startEngine({ agents: [support], address, taskQueue, pollProxy: false });
  return {
    async runAgent(prompt) {
      const run = await engine.client.start(support, prompt);
      return (await run.result()).output;
    },
    stop: () => engine.stop(),
  };
};
