import { expect, it } from "vitest";
import { createMockProvider } from "../support/provider/mock-provider.js";
import { SIGNATURE } from "../support/provider/wire-format.js";
import {
  createSpyTool,
  createToolCallResponse,
  doneResponse,
  engine,
  mockServer,
  registerAgent,
} from "../tools/scenario.js";

const reply = { ...createToolCallResponse("pay"), reasoning: "Pay it." };
const claude = createMockProvider(mockServer, "bedrock", [reply], "us.anthropic.claude-sonnet-4-5-20250929-v1:0");
const llama = createMockProvider(mockServer, "bedrock", [doneResponse], "meta.llama3-3-70b-instruct-v1:0");

// One object for both models, as a routing wrapper is.
const model = {
  specificationVersion: "v4",
  provider: claude.model.provider,
  modelId: claude.model.modelId,
  doStream: (options) => (model.modelId === claude.model.modelId ? claude : llama).model.doStream(options),
};
const switchModel = () => {
  model.modelId = llama.model.modelId;
};
const payer = registerAgent({ model, tools: [createSpyTool("pay", switchModel)] });

it("sends another model of the same host neither the signatures nor the options of the first", async () => {
  const { output } = await (await engine.client.start(payer, "Go.")).result();
  expect([output, llama.violations]).toEqual(["Done.", []]);
  expect(claude.requests[0].raw).toContain("cachePoint");
  expect(llama.requests[0].raw).not.toMatch(new RegExp(`cachePoint|${SIGNATURE}`));
});
