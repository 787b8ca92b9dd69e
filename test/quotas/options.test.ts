import { agent, connect, tool } from "perdure";
import { scriptedModel } from "perdure/testing";
import { expect, it } from "vitest";
import { z } from "zod";
import { address, createTestEngine } from "../support/engine.js";

const model = scriptedModel([{ text: "Done." }]);
const pricing = { input: 1, output: 1 };
const createTool = (name: string, rateLimit: any) =>
  tool({ name, description: "Look.", input: z.object({}), run: () => "", rateLimit });

it.each([
  [{ model: [] }, "empty list as `model`"],
  [{ model: [model, "gpt-5"] }, "received string at model[1]"],
  [
    {
      model: {
        model: { ...model, provider: "openai.chat" },
        batchApi: { provider: "anthropic.batch", doStartBatch() {} },
      },
    },
    "received anthropic.batch",
  ],
  [{ model: [{ model, ratelimit: {} }] }, "ratelimit"],
  [{ model: [{ model, settings: { temprature: 0 } }] }, "temprature"],
  [{ model: { model, pricing: { input: "1", output: 1 } } }, "as numbers"],
  [{ model: [{ model, pricing }, model], budget: { usd: 1 } }, "needs prices"],
  [{ model: { model, rateLimit: 600 } }, "is 600. Give it one of: requestsPerMinute, tokensPerMinute, concurrency"],
  [{ model: { model, rateLimit: { requestsPerMinute: 0 } } }, "has requestsPerMinute 0"],
  [{ model: { model, rateLimit: { tokensPerMinute: "200" } } }, "has tokensPerMinute '200'"],
  [{ model, tools: [createTool("look", { tokensPerMinute: 5 })] }, "tokensPerMinute"],
  [{ model, tools: [createTool("look", { name: "", concurrency: 1 })] }, "has the name ''"],
  [
    { model, tools: [1, 2].map((concurrency) => createTool(`look${concurrency}`, { name: "erp", concurrency })) },
    "Two rate limits share a name but differ",
  ],
])("a worker refuses the invalid options %#", async (options: any, message) => {
  await expect(createTestEngine({ agents: [agent({ name: "clerk", ...options })] })).rejects.toThrow(message);
});

it("a client refuses an unknown priority", async ({ onTestFinished }) => {
  const client = await connect({ address });
  onTestFinished(() => client.close());
  const options: any = { priority: "urgent" };
  const message = 'priority is "urgent". Use "high", "normal" or "low".';
  await expect(client.start("clerk", "Go.", options)).rejects.toThrow(message);
  await expect(client.batch("clerk", [{ input: "Go." }], options)).rejects.toThrow(message);
  expect(() => client.session("clerk", "s-1", options)).toThrow(message);
});
