// Tables of cases for the pure rules. The slow tests of this directory cover each rule through a run.
import { file } from "perdure";
import { describe, expect, it } from "vitest";
import { parseExactJson } from "../../dist/activities/model/exact-json.js";
import { extractOutput } from "../../dist/activities/model/extract-output.js";
import { classifyModelError } from "../../dist/activities/model/failures.js";
import { ResponseBuilder } from "../../dist/activities/model/response-builder.js";
import { toPortableSchema } from "../../dist/activities/model/tool-schema.js";
import { calculateUsage } from "../../dist/activities/model/usage.js";
import { isDroppedToolWarning } from "../../dist/activities/model/warnings.js";
import { getProviderCapabilities } from "../../dist/agent/provider-capabilities.js";

describe("a JSON number", () => {
  it.each([
    "0",
    "-0.0",
    "0.1",
    "1.10",
    "100.00",
    "1E3",
    "9007199254740991",
    "0.30000000000000004",
    "6.02e23",
    "5e-324",
    "48.858370100000002",
    "0.10000000000000001",
    "9.300000000000001",
    "-1.0000000000000001e-05",
  ])("%s is exact", (text) => expect(parseExactJson(text)).toEqual({ value: Number(text) }));

  it.each([
    "9007199254740993",
    "-1790123456789012345",
    "1790123456789012200",
    "1234567890123456.78",
    "1.00000000000000000001",
    "33.333333333333333",
    "48.858370100000001",
    "1.0000000000000001",
    "10000000000000000",
    "1e400",
    "1e-400",
  ])("%s is refused, and keeps its digits", (text) =>
    expect(parseExactJson(`{"a":[${text}]}`)).toEqual({
      value: { a: [text] },
      problem: expect.stringContaining(`The number ${text} `),
    }),
  );

  it.each(["1e+24", "0.12345678901234568"])("%s is refused if a package may have rounded it", (text) =>
    expect(parseExactJson(text, true).problem).toContain("may already be rounded"),
  );
});

describe("typed output", () => {
  const toFence = (json: string) => `\`\`\`json\n${json}\n\`\`\``;
  const [draft, answer] = ['{"verdict":"pay"}', '{"verdict":"reject"}'];

  it.each([
    `<think>${toFence(draft)}</think>\n${answer}`,
    `${toFence(draft)}</think>Here:\n${toFence(answer)}`,
    `<thinking>I end with </thinking>. ${draft}</thinking>${answer}`,
    `[THINK]${draft}[/THINK]${answer}`,
  ])("is found in %j", (text) => expect(extractOutput(text, false)).toEqual({ value: JSON.parse(answer) }));

  it.each([
    `<think>${toFence(draft)}`,
    `<think>${toFence(draft)}</think>`,
    `Well. <think>${toFence(draft)}</think> I reject it.`,
    `${toFence(draft)} No: ${toFence(answer)}`,
    `${toFence(draft)} No: ${answer}`,
    `${toFence("1")} No: 2`,
  ])("is not guessed from %j", (text) => expect(extractOutput(text, false)).toHaveProperty("problem"));

  it("keeps tags and fences inside its strings", () => {
    const value = { note: "<think>a</think> ```b```" };
    for (const text of [JSON.stringify(value), `<think>c</think>${toFence(JSON.stringify(value))}`])
      expect(extractOutput(text, false)).toEqual({ value });
  });

  it("that is a string excludes the reasoning", () =>
    expect(extractOutput("<think>pay?</think> reject", true)).toEqual({ value: "reject" }));
});

it.each([
  "Input is too long for requested model.",
  "Input Tokens Exceeded",
  "too many tokens: total number of tokens in the prompt cannot exceed 4081",
  "request (9000 tokens) exceeds the available context size (8192 tokens)",
  "invalid params, context window exceeds limit",
  "Your request exceeded model token limit: 262144",
  "prompt exceeds the model's context length",
  "Prompt exceeds max length",
  "This model's maximum prompt length is 8192",
  "input length and `max_tokens` exceed context limit: 7000 + 2000 > 8192",
])("%j is an overflow", (message) => expect(classifyModelError({ statusCode: 400, message }).kind).toBe("overflow"));

it.each([
  "Too many tokens, please wait before trying again.",
  "Too many tokens per day, please wait before trying again.",
  "Tokens per minute limit exceeded - too many tokens processed.",
])("%j in a stream is retried, not compacted", (message) =>
  expect(classifyModelError({ message }, "transient").kind).toBe("transient"),
);

it("an oversized image is not an overflow", () =>
  expect(classifyModelError({ statusCode: 400, message: "image exceeds 5 MB maximum" }).kind).toBe("permanent"));

it("a draft-04 schema is converted to 2020-12", () => {
  const cents = {
    id: "cents",
    type: "integer",
    minimum: 0,
    exclusiveMinimum: true,
    maximum: 9,
    exclusiveMaximum: false,
  };
  const pair = { type: "array", items: [cents, { $ref: "#/properties/pair/items/0" }], additionalItems: false };
  expect(toPortableSchema({ type: "object", properties: { pair } }).properties.pair).toEqual({
    type: "array",
    prefixItems: [{ type: "integer", exclusiveMinimum: 0, maximum: 9 }, { $ref: "#/properties/pair/prefixItems/0" }],
    items: {},
    maxItems: 2,
  });
});

