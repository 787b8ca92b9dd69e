// The agent, written as in the README of @dbos-inc/vercel-ai.
import { DBOS } from "@dbos-inc/dbos-sdk";
import { durableCalls } from "@dbos-inc/vercel-ai";
import { generateText, stepCountIs, tool, wrapLanguageModel } from "ai";
import { instructions, maxTurns, recordTool } from "../workload/agent.js";
import { fetchRecord } from "../workload/mock-responses.js";
import type { StartTarget } from "./target.js";

export const startTarget: StartTarget = async (model, { address }) => {
  if (!address) throw new Error("`address` must be a PostgreSQL URL, because DBOS has no embedded server.");
  const durableModel = wrapLanguageModel({ model, middleware: durableCalls() });
  const support = DBOS.registerWorkflow(
    async (prompt: string): Promise<string> => {
      const result = await generateText({
        model: durableModel,
        system: instructions,
        prompt,
        tools: {
          [recordTool.name]: tool({
            description: recordTool.description,
            inputSchema: recordTool.input,
            execute: (args) => DBOS.runStep(async () => fetchRecord(args), { name: recordTool.name }),
          }),
        },
        stopWhen: stepCountIs(maxTurns),
        maxRetries: 0,
      });
      return result.text;
    },
    { name: "support" },
  );
  DBOS.setConfig({ name: "bench", systemDatabaseUrl: address });
  await DBOS.launch();
  return { runAgent: (prompt) => support(prompt), stop: () => DBOS.shutdown() };
};
