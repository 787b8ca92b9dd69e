import { describe, expect } from "vitest";
import { z } from "zod";
import { providerNames } from "../support/provider/wire-formats.js";
import { approveOnRequest, createSpyTool, createToolCallResponse, doneResponse, testScenario } from "./scenario.js";

const createTools = () => [
  createSpyTool("lookup", undefined, { input: z.object({ id: z.string().optional() }) }),
  createSpyTool("pay"),
];
const getToolChoices = (requests) => requests.map(({ body }) => body.tool_choice);
const createNamedChoice = (name) => ({ type: "function", function: { name } });

describe.concurrent("toolChoice", () => {
  for (const toolChoice of ["any", "required"]) {
    testScenario(
      `"${toolChoice}" applies until the model makes a valid call`,
      {
        tools: createTools(),
        toolChoice,
        replies: [createToolCallResponse(["lookup", { id: 1 }]), createToolCallResponse("lookup")],
      },
      ({ requests, output }) => expect([getToolChoices(requests), output]).toEqual([["any", "any", "auto"], "Done."]),
    );
  }

  testScenario(
    "a named tool is enforced even if the provider ignores the choice",
    {
      tools: createTools(),
      toolChoice: { name: "lookup" },
      replies: [doneResponse, createToolCallResponse("pay"), createToolCallResponse("lookup")],
    },
    ({ requests, statuses, getExecutions }) => {
      expect(getToolChoices(requests)).toEqual([
        createNamedChoice("lookup"),
        createNamedChoice("lookup"),
        createNamedChoice("lookup"),
        "auto",
      ]);
      expect(requests[1].messages.at(-1).texts).toEqual(["Do not answer yet. First call lookup."]);
      expect([statuses, getExecutions("pay")]).toEqual([["invalid", "ok"], []]);
    },
  );

  testScenario(
    "the run fails if the model never makes the forced call",
    { tools: createTools(), toolChoice: "any", replies: () => doneResponse },
    ({ error, requests }) => expect([error.code, requests.length]).toEqual(["model_error", 3]),
  );

  testScenario(
    '"none" still sends the tool definitions, and executes no call',
    { tools: createTools(), toolChoice: "none", replies: [createToolCallResponse("pay")] },
    ({ requests, statuses, getExecutions }) => {
      expect([getToolChoices(requests), requests[0].tools.length]).toEqual([["none", "none"], 2]);
      expect([statuses, getExecutions("pay")]).toEqual([["invalid"], []]);
    },
  );

  // The v3 Mistral package forces a named tool by omitting the other tools.
  for (const provider of providerNames.filter((name) => name !== "mistral-v3")) {
    testScenario(
      `a function is evaluated each turn, and ${provider} receives identical tool definitions and past turns`,
      {
        provider,
        tools: createTools(),
        toolChoice: ({ turn }) => [{ name: "lookup" }, "any", undefined, "none"][turn - 1],
        replies: [createToolCallResponse("lookup"), createToolCallResponse("pay"), createToolCallResponse("pay")],
      },
      ({ requests, statuses }) => {
        const countDistinct = (selectField) =>
          new Set(requests.map(({ body }) => JSON.stringify(selectField(body)))).size;
        expect(statuses).toEqual(["ok", "ok", "ok"]);
        expect([
          countDistinct((body) => body.tools),
          countDistinct((body) => body.tool_choice ?? body.toolConfig),
        ]).toEqual([1, 4]);
        expect(requests[3].messages.slice(0, 5)).toEqual(requests[2].messages);
      },
    );
  }
});

describe.concurrent("activeTools", () => {
  const steps: any[] = [];
  testScenario(
    "selects each turn's tools from the previous calls, and a call to any other tool is invalid",
    {
      tools: createTools(),
      startOptions: { context: { tenant: "north" } },
      activeTools(step) {
        steps.push(step);
        return step.calls.some((call) => call.status === "ok") ? ["pay", "lookup"] : ["lookup"];
      },
      replies: [createToolCallResponse("pay", ["lookup", { id: "A-1" }]), createToolCallResponse("pay")],
    },
    ({ requests, statuses, toolResultTexts }) => {
      const offered = requests.map((request) => request.tools.map((tool) => tool.name));
      expect(offered).toEqual([["lookup"], ["lookup", "pay"], ["lookup", "pay"]]);
      expect(statuses).toEqual(["invalid", "ok", "ok"]);
      expect(toolResultTexts[0]).toContain("You can call: lookup.");
      expect(steps[1]).toMatchObject({
        turn: 2,
        context: { tenant: "north" },
        calls: [{ name: "pay" }, { name: "lookup", args: { id: "A-1" }, status: "ok" }],
      });
    },
  );

  const manyTools = Array.from({ length: 131 }, (_, index) => createSpyTool(`t${index}`));
  for (const [problem, activeTools, expectedMessage] of [
    ["offers too many tools", () => undefined, "offers 131 tools in one request; providers accept 128"],
    ["names an unknown tool", () => ["refund"], 'named "refund"'],
    ["throws", () => Promise.reject(new Error("No flags service.")), "No flags service."],
  ] as const) {
    testScenario(
      `fails the run before any request if it ${problem}`,
      { tools: manyTools, activeTools, replies: [] },
      (outcome) => {
        expect(outcome.error).toMatchObject({
          code: "engine_error",
          message: expect.stringContaining(expectedMessage),
        });
        expect(outcome.requests).toEqual([]);
      },
    );
  }
});

