import { agent, tool } from "perdure";
import { scriptedModel } from "perdure/testing";
import { z } from "zod";
import { getInputText } from "../batch/support.js";
import { waitForEvent } from "../support/engine.js";
import { temporalClient } from "../support/temporal-client.js";

/** The model fails once for each of these inputs. */
export const failingInputs = new Set<string>();

const remind = tool({
  name: "remind",
  description: "Remind.",
  input: z.object({}),
  approval: true,
  run: () => "Sent.",
});

/** Stays open until its call is approved, unless its input starts with "quick". */
export const createChaser = (name: string) =>
  agent({
    name,
    tools: [remind],
    model: scriptedModel([
      (request) => {
        const input = getInputText(request);
        if (failingInputs.delete(input)) return { error: "The provider refused." };
        return input.startsWith("quick") ? { text: "Done." } : { calls: [{ name: "remind", args: {} }] };
      },
      (request) => (getInputText(request) === "twice" ? { calls: [{ name: "remind", args: {} }] } : { text: "Done." }),
      { text: "Done." },
    ]),
  });

export async function completeRun(client, id: string): Promise<void> {
  const { approval } = await waitForEvent(client.run(id), "approval.requested");
  await client.approvals.approve(approval.id, { user: { id: "manager-1" } });
  await client.run(id).result();
}

/** Deletes a workflow's latest execution, as retention would. Temporal completes the deletion asynchronously. */
export const deleteWorkflow = (workflowId: string) =>
  temporalClient.workflowService.deleteWorkflowExecution({ namespace: "default", workflowExecution: { workflowId } });
