import { agent, tool } from "perdure";
import { scriptedModel } from "perdure/testing";
import { z } from "zod";
import type { Scenario } from "./scenarios.js";

const send = tool({
  name: "send",
  description: "Send.",
  input: z.object({ index: z.number() }),
  rateLimit: { requestsPerMinute: 15, concurrency: 1 },
  run: () => "sent",
});
const calls = [1, 2].map((index) => ({ name: "send", args: { index } }));
const model = [
  scriptedModel([{ error: { message: "Refused.", statusCode: 401 } }]),
  scriptedModel([{ calls }, { text: "Done." }]),
];

/** The second call is deferred. */
export const rateLimited: Scenario = {
  createAgents: async () => [agent({ name: "sender", model, tools: [send] })],
  execute: async ({ client }) => (await client.start("sender", "Begin.", { priority: "high" })).result(),
};
