import { setTimeout as sleep } from "node:timers/promises";
import { agent, tool } from "perdure";
import { afterAll, describe, it } from "vitest";
import { z } from "zod";
import { collectEvents, createTestEngine } from "../support/engine.js";
import { createMockProvider, type Replies } from "../support/provider/mock-provider.js";
import { startMockServer } from "../support/provider/mock-server.js";

const mockServer = await startMockServer();
afterAll(() => mockServer.close());

const look = tool({ name: "look", description: "Look.", effect: "read", input: z.object({}), run: () => "fine" });
const answer = () => ({ text: "Done." });

/** Starts an engine whose agent prefers Anthropic, and falls back to OpenAI. */
async function startAgent({ onTestFinished }, firstReplies: Replies, secondReplies: Replies = answer) {
  const first = createMockProvider(mockServer, "anthropic", firstReplies);
  const second = createMockProvider(mockServer, "openai-chat", secondReplies);
  const model = [
    first.model,
    { model: second.model, pricing: { input: 1e6, output: 0 }, settings: { temperature: 1 } },
  ];
  const options = { model, tools: [look], pricing: { input: 0, output: 0 }, settings: { temperature: 0, topP: 0.5 } };
  const engine = await createTestEngine({ agents: [agent({ name: "clerk", ...options })] });
  onTestFinished(() => engine.stop());
  return { first, second, startRun: () => engine.client.start("clerk", "Go.") };
}

describe.concurrent("a list of models", () => {
  const toBody = (type: string, message: string) => ({ type: "error", error: { type, message } });
  for (const [name, failure] of Object.entries({
    "an outage": { status: 529 },
    "a broken stream": { text: "Den", interrupt: "reset" },
    "a long Retry-After": { status: 429, headers: { "retry-after": "7200" } },
    "a refused key": { status: 401 },
    "an exhausted account": { status: 400, body: toBody("invalid_request_error", "Your credit balance is too low.") },
  })) {
    it(`moves to the next entry after ${name}, and stays there`, async (context) => {
      const { first, second, startRun } = await startAgent(context, () => failure as any);
      for (const run of [await startRun().then(async (run) => (await run.result()) && run), await startRun()]) {
        const { output, usage } = await run.result();
        context.expect([output, usage.usd]).toEqual(["Done.", usage.inputTokens]);
        context
          .expect(await collectEvents(run, "model.completed"))
          .toMatchObject([{ model: "gpt-4o", warnings: [context.expect.stringContaining("was unavailable")] }]);
      }
      const coolDownCount = Math.floor((Date.now() - first.requests[0]!.at) / 30_000);
      context.expect(first.requests.length).toBeLessThanOrEqual(1 + coolDownCount);
      context.expect(second.requests[0]?.body).toMatchObject({ temperature: 1, top_p: 0.5 });
    });
  }

  it("returns to the first entry after its cool-down", async (context) => {
    const { first, startRun } = await startAgent(context, [
      { status: 429, headers: { "retry-after": "11" } },
      answer(),
    ]);
    while (first.requests.length < 2) await (await startRun()).result().then(() => sleep(1000));
    context.expect(first.requests[1]!.at - first.requests[0]!.at).toBeGreaterThanOrEqual(11_000);
  });

  it("continues one provider's conversation on another", async (context) => {
    const call = { reasoning: "Look first.", calls: [{ id: "toolu_1", name: "look", arguments: "{}" }] };
    const { second, startRun } = await startAgent(context, [call, { status: 503 }]);
    const events = await collectEvents(await startRun(), "model.completed");
    context.expect(events.map(({ provider }) => provider)).toEqual(["anthropic.messages", "openai.chat"]);
    context.expect(second.violations).toEqual([]);
    context.expect(second.requests[0]?.messages.at(-1)).toMatchObject({ role: "tool", texts: ["fine"] });
  });

  it("waits out a short Retry-After, but not repeated ones", async (context) => {
    const refusal = { status: 429, headers: { "retry-after": "1" } };
    const { first, second, startRun } = await startAgent(context, [refusal, answer(), ...Array(4).fill(refusal)]);
    await (await startRun()).result();
    context.expect(second.requests.length).toBe(0);
    await (await startRun()).result();
    context.expect(first.requests.length).toBeGreaterThan(3);
    context.expect(second.requests.length).toBe(1);
  });

  it("does not send a refused request to another provider", async (context) => {
    const { second, startRun } = await startAgent(context, () => ({ text: "No.", finish: "refusal" }));
    await context.expect((await startRun()).result()).rejects.toMatchObject({ code: "model_error" });
    context.expect(second.requests.length).toBe(0);
  });

  it("keeps retrying an outage if the other entry is refused", async (context) => {
    const outage = { status: 503 };
    const { second, startRun } = await startAgent(context, [outage, outage, answer()], () => ({ status: 401 }));
    context.expect((await (await startRun()).result()).output).toBe("Done.");
    context.expect(second.requests.length).toBe(1);
  });

  it("fails once every entry is refused, and tries each again in a retry", async (context) => {
    const refusal = { status: 401 };
    const { first, second, startRun } = await startAgent(context, () => refusal, [refusal, answer()]);
    const run = await startRun();
    await context.expect(run.result()).rejects.toThrow(/anthropic.messages\/claude.*HTTP 401.*\n.*gpt-4o.*HTTP 401/);
    await run.retry();
    context.expect((await run.result()).output).toBe("Done.");
    context.expect([first.requests.length, second.requests.length]).toEqual([2, 2]);
  });
});
