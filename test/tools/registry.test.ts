import { createAnthropic } from "@ai-sdk/anthropic";
import { tool as aiTool } from "ai";
import { agent, tool } from "perdure";
import { scriptedModel } from "perdure/testing";
import { expect, it } from "vitest";
import { z } from "zod";
import { createTestEngine } from "../support/engine.js";

const input = z.object({});
const model = scriptedModel([]);
const createLookupTool = (options = {}) =>
  tool({ name: "lookup", description: "Looks.", input, run: () => "", ...options });
const withTool = (options) => ({ tools: [createLookupTool(options)] });
const withFunctionTool = (find, properties) => ({ tools: [Object.assign(find, properties)] });
const weather = aiTool({ inputSchema: input, execute: () => "" });
const anthropicTools = createAnthropic({ baseURL: "http://127.0.0.1:1", apiKey: "none" }).tools;

const invalidOptions: Record<string, [object, string | RegExp]> = {
  "duplicate tool names": [{ tools: [createLookupTool(), createLookupTool()] }, 'two tools named "lookup"'],
  "a name with a space": [withTool({ name: "look up" }), /"look up" is not one that providers accept/],
  "a name of 65 characters": [withTool({ name: "x".repeat(65) }), "at most 64"],
  "a name in Object.prototype": [withTool({ name: "constructor" }), "not a property of Object.prototype"],
  "a schema that JSON cannot express": [withTool({ input: z.object({ on: z.date() }) }), /"lookup".*z\.iso\.datetime/],
  "a schema that is not an object": [withTool({ input: z.string() }), "Wrap it in z.object"],
  "a zod shape instead of a schema": [withTool({ input: { id: z.string() } }), "must be a zod schema"],
  "an unknown tool option": [withTool({ needsApproval: true }), "has no option `needsApproval`"],
  "an unknown effect": [withTool({ effect: "pure" }), 'Use "read", "idempotent" or "write"'],
  "a timeout that is not a duration": [withTool({ timeout: "soon" }), /"lookup".*timeout is "soon"/],
  "retry.attempts of 0": [withTool({ retry: { attempts: 0 } }), "retry.attempts 0. Use an integer from 1"],
  "a thread option that is not a module URL": [withTool({ thread: true }), "thread: import.meta.url"],
  "a function without a schema": [withFunctionTool(function find() {}, {}), "find.input = z.object"],
  "a function with a ctx parameter": [
    withFunctionTool(function find(_args, _ctx) {}, { input }),
    /gets no `ctx`.*tool\(\)/,
  ],
  "a function with an approval property": [
    withFunctionTool(function find() {}, { input, approval: true }),
    /`approval`.*tool\(\)/,
  ],
  "a tool from ai without a key": [{ tools: [weather] }, "tools: [{ weather }]"],
  "needsApproval on a provider-executed tool": [
    { tools: [{ search: anthropicTools.webSearch_20250305({ needsApproval: true } as object) }] },
    /"search" has `needsApproval`, but its provider executes it/,
  ],
  "execute on a provider-executed tool": [
    { tools: [{ search: { ...anthropicTools.webSearch_20250305(), execute: () => [] } }] },
    /"search" has `execute`, but its provider executes it/,
  ],
  "a provider-defined tool without execute": [
    { tools: [{ bash: anthropicTools.bash_20250124({ execute: null }) }] },
    '"bash" has no `execute`',
  ],
  "a record instead of the tools array": [{ tools: { weather } }, "tools: [{ weather }]"],
  "a value that is not a tool": [{ tools: [undefined] }, "not a tool"],
  "a toolChoice that names an unknown tool": [
    { ...withTool({}), toolChoice: { name: "pay" } },
    /"pay".*Choose one of: lookup/,
  ],
  "a tool name string as toolChoice": [{ ...withTool({}), toolChoice: "lookup" }, "or { name }"],
  "a forced toolChoice without tools": [{ toolChoice: "any" }, "offers no tool"],
  "129 tools": [
    { tools: Array.from({ length: 129 }, (_, index) => createLookupTool({ name: `t${index}` })) },
    'Agent "support" offers 129 tools in one request; providers accept 128. Narrow them per turn with `activeTools`.',
  ],
  "an array as activeTools": [{ activeTools: ["lookup"] }, "needs a function as `activeTools`"],
  "an unknown setting": [{ settings: { maxTokens: 5 } }, /`maxTokens`.*maxOutputTokens/],
  "a model ID instead of a model": [{ model: "mistral-large-latest" }, "needs a `model` from a provider"],
  "an output that JSON cannot express": [{ output: z.bigint() }, 'The output of agent "support" cannot be expressed'],
};

it.each(Object.entries(invalidOptions))(
  "rejects %s at startup, with a message that states the fix",
  (_, [options, expectedMessage]) =>
    expect(createTestEngine({ agents: [agent({ name: "support", model, ...options })] })).rejects.toThrow(
      expectedMessage,
    ),
);

it("rejects duplicate agent names", () =>
  expect(createTestEngine({ agents: [0, 1].map(() => agent({ name: "support", model })) })).rejects.toThrow(
    "Rename one",
  ));
