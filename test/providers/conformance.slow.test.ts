// Runs the same scenarios through each provider's real package. The expected differences are the table in the manual.
import { readFileSync } from "node:fs";
import { describe, expect } from "vitest";
import { z } from "zod";
import { SIGNATURE } from "../support/provider/wire-format.js";
import type { ProviderName } from "../support/provider/wire-formats.js";
import { createSpyTool, createToolCallResponse, doneResponse, testScenario } from "../tools/scenario.js";
import "./vertex.js";

/** By the title of its row in the manual. */
const providers: Record<string, ProviderName> = {
  Mistral: "mistral",
  "OpenAI, Chat Completions": "openai-chat",
  "OpenAI, Responses": "openai-responses",
  Anthropic: "anthropic",
  Google: "google",
  "Bedrock, Claude": "bedrock",
  "Gateway, Claude": "gateway",
  "OpenAI-compatible": "compatible",
  "Azure, Chat Completions": "azure-chat",
  "Azure, Responses": "azure-responses",
  "Vertex, Gemini": "vertex",
  "Vertex, Claude": "vertex-anthropic",
};

const manual = readFileSync(new URL("../../docs/agents.md", import.meta.url), "utf8");

function readDocumentedResults(title: string) {
  const rows = manual.split("\n").map((line) => line.split("|").map((cell) => cell.trim().replaceAll("`", "")));
  const [, , modelId, none, parallel, typedOutput, reasoning, cache] = rows.find((cells) => cells[1] === title)!;
  return { modelId, none, parallel, typedOutput, reasoning, cache };
}

const createTools = () => [
  createSpyTool("lookup", ({ id }) => `found ${id}`, {
    input: z.object({ id: z.number().optional() }),
    effect: "read",
  }),
  createSpyTool("pay", () => "paid"),
];

function getWireToolChoice({ body }): string {
  const { tool_choice, toolChoice, toolConfig } = { ...body, ...body.additionalModelRequestFields };
  const text = JSON.stringify(tool_choice ?? toolChoice ?? toolConfig.toolChoice ?? toolConfig.functionCallingConfig);
  return text.includes("lookup")
    ? "lookup"
    : /auto|none|any|required/i.exec(text)![0].toLowerCase().replace("required", "any");
}

const hasNativeOutput = ({ body }): boolean =>
  Boolean(
    body.response_format ??
      body.text?.format ??
      body.output_config?.format ??
      body.generationConfig?.responseJsonSchema ??
      body.responseFormat,
  );

