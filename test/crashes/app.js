import { agent, tool } from "perdure";
import { scriptedModel } from "perdure/testing";
import { z } from "zod";

/** An agent that calls read, upsert and write. Breakpoint names start with the run ID, which is also the input. */
export default function createWorkerOptions({ hitBreakpoint }) {
  const createStepTool = (name, options) =>
    tool({
      name,
      description: "",
      input: z.object({}),
      ...options,
      async run(_, ctx) {
        await hitBreakpoint(`${ctx.runId} ${name}`, ctx.idempotencyKey);
        return `${name} done`;
      },
    });
  const createModelStep = (reply) => async (request) => {
    await hitBreakpoint(`${request.prompt[0].content[0].text} turn ${request.turn}`);
    return reply;
  };
  const tools = [
    createStepTool("read", { effect: "read" }),
    createStepTool("upsert", { effect: "idempotent" }),
    createStepTool("write", { approval: (_, ctx) => ctx.context.requiresApproval === true }),
  ];
  const model = scriptedModel([
    ...tools.map(({ name }) => createModelStep({ calls: [{ name }] })),
    createModelStep({ text: "Paid." }),
  ]);
  return { agents: [agent({ name: "payer", model, tools })] };
}
