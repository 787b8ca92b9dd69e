import { createAnthropic } from "@ai-sdk/anthropic";
import { tool as aiTool } from "ai";
import { agent } from "perdure";
import { scriptedModel } from "perdure/testing";
import { expect, it } from "vitest";
import { z } from "zod";
import { Registry } from "../../dist/agent/registry.js";

process.env.OPENAI_AGENTS_DISABLE_TRACING = "1";
const { tool: openAiTool, webSearchTool } = await import("@openai/agents");

const anthropic = createAnthropic({ baseURL: "http://127.0.0.1:1", apiKey: "test" });
const common = { description: "Pays.", execute: () => "Paid." };
const createAiTool = (options: object) => ({ pay: aiTool({ ...common, inputSchema: z.object({}), ...options }) });
const loadTool = (tool) => Registry.load({ agents: [agent({ name: "a", model: scriptedModel([]), tools: [tool] })] });

it.each(["approval", "effect", "timeout", "retry", "verify", "resume", "inDoubt", "thread"])(
  "rejects `%s` on another package's tool",
  async (option) => {
    const openAiPay = { ...openAiTool({ ...common, name: "pay", parameters: z.object({}) }), [option]: true };
    for (const tool of [createAiTool({ [option]: true }), openAiPay])
      await expect(loadTool(tool)).rejects.toThrow(new RegExp(`"pay" has \`${option}\`.* with tool\\(\\)`));
  },
);

it("suggests `needsApproval` for `approval`", () =>
  expect(loadTool(createAiTool({ approval: true }))).rejects.toThrow("Use `needsApproval`"));

it("rejects `approval` that a provider's factory has moved into `args`", async () => {
  const bash = anthropic.tools.bash_20250124({ execute: common.execute, approval: true } as never);
  await expect(loadTool({ bash })).rejects.toThrow("Use `needsApproval`");
  const search = anthropic.tools.webSearch_20250305({ approval: true } as never);
  await expect(loadTool({ search })).rejects.toThrow("has `approval`, but its provider executes it");
});

it("points from a hosted tool of @openai/agents to the AI SDK's provider tool", async () => {
  for (const tool of [webSearchTool(), { search: webSearchTool() }])
    await expect(loadTool(tool)).rejects.toThrow(/"web_search".*openai\.tools\.webSearch\(\)/);
});
