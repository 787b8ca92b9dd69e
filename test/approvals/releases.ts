// The same agents before and after a deployment. Each agent's name describes what the deployment changes.
import { tool } from "perdure";
import { z } from "zod";
import { createPaymentAgent, createPayTool, createScriptFromInputModel, paymentSchema } from "./payment-agent.js";

const createReadTool = (name: string) =>
  tool({ name, description: "", input: z.object({}), effect: "read", run: () => name });
const [lookUpTool, searchTool, payTool] = [createReadTool("look_up"), createReadTool("search"), createPayTool()];

export const promptChangedModel = createScriptFromInputModel();

const changesByAgent = {
  prompt_changed: { model: promptChangedModel, instructions: "Be brief.", tools: [searchTool, payTool, lookUpTool] },
  hook_added: { beforeTool: ({ name }) => name === "pay" && "Payments are frozen." },
  tool_removed: { tools: [lookUpTool] },
  required_field_added: { tools: [createPayTool({ input: paymentSchema.extend({ iban: z.string() }) })] },
  default_added: { tools: [createPayTool({ input: paymentSchema.extend({ currency: z.string().default("EUR") }) })] },
  quorum_increased: { tools: [createPayTool({ approval: { roles: ["finance"], quorum: 2 } })] },
  roles_changed: {
    tools: [createPayTool({ approval: { roles: ["director"], escalate: { after: 1, roles: ["finance"] } } })],
  },
  approval_removed: { tools: [createPayTool({ approval: false })] },
};

export const previousRelease = {
  agents: [...Object.keys(changesByAgent), "removed"].map((name) =>
    createPaymentAgent({ name, instructions: "Be thorough.", tools: [lookUpTool, payTool] }),
  ),
};

export const nextRelease = {
  agents: Object.entries(changesByAgent).map(([name, options]) => createPaymentAgent({ name, ...options })),
  tools: [payTool],
};
