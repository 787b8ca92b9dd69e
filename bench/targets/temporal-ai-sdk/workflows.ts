// The agent, written as in https://docs.temporal.io/develop/typescript/ai-sdk.
import { temporalProvider } from "@temporalio/ai-sdk/workflow";
import { proxyActivities } from "@temporalio/workflow";
import { generateText, stepCountIs, tool } from "ai";
import { instructions, maxTurns, recordTool } from "../../workload/agent.js";
import type * as activities from "./activities.js";

const readActivities = proxyActivities<typeof activities>({ startToCloseTimeout: "1 minute" });
const writeActivities = proxyActivities<typeof activities>({
  startToCloseTimeout: "1 minute",
  retry: { maximumAttempts: 1 },
});

export async function support(prompt: string, effect: "read" | "write"): Promise<string> {
  const { fetchRecord } = effect === "read" ? readActivities : writeActivities;
  const result = await generateText({
    model: temporalProvider.languageModel("mock"),
    system: instructions,
    prompt,
    tools: {
      [recordTool.name]: tool({
        description: recordTool.description,
        inputSchema: recordTool.input,
        // One change, in the peer's favour. The documentation passes the activity itself, which then also
        // receives the AI SDK's second argument, the whole conversation, and doubles a long run's history.
        execute: (args) => fetchRecord(args),
      }),
    },
    stopWhen: stepCountIs(maxTurns),
  });
  return result.text;
}
