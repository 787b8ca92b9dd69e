// The agents of the scaling benchmark. The CLI loads this file too.
import { agent, tool } from "perdure";
import { instructions, recordTool } from "../workload/agent.js";
import { fetchRecord } from "../workload/mock-responses.js";
import { createModel } from "../workload/model.js";

const model = await createModel(undefined);

function createClerk(name: string, effect: "read" | "write", toolCount = 1) {
  const getToolName = (index: number): string => (index === 0 ? recordTool.name : `other_${index}`);
  const tools = Array.from({ length: toolCount }, (_, index) =>
    tool({ ...recordTool, name: getToolName(index), effect, run: fetchRecord }),
  );
  return agent({ name, model, instructions, tools, budget: { turns: 10_000 } });
}

export const agents = [
  createClerk("reader", "read"),
  createClerk("writer", "write"),
  createClerk("tools-12", "read", 12),
  createClerk("tools-128", "read", 128),
];
