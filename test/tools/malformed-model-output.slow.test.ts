import * as fc from "fast-check";
import { describe, expect } from "vitest";
import { z } from "zod";
import { providerNames } from "../support/provider/wire-formats.js";
import { createSpyTool, createToolCallResponse, testScenario } from "./scenario.js";

const validName = fc.constantFrom("lookup", "pay");
const invalidName = fc.constantFrom(
  "refund",
  "look up",
  "functions.pay",
  "9lives",
  "支付",
  "x".repeat(200),
  "__proto__",
  "toString",
);
const invalidArguments = fc.oneof(
  fc.constantFrom('{"n": 1', '{"n":1}{"n":2}', "{n: 1}", "null", "[]", "7", '"text"', "true", "😀".repeat(600)),
  fc.constantFrom('{"n":"1"}', '{"n":null}', '{"n":1.5}', '{"n":[1]}'),
);
const anyId = fc.oneof(
  fc.constantFrom("", " ", "repeated1", "repeated1", "pd0001000", "with space", "call_".repeat(20), "constructor"),
  fc.stringMatching(/^[a-zA-Z0-9]{9}$/),
);
const anyCall = fc.oneof(
  fc.record({ id: anyId, name: validName, isValid: fc.constant(true) }),
  fc.record({ id: anyId, name: validName, arguments: invalidArguments }),
  fc.record({ id: anyId, name: invalidName, arguments: fc.constantFrom('{"n":1}', "{") }),
);
const anyTurn = fc.record({
  text: fc.constantFrom(undefined, "", " \n", "Let me see."),
  calls: fc.array(anyCall, { minLength: 1, maxLength: 6 }),
});

// Every argument is optional, so malformed arguments that were parsed as {} would execute the tool.
const createTools = () => {
  const input = z.object({ n: z.int().optional() });
  return [
    createSpyTool("lookup", ({ n }) => `ran ${n}`, { input, effect: "read" }),
    createSpyTool("pay", ({ n }) => `ran ${n}`, { input }),
  ];
};

describe.concurrent.each(providerNames)("malformed model output from %s", async (provider) => {
  const seed = Number(process.env.SEED ?? 20) + providerNames.indexOf(provider);
  let callCount = 0;
  const turns = (await fc.sample(anyTurn, { seed, numRuns: 12 })).map(({ text, calls }) => ({
    text,
    calls: calls.map((call: any, index) => ({
      arguments: `{"n":${++callCount}}`,
      ...call,
      // The v3 Mistral package treats a repeated ID as a continuation of the same call.
      id:
        provider === "mistral-v3" && call.id && calls.findIndex(({ id }) => id === call.id) < index
          ? `${call.id}${index}`
          : call.id,
    })),
  }));
  const calls = turns.flatMap((turn) => turn.calls);

  testScenario(
    `produces no invalid request, and only valid calls execute (seed ${seed})`,
    { provider, tools: createTools(), replies: turns },
    ({ output, toolResultTexts, statuses, getExecutions }) => {
      expect(output).toBe("Done.");
      expect(toolResultTexts).toEqual(
        calls.map((call) =>
          call.isValid
            ? `ran ${JSON.parse(call.arguments).n}`
            : expect.stringMatching(
                /nothing ran\. (There is no tool.*lookup, pay|Its arguments must|Correct its.* n: )/,
              ),
        ),
      );
      expect(statuses).toEqual(calls.map((call) => (call.isValid ? "ok" : "invalid")));
      expect(getExecutions("lookup").length + getExecutions("pay").length).toBe(
        calls.filter((call) => call.isValid).length,
      );
    },
  );
});

describe.concurrent("arguments", () => {
  const createRawCall = (name, text) => ({ id: `${name}_${text.length}`, name, arguments: text });
  testScenario(
    "that are malformed are sent back to the provider as {}, and quoted in the error",
    { tools: createTools(), replies: [{ calls: [createRawCall("pay", '{"n": 1')] }] },
    ({ requests, toolResultTexts }) => {
      expect(requests[1].messages[1].calls[0].args).toEqual({});
      expect(toolResultTexts[0]).toContain('but were: {"n": 1');
    },
  );

  testScenario(
    "that are empty are invalid, unless the tool has no parameters",
    {
      tools: [...createTools(), createSpyTool("ping")],
      replies: [{ calls: [createRawCall("pay", ""), createRawCall("ping", "")] }],
    },
    ({ statuses }) => expect(statuses).toEqual(["invalid", "ok"]),
  );

  testScenario(
    "are transformed once",
    {
      tools: [
        createSpyTool("pay", ({ euros }) => euros, {
          input: z.object({ euros: z.number().transform((n) => n * 100) }),
        }),
      ],
      replies: [createToolCallResponse(["pay", { euros: 2 }])],
    },
    ({ toolResultTexts }) => expect(toolResultTexts).toEqual(["200"]),
  );
});
