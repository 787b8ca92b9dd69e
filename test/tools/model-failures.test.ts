// These failures are synthetic; recordings.test.ts has the recorded ones.
import { describe, expect } from "vitest";
import { providerNames } from "../support/provider/wire-formats.js";
import { createSpyTool, createToolCallResponse, testScenario } from "./scenario.js";

const getRetryDelay = ([first, second]) => second.at - first.at;

describe.concurrent("a transient failure", () => {
  for (const [delaySource, failure] of Object.entries({
    "Retry-After": { headers: { "retry-after": "3" } },
    "retry-after-ms": { headers: { "retry-after-ms": "3000" } },
    "Gemini's RetryInfo": { body: { error: { message: "Mock provider error.", details: [{ retryDelay: "3s" }] } } },
  })) {
    testScenario(
      `is retried after the delay in ${delaySource}, and emits model.retrying`,
      { replies: [{ status: 429, ...failure }] },
      (outcome) => {
        expect(outcome.output).toBe("Done.");
        expect(getRetryDelay(outcome.requests)).toBeGreaterThanOrEqual(3000);
        expect(outcome.getEvents("model.retrying")).toMatchObject([
          { attempt: 1, message: "Mock provider error. (HTTP 429)" },
        ]);
      },
    );
  }

  for (const status of [408, 409, 500, 529]) {
    testScenario(`${status} is retried, and does not count as a turn`, { replies: [{ status }] }, ({ output, usage }) =>
      expect([output, usage.turns]).toEqual(["Done.", 1]),
    );
  }

  testScenario("is retried with exponential backoff", { replies: Array(3).fill({ status: 503 }) }, ({ requests }) => {
    expect(getRetryDelay(requests)).toBeGreaterThanOrEqual(500);
    expect(getRetryDelay(requests.slice(2))).toBeGreaterThanOrEqual(2000);
  });

  testScenario(
    "fails the run if Retry-After exceeds one hour",
    { replies: [{ status: 429, headers: { "retry-after": "3700" } }] },
    ({ error, requests }) => expect([error.code, requests.length]).toEqual(["model_error", 1]),
  );

  testScenario(
    "an empty response is attempted only three times",
    { replies: () => ({ text: " " }) },
    ({ error, requests }) => expect([error.message, requests.length]).toEqual(["The model's answer was empty.", 3]),
  );

  testScenario(
    "an error event in the stream is retried",
    {
      provider: "anthropic",
      replies: [
        { text: "Half", interrupt: { type: "error", error: { type: "overloaded_error", message: "Overloaded" } } },
      ],
    },
    ({ output }) => expect(output).toBe("Done."),
  );
});

describe.concurrent.each(providerNames)("a response from %s", (provider) => {
  const truncatedResponse = {
    calls: [...createToolCallResponse("pay").calls, { id: "halfacall", name: "pay", arguments: '{"cents": 12' }],
  };

  testScenario(
    "that ends or is reset inside a call's arguments executes no call, and is retried",
    {
      provider,
      tools: [createSpyTool("pay")],
      replies: [
        { ...truncatedResponse, interrupt: "end" },
        { ...truncatedResponse, interrupt: "reset" },
      ],
    },
    ({ output, getExecutions, requests }) => {
      expect([output, getExecutions("pay")]).toEqual(["Done.", []]);
      expect(requests[2].raw).toBe(requests[0].raw);
    },
  );

  testScenario(
    "that reaches the output token limit executes no call, and reports the limit to the model",
    {
      provider,
      tools: [createSpyTool("pay")],
      replies: [
        { ...truncatedResponse, finish: "length" },
        { text: "Do", finish: "length" },
      ],
    },
    ({ output, getExecutions, toolResultTexts }) => {
      expect([output, getExecutions("pay")]).toEqual(["Done.", []]);
      expect(toolResultTexts).toEqual(Array(2).fill(expect.stringMatching(/nothing ran.*output limit/)));
    },
  );

  testScenario(
    "that is a refusal fails the run without a retry",
    { provider, replies: [{ finish: "refusal" }] },
    (outcome) =>
      expect([outcome.error.message, outcome.requests.length]).toEqual([expect.stringContaining("refused"), 1]),
  );
});

describe.concurrent("a permanent failure", () => {
  for (const [title, reply] of Object.entries({
    400: { status: 400, body: { error: { message: "Provider message." } } },
    401: { status: 401, body: { detail: "Provider message." } },
    403: { status: 403, body: { message: "Provider message." } },
    "429 for an exhausted quota": {
      status: 429,
      body: { error: { code: "insufficient_quota", message: "Provider message." } },
    },
    "400 in mid-stream": { text: "Half", interrupt: { error: { code: 400, message: "Provider message." } } },
  })) {
    testScenario(
      `${title} is not retried, and fails the run with the provider's message`,
      { replies: [reply] },
      (outcome) => {
        expect(outcome.error).toMatchObject({
          code: "model_error",
          message: expect.stringMatching(/^Provider message/),
        });
        expect(outcome.requests).toHaveLength(1);
      },
    );
  }
});