describe.concurrent.each(Object.entries(providers))("%s", (title, provider) => {
  const { modelId, ...documented } = readDocumentedResults(title);
  const testProvider = (name: string, options: any, verify: (outcome: any) => unknown) =>
    testScenario(name, { provider, modelId, instructions: "Help.", tools: createTools(), ...options }, verify);

  testProvider(
    "executes parallel calls, sends each result back, and reports usage",
    { replies: [createToolCallResponse(["lookup", { id: 1.1 }], "pay", ["lookup", { id: 2 }])] },
    ({ output, toolResultTexts, usage, requests }) => {
      expect([output, toolResultTexts]).toEqual(["Done.", ["found 1.1", "paid", "found 2"]]);
      expect(usage).toEqual({ turns: 2, inputTokens: 20, outputTokens: 10 });
      expect(/cache_control|cachePoint|"caching":"auto"/.test(requests[1].raw) ? "set" : "provider's").toBe(
        documented.cache,
      );
    },
  );

  testProvider(
    "executes calls in order with parallelToolCalls: false",
    { parallelToolCalls: false, replies: [createToolCallResponse("pay", "lookup")] },
    ({ requests, events }) => {
      const isSent = /"parallel_tool_calls":false|"disable_?parallel_?tool_?use":true/i.test(requests[0].raw);
      expect(isSent ? "sent" : "engine").toBe(documented.parallel);
      expect(events.filter((event) => event.callId).map((event) => event.name)).toEqual([
        "pay",
        "pay",
        "lookup",
        "lookup",
      ]);
    },
  );

  testProvider(
    "is sent each tool choice, with the same tools and the whole history",
    {
      toolChoice: ({ turn }) => [{ name: "lookup" }, "any", "auto", "none", "none"][turn - 1],
      replies: ["lookup", "pay", "lookup", "pay"].map((name) => createToolCallResponse(name)),
    },
    ({ requests, statuses, toolResultTexts }) => {
      const none = documented.none === "sent" ? "none" : "auto";
      expect(requests.map(getWireToolChoice)).toEqual(["lookup", "any", "auto", none, none]);
      expect([statuses, toolResultTexts.length]).toEqual([["ok", "ok", "ok", "invalid"], 4]);
      expect(new Set(requests.map(({ body }) => JSON.stringify(body.tools ?? body.toolConfig.tools))).size).toBe(1);
    },
  );

  testProvider(
    "is sent past calls and results in a turn without active tools",
    { activeTools: ({ turn }) => (turn === 1 ? undefined : []), replies: [createToolCallResponse("pay")] },
    ({ toolResultTexts, requests }) => {
      expect(toolResultTexts).toEqual(["paid"]);
      expect(requests[1].tools.map((tool) => tool.name)).not.toContain("pay");
    },
  );

  const output = z.object({
    verdict: z.enum(["pay", "reject"]),
    lines: z.array(z.object({ cents: z.int().nullable() })),
  });
  const answer = { verdict: "pay", lines: [{ cents: 12 }] };
  testProvider(
    "gives typed output after a forced call, with tools and without",
    {
      output,
      toolChoice: "any",
      activeTools: ({ turn }) => (turn < 3 ? undefined : []),
      replies: [createToolCallResponse("lookup"), { text: "{}" }, { text: JSON.stringify(answer) }],
    },
    ({ output, requests }) => {
      expect(output).toEqual(answer);
      const expected = { native: [true, true], "native without tools": [false, true], instructions: [false, false] };
      expect(requests.map(hasNativeOutput)).toEqual([false, ...expected[documented.typedOutput]]);
      expect(requests[1].tools.map((tool) => tool.name)).toEqual(["lookup", "pay"]);
    },
  );

  testProvider(
    "is sent its reasoning back, also after the tools have changed",
    {
      activeTools: ({ turn }) => (turn === 1 ? ["lookup"] : undefined),
      replies: [{ ...createToolCallResponse("lookup"), reasoning: "Look it up." }],
    },
    ({ requests: [, { raw }] }) => {
      const replayed = raw.includes("Look it up.") || raw.includes(SIGNATURE);
      expect(replayed ? "replayed" : "not returned").toBe(documented.reasoning);
      if (replayed && provider !== "mistral") expect(raw).toContain(SIGNATURE);
    },
  );

  testProvider(
    "has its context compacted after an overflow",
    {
      replies: [
        createToolCallResponse("pay"),
        { status: 400, body: { error: { message: "Input is too long for requested model." } } },
        { text: "Paid already." },
      ],
    },
    ({ output, getEvents }) => expect([output, getEvents("context.compacted").length]).toEqual(["Done.", 1]),
  );

  const partial = { text: "Pay 1", ...createToolCallResponse("pay") };
  for (const [cause, reply] of Object.entries({
    "the output limit": { ...partial, finish: "length" },
    "the end of its stream": { ...partial, interrupt: "end" },
    "an unknown finish reason, with a call": { ...partial, rawFinish: "OTHER" },
    "an unknown finish reason, with text": { text: "Pay 1", rawFinish: "OTHER" },
  })) {
    testProvider(`has no effect from a response cut by ${cause}`, { replies: [reply] }, ({ output, getExecutions }) =>
      expect([output, getExecutions("pay")]).toEqual(["Done.", []]),
    );
  }

  testProvider(
    "is retried after the Retry-After of a rate limit",
    {
      replies: [
        { status: 429, headers: { "retry-after": "2" }, body: { error: { message: "Too many tokens, please wait." } } },
        doneResponse,
      ],
    },
    ({ output, requests: [first, second] }) => {
      expect([output, second.raw]).toEqual(["Done.", first.raw]);
      expect(second.at - first.at).toBeGreaterThanOrEqual(2000);
    },
  );

  testProvider(
    "has a call refused if a double cannot hold its number",
    { replies: [{ calls: [{ id: "call00000", name: "lookup", arguments: '{"id":1790123456789000001}' }] }] },
    ({ getExecutions, toolResultTexts }) =>
      expect([getExecutions("lookup"), toolResultTexts]).toEqual([
        [],
        [expect.stringContaining("cannot be passed exactly")],
      ]),
  );
});
