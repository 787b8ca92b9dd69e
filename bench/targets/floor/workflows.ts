// The activities that Perdure schedules for a run, in the same order, and nothing else.
import { proxyActivities, proxyLocalActivities, workflowInfo } from "@temporalio/workflow";
import type { Activities } from "./activities.js";

// As in Perdure's bundle. Otherwise the SDK captures a stack trace for every promise.
Reflect.deleteProperty(Error, "stackTraceLimit");

const regular = proxyActivities<Activities>({ startToCloseTimeout: "1 minute" });
const local = proxyLocalActivities<Activities>({ startToCloseTimeout: "1 minute" });

export async function support(prompt: string, effect: "read" | "write"): Promise<string> {
  const { workflowId } = workflowInfo();
  await local.initializeRun(workflowId, prompt);
  for (;;) {
    const reply = await regular.callModel(workflowId);
    if ("text" in reply) return reply.text;
    if (effect === "read") await local.callTools(workflowId, reply.calls);
    else await Promise.all(reply.calls.map((call) => regular.callTools(workflowId, [call])));
  }
}
