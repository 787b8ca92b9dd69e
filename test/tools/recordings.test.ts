import { describe, expect, it } from "vitest";
import { z } from "zod";
import { type Recording, recordings, replayRecording } from "../support/provider/recordings.js";
import { createSpyTool, engine, mockServer, observeRun, registerAgent } from "./scenario.js";

const withBothSpecifications = recordings.flatMap((recording): Recording[] =>
  recording.provider === "mistral" ? [recording, { ...recording, provider: "mistral-v3" }] : [recording],
);

function registerReplayAgent(recording: Recording) {
  const { model, requests } = replayRecording(mockServer, recording);
  const names = new Set(recording.exchanges.flatMap(({ expect }) => expect.toolCalls ?? []).map((call) => call.name));
  const tools = [...names].map((name) => createSpyTool(name, undefined, { input: z.looseObject({}), effect: "read" }));
  return { agent: registerAgent({ model, tools, compaction: false }), requests, tools };
}

/** Returns a response's reasoning signatures. OpenAI streams an item several times, and only the final one is used. */
const extractSignatures = (body: string): string[] =>
  body
    .split("\n")
    .filter((line) => !line.includes('"type":"response.') || line.includes('"response.output_item.done"'))
    .flatMap((line) => [...line.matchAll(/"(?:signature|thoughtSignature|encrypted_content)": ?("[^"]+")/g)])
    .map((match) => JSON.parse(match[1]));

describe.skipIf(recordings.length === 0).concurrent("recorded exchanges", () => {
  const successfulRecordings = withBothSpecifications.filter(({ exchanges }) => !exchanges[0].expect.error);
  for (const recording of successfulRecordings) {
    const { agent, requests, tools } = registerReplayAgent(recording);
    const expected = recording.exchanges.map((exchange) => exchange.expect);

    it(`${recording.name} reproduces its recorded responses through ${recording.provider}`, async () => {
      const replies: any[] = [];
      while (replies.length < expected.length) {
        const { getEvents, output, error } = await observeRun(await engine.client.start(agent, "Go."));
        replies.push(...getEvents("model.completed"));
        const lastExpected = expected[replies.length - 1];
        // Some recordings end with a tool call, so the next request has no recorded response.
        expect(output ?? error.message.split("\n")[0]).toBe(
          lastExpected.finish === "stop" ? lastExpected.text : "The recording has ended. (HTTP 400)",
        );
      }
      expect(replies).toMatchObject(
        expected.map(({ text, toolCalls, finish, inputTokens, outputTokens }) => ({
          text,
          finish,
          usage: { inputTokens, outputTokens },
          calls: toolCalls.map((call) => ({
            name: call.name,
            args: finish === "length" ? {} : JSON.parse(call.arguments),
          })),
        })),
      );
      const completeCalls = expected.flatMap(({ finish, toolCalls }) => (finish === "length" ? [] : toolCalls));
      expect(tools.flatMap((tool: any) => tool.options.run.mock.calls)).toHaveLength(completeCalls.length);

      for (const [index, { response, expect: reply }] of recording.exchanges.entries()) {
        if (reply.finish === "stop") continue;
        const ids = reply.toolCalls.flatMap(({ id }) => (id && !id.startsWith("chatcmpl") ? [id] : []));
        for (const echoedValue of [...ids, ...extractSignatures(response.body)])
          expect(JSON.stringify(requests[index + 1])).toContain(JSON.stringify(echoedValue));
      }
    });
  }

  it("include signatures from Anthropic, Gemini and OpenAI", () => {
    const signed = successfulRecordings.filter(
      ({ exchanges }) => extractSignatures(exchanges[0].response.body).length > 0,
    );
    expect(new Set(signed.map(({ provider }) => provider))).toEqual(
      new Set(["anthropic", "google", "openai-responses"]),
    );
  });

  for (const recording of withBothSpecifications.filter((recording) => !successfulRecordings.includes(recording))) {
    const { agent, requests } = registerReplayAgent(recording);
    const { status, message } = recording.exchanges[0].expect.error;

    it(`${recording.name} is reported with the provider's message through ${recording.provider}`, async () => {
      const run = await engine.client.start(agent, "Go.");
      const { error, getEvents } = await observeRun(run, (event) => event.type === "model.retrying" && run.cancel());
      expect(requests).toHaveLength(1);
      if (status !== 429)
        return expect([error.code, error.message]).toEqual(["model_error", expect.stringContaining(message)]);
      const [retrying] = getEvents("model.retrying");
      expect(retrying.message).toContain(message);
      expect(retrying.delay).toBeGreaterThanOrEqual(48_000);
    });
  }

  const findRecordings = (name) => recordings.filter((recording) => recording.name === name);

  for (const recording of findRecordings("anthropic-thinking-tool")) {
    let version = 0;
    for (const [change, options] of Object.entries({
      instructions: { instructions: () => `Version ${++version}.` },
      tools: { activeTools: ({ turn }) => (turn === 1 ? ["weather"] : ["weather", "other"]) },
    })) {
      const { model, requests } = replayRecording(mockServer, recording, "claude-fable-5-1");
      const agent = registerAgent({ model, tools: [createSpyTool("weather"), createSpyTool("other")], ...options });
      it(`drops signed reasoning after a change of ${change}`, async () => {
        await (await engine.client.start(agent, "Go.")).result();
        expect(requests[1].messages[1].content.map((part) => part.type)).toEqual(["tool_use"]);
      });
    }
  }

  for (const recording of findRecordings("mistral-prompt-cache")) {
    const { model } = replayRecording(mockServer, { ...recording, exchanges: recording.exchanges.slice(1) });
    const agent = registerAgent({ model, pricing: { input: 2, cachedInput: 0.5, output: 6 } });
    it("applies the cachedInput price to cached tokens", async () => {
      const { usage } = await (await engine.client.start(agent, "Go.")).result();
      expect(usage.usd).toBeCloseTo(((268 - 224) * 2 + 224 * 0.5 + 5 * 6) / 1e6, 9);
    });
  }

  for (const recording of findRecordings("mistral-multi-turn-tools")) {
    const { agent, requests } = registerReplayAgent(recording);
    it("answers both questions of a recorded conversation in one session", async () => {
      const session = engine.client.session(agent, "two-cities");
      const outputs = [];
      for (const city of ["Berlin?", "Paris?"]) outputs.push((await (await session.send(city)).result()).output);
      await session.close();
      expect(outputs).toEqual([recording.exchanges[1].expect.text, recording.exchanges[3].expect.text]);
      expect(requests[3].messages.map((message) => message.role).join(" ")).toBe(
        "user assistant tool assistant user assistant tool",
      );
    });
  }
});
