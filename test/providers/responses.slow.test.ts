// What is received: finish reasons, errors, warnings and usage.
import { setTimeout as sleep } from "node:timers/promises";
import { extractReasoningMiddleware, wrapLanguageModel } from "ai";
import { describe, expect, vi } from "vitest";
import { z } from "zod";
import { createMockProvider } from "../support/provider/mock-provider.js";
import { createSpyTool, createToolCallResponse, mockServer, testScenario } from "../tools/scenario.js";

describe.concurrent("an overflow", () => {
  const createError = (message: string, status = 400) => ({ status, body: { error: { message } } });
  for (const [form, provider, reply] of [
    ["413", "compatible", { status: 413 }],
    ["a 429 for one request", "openai-chat", createError("Request too large for gpt-4o on tokens per min", 429)],
    [
      "a string as `error`",
      "compatible",
      { status: 400, body: { error: "the input length exceeds the context length" } },
    ],
    ["a string as `error` in the stream", "compatible", { interrupt: { error: "Prompt exceeds max length" } }],
    ["Anthropic's stop reason", "anthropic", { text: "Half", rawFinish: "model_context_window_exceeded" }],
    ["Bedrock's stop reason", "bedrock", { text: "Half", rawFinish: "model_context_window_exceeded" }],
    ["Mistral's stop reason", "mistral", { text: "Half", rawFinish: "model_length" }],
  ] as const) {
    testScenario(
      `is recognized from ${form}`,
      { provider, tools: [createSpyTool("pay")], replies: [createToolCallResponse("pay"), reply, { text: "Paid." }] },
      ({ output, getEvents }) => expect([output, getEvents("context.compacted").length]).toEqual(["Done.", 1]),
    );
  }
});

describe.concurrent("a finish reason", () => {
  testScenario(
    "that is unknown fails the run after three attempts, and is named",
    { provider: "google", replies: () => ({ text: "Pay 1", rawFinish: "UNEXPECTED_TOOL_CALL" }) },
    ({ error, requests }) =>
      expect([error.message, requests.length]).toEqual([expect.stringContaining("(UNEXPECTED_TOOL_CALL)"), 3]),
  );

  testScenario(
    "that announces a missing call is retried",
    { replies: [{ text: "Let me check.", rawFinish: "tool_calls" }] },
    ({ output }) => expect(output).toBe("Done."),
  );

  testScenario(
    "that is a compatible host's synonym of `stop` ends the answer",
    { provider: "compatible", replies: [{ text: "Complete.", rawFinish: "eos" }] },
    ({ output }) => expect(output).toBe("Complete."),
  );
});

testScenario(
  "a call that the provider started and abandoned is not executed",
  {
    provider: "openai-responses",
    tools: [createSpyTool("pay"), createSpyTool("lookup")],
    replies: [
      {
        ...createToolCallResponse("lookup"),
        blocks: [
          { type: "function_call", id: "fc", call_id: "abandoned", name: "pay", arguments: "", status: "incomplete" },
        ],
      },
    ],
  },
  ({ statuses, getExecutions }) => expect([statuses, getExecutions("pay")]).toEqual([["invalid", "ok"], []]),
);

describe.concurrent("the hour of retries", () => {
  const rateLimit = { status: 429, headers: { "retry-after": "3595" } };
  const onEvent = (event, run) => event.type === "model.retrying" && run.cancel();
  testScenario("has room for a delay of almost an hour", { replies: [rateLimit], onEvent }, ({ error }) =>
    expect(error.code).toBe("cancelled"),
  );
  testScenario("includes the time of the attempts", { replies: () => sleep(5100, rateLimit), onEvent }, ({ error }) =>
    expect(error.code).toBe("model_error"),
  );
});

const logSpy = vi.spyOn(console, "error");
testScenario(
  "a package's warning is in each model.completed, and is logged once",
  {
    provider: "anthropic",
    settings: { seed: 1 },
    tools: [createSpyTool("pay")],
    replies: [createToolCallResponse("pay")],
  },
  ({ getEvents }) => {
    expect(getEvents("model.completed").map((event) => event.warnings)).toEqual(Array(2).fill(["unsupported seed"]));
    expect(logSpy.mock.calls.filter(([line]) => String(line).includes("unsupported seed"))).toHaveLength(1);
  },
);

describe.concurrent("<think> text in an untyped answer", () => {
  const replies = [{ text: "<think>Greet.</think>Hello" }];
  testScenario("is kept", { provider: "compatible", replies }, ({ output }) => expect(output).toBe(replies[0].text));

  const model = wrapLanguageModel({
    model: createMockProvider(mockServer, "compatible", replies).model,
    middleware: extractReasoningMiddleware({ tagName: "think" }),
  });
  testScenario("is moved by extractReasoningMiddleware", { model, replies: [] }, ({ output, getEvents }) =>
    expect([output, getEvents("model.completed")[0].reasoning]).toEqual(["Hello", "Greet."]),
  );
});

testScenario(
  "a refused number's result explains why its call is replayed with a string",
  {
    tools: [createSpyTool("pay", undefined, { input: z.object({ id: z.number() }) })],
    replies: [createToolCallResponse(["pay", { id: 1e16 }])],
  },
  ({ toolResultTexts }) =>
    expect(toolResultTexts).toEqual([expect.stringMatching(/10000000000000000 at "id".*You sent it without quotes/)]),
);

describe.concurrent("usage", () => {
  testScenario(
    "is the host's total if it reports nothing else",
    { provider: "compatible", replies: [{ text: "Done.", usage: { total_tokens: 300 } }] },
    ({ usage }) => expect(usage.inputTokens + usage.outputTokens).toBe(300),
  );

  for (const [report, usage, budget] of [
    ["none", null, { tokens: 2500 }],
    ["zeros", { prompt_tokens: 0, completion_tokens: 0 }, { usd: 2.5 }],
  ] as const) {
    testScenario(
      `is estimated if a host reports ${report}, so that a budget in ${Object.keys(budget)} applies`,
      {
        provider: "compatible",
        input: "word ".repeat(800),
        tools: [createSpyTool("pay")],
        pricing: { input: 1000, output: 1000 },
        budget: { turns: 10, ...budget },
        replies: () => ({ ...createToolCallResponse("pay"), usage }),
      },
      async ({ error, run }) => {
        const { turns, inputTokens, outputTokens, estimatedTokens } = (await run.describe()).usage;
        expect([error.code, turns, estimatedTokens]).toEqual(["budget_exceeded", 3, inputTokens + outputTokens]);
      },
    );
  }
});

describe.concurrent("typed output", () => {
  testScenario(
    "with an inexact number is sent back",
    {
      output: z.object({ id: z.number().or(z.string()) }),
      replies: [{ text: '{"id":9007199254740993}' }, { text: '{"id":"9007199254740993"}' }],
    },
    ({ output, getEvents }) => {
      expect(output).toEqual({ id: "9007199254740993" });
      expect(getEvents("model.corrected")[0].problem).toContain("9007199254740993");
    },
  );

  for (const [feature, output] of Object.entries({
    "an optional property": z.object({ note: z.string().optional() }),
    "a record": z.object({ totals: z.record(z.string(), z.number()).default({}) }),
    "no object at its root": z.union([z.object({}), z.null()]),
  })) {
    testScenario(
      `whose schema has ${feature} is requested by the instructions alone`,
      { provider: "openai-chat", output, replies: [{ text: "{}" }] },
      ({ error, requests }) => expect([error, requests[0].body.response_format]).toEqual([undefined, undefined]),
    );
  }
});