it.each([
  ["text/csv", '"fees.csv": it is not valid UTF-8. Convert it to UTF-8, or declare its encoding'],
  ["application/json; charset=ansi", 'its charset "ansi" is unknown'],
])("file() refuses Windows-1252 bytes as %s", (mediaType, message) =>
  expect(() => file({ data: Buffer.from("Z\xfcrich", "latin1"), mediaType, filename: "fees.csv" })).toThrow(message),
);

describe("file()", () => {
  const encodeUtf16 = (text: string) => Buffer.from(text, "utf16le");
  it.each([
    ["utf-8", "mark is that of utf-16le", encodeUtf16("\ufeffRenée")],
    ["windows-1252", "mark is that of utf-16le", encodeUtf16("\ufeffRenée")],
    ["windows-1252", "mark is that of utf-8", Buffer.from("\ufeffRenée")],
    ["windows-1251", "mark is that of utf-8", Buffer.from("\ufeffRenée")],
    ["utf-16", "mark is that of utf-16be", encodeUtf16("\ufeffRenée").swap16()],
    ["utf-8", "NUL", encodeUtf16("Rene")],
    ["windows-1252", "NUL", encodeUtf16("Renée")],
  ])("refuses text declared as %s: %s", (charset, problem, data) =>
    expect(() => file({ data, mediaType: `text/csv; charset=${charset}` })).toThrow(
      new RegExp(`${problem}.*charset=utf-16le`),
    ),
  );

  it.each([
    ["UTF8", Buffer.from("\ufeffRenée")],
    ["utf-16", encodeUtf16("\ufeffRenée")],
    ["utf-16le", encodeUtf16("Renée")],
    ["utf-16be", encodeUtf16("\ufeffRenée").swap16()],
  ])("accepts text in %s", (charset, data) =>
    expect(file({ data, mediaType: `text/csv; charset=${charset}` }).data).toBe(data.toString("base64")),
  );

  it.each([Buffer.alloc(0), ""])("reports that %j is empty", (data) =>
    expect(() => file({ data, mediaType: "text/plain", filename: "a.txt" })).toThrow('"a.txt": it is empty.'),
  );
});

it.each([
  ["tools", true],
  ["combination of function and provider-defined tools", true],
  ["provider-defined tool google.file_search", true],
  ["tool anthropic.memory_20250818", true],
  ["tool type: provider", true],
  ["web_search_20250305 tool", true],
  ["toolChoice", false],
  ["tool choice type: any", false],
  ["tool result content part type: file", false],
  ["strict tool calls", false],
])("an unsupported %j means a dropped tool: %s", (feature, expected) =>
  expect(isDroppedToolWarning({ type: "unsupported", feature })).toBe(expected),
);

it("a text block that stays open across a provider's call is split there", () => {
  const builder = new ResponseBuilder();
  const addText = (delta: string) => builder.addEvent({ type: "text-delta", id: "0", delta });
  addText("Running.");
  builder.addEvent({ type: "tool-call", toolCallId: "1", toolName: "code", input: "{}", providerExecuted: true });
  addText("It is ");
  addText("2.");
  expect(builder.text).toBe("Running.\n\nIt is 2.");
});

it.each([
  [0, 0, 300, { inputTokens: 290, outputTokens: 10, estimatedTokens: 10 }],
  [100, 0, 300, { inputTokens: 100, outputTokens: 200 }],
  [0, 50, 300, { inputTokens: 250, outputTokens: 50 }],
  [0, 0, 5, { inputTokens: 1, outputTokens: 4, estimatedTokens: 4 }],
])("usage of %d input, %d output and %d total tokens adds up to the total", (input, output, total_tokens, expected) => {
  const reported = { inputTokens: { total: input }, outputTokens: { total: output }, raw: { total_tokens } };
  const content = { input: "Go.", output: "x".repeat(40) };
  expect(calculateUsage({ provider: "local.chat", modelId: "qwen3" }, reported, content)).toEqual({
    turns: 1,
    ...expected,
  });
});

it.each([
  ["mistral.chat", "mistral-large-latest", "mistral_ai"],
  ["anthropic.messages", "claude-sonnet-4-5", "anthropic"],
  ["google.generative-ai", "gemini-3-pro-preview", "gcp.gemini"],
  ["googleVertex.anthropic.messages", "claude-sonnet-4-5", "gcp.vertex_ai"],
  ["amazon-bedrock", "amazon.nova-pro-v1:0", "aws.bedrock"],
  ["azure.responses", "my-deployment", "azure.ai.openai"],
  ["gateway", "xai/grok-4", "x_ai"],
])("the OpenTelemetry name of %s with %s is %s", (provider, modelId, name) =>
  expect(getProviderCapabilities({ provider, modelId }).telemetryName).toBe(name),
);
