import { createOpenAI } from "@ai-sdk/openai";
import { agent, tool } from "perdure";
import { z } from "zod";

const lookUp = tool({ name: "look_up", description: "Look up.", input: z.object({}), effect: "read", run: () => "ok" });

/** A response of 10 input tokens and 5 output tokens costs $2. */
export const pricing = { input: 100_000, output: 200_000 };

export const createAuditor = (entry, options) =>
  agent({ name: "auditor", model: [{ pricing, ...entry }], tools: [lookUp], ...options });

export default ({ variant: baseURL }) => {
  const openai = createOpenAI({ baseURL, apiKey: "test" });
  return { agents: [createAuditor({ model: openai("gpt-5"), batchApi: openai.experimental_batch() })] };
};