describe.concurrent("parallelToolCalls: false", () => {
  for (const [provider, expectedBody] of [
    ["mistral", { parallel_tool_calls: false }],
    ["mistral-v3", { parallel_tool_calls: false }],
    ["openai-chat", { parallel_tool_calls: false }],
    ["openai-responses", { parallel_tool_calls: false }],
    ["anthropic", { tool_choice: { disable_parallel_tool_use: true } }],
  ] as const) {
    testScenario(
      `is passed to ${provider}`,
      { provider, tools: createTools(), parallelToolCalls: false, replies: [] },
      (outcome) => expect(outcome.requests[0].body).toMatchObject(expectedBody),
    );
  }

  testScenario(
    "executes calls sequentially if the model still returns several",
    {
      provider: "google",
      tools: createTools(),
      parallelToolCalls: false,
      replies: [createToolCallResponse("pay", "lookup")],
    },
    ({ events }) =>
      expect(events.filter((event) => event.callId).map(({ type, name }) => `${type} ${name}`)).toEqual([
        ...["tool.started pay", "tool.completed pay"],
        ...["tool.started lookup", "tool.completed lookup"],
      ]),
  );
});

describe.concurrent("settings", () => {
  testScenario(
    "are passed to the provider",
    {
      tools: createTools(),
      parallelToolCalls: false,
      settings: {
        temperature: 0.2,
        maxOutputTokens: 50,
        headers: { "x-team": "payables" },
        providerOptions: { mistral: { safePrompt: true } },
      },
      replies: [],
    },
    ({ requests: [{ body, headers }] }) => {
      expect(body).toMatchObject({ temperature: 0.2, max_tokens: 50, safe_prompt: true, parallel_tool_calls: false });
      expect(headers["x-team"]).toBe("payables");
    },
  );
});

describe.concurrent("output", () => {
  const output = z.object({ refund: z.boolean(), cents: z.int().default(0) });

  testScenario(
    "is requested, validated and parsed, including after waiting for approval",
    {
      output,
      tools: [createSpyTool("pay", undefined, { approval: true })],
      onEvent: approveOnRequest,
      replies: [createToolCallResponse("pay"), { text: 'Here it is:\n```json\n{"refund": true, "extra": 1}\n```' }],
    },
    (outcome) => {
      expect(outcome.output).toEqual({ refund: true, cents: 0 });
      expect(outcome.requests[1].messages[0].texts[0]).toContain('"refund":{"type":"boolean"}');
    },
  );

  testScenario(
    "is repaired by sending the validation error to the model",
    { output, replies: [{ text: "Yes." }, { text: '{"refund":"yes"}' }, { text: '{"refund":false}' }] },
    ({ output, requests }) => {
      expect(output).toEqual({ refund: false, cents: 0 });
      expect(requests[2].messages.at(-1).texts[0]).toMatch(/refund: .*expected boolean/);
    },
  );

  testScenario(
    "fails the run after two repair attempts",
    { output, replies: () => ({ text: "{}" }) },
    ({ error, requests }) =>
      expect([error.code, error.message, requests.length]).toEqual([
        "invalid_output",
        expect.stringContaining("refund"),
        3,
      ]),
  );

  for (const [output, text, expected] of [
    [z.enum(["approve", "deny"]), "deny", "deny"],
    [z.enum(["approve", "deny"]), '```json\n"deny"\n```', "deny"],
    [z.string(), 'Type ```"yes"``` to go on.', 'Type ```"yes"``` to go on.'],
    [z.string(), "42", "42"],
    [z.number().nullable(), "null", null],
    [z.boolean(), "false", false],
  ] as const) {
    testScenario(
      `parses ${JSON.stringify(text)} as ${JSON.stringify(expected)}`,
      { output, replies: [{ text }] },
      (outcome) => expect([outcome.error, outcome.output]).toEqual([undefined, expected]),
    );
  }
});
