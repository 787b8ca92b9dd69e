import { tool as aiTool, jsonSchema } from "ai";
import { RetryableError, waitForTime } from "perdure";
import { describe, expect, vi } from "vitest";
import { z } from "zod";
import { approveOnRequest, createToolCallResponse, denyOnRequest, testScenario } from "./scenario.js";

process.env.OPENAI_AGENTS_DISABLE_TRACING = "1";
const { tool: openAiTool } = await import("@openai/agents");

const citySchema = z.object({ city: z.string() });
const parisArgs = { city: "Paris" };
const latin1Csv = { data: Buffer.from("café", "latin1"), mediaType: "text/csv" };
const unreadableCsvNote = '[An attachment was left out: its data cannot be read as "text/csv".]';
const rejectForecast = () => Promise.reject(new Error("No forecast."));

describe.concurrent("a plain function", () => {
  const receivedArguments: unknown[] = [];
  function weather(args) {
    // biome-ignore lint/complexity/noArguments: a second parameter is rejected, so inspect `arguments` instead
    receivedArguments.push([...arguments]);
    return args.city === "Paris" ? { degrees: 15 } : rejectForecast();
  }
  weather.input = citySchema.describe("The weather in a city.");

  testScenario(
    "is described by its schema, receives no ctx, is subject to hooks, and is a write",
    {
      tools: [weather],
      beforeTool: (call) => call.args.city === "Rome" && "Not Rome.",
      replies: [
        createToolCallResponse(["weather", parisArgs], ["weather", { city: "Rome" }], ["weather", { city: "Oslo" }]),
      ],
    },
    ({ requests, results }) => {
      expect(requests[0].body.tools[0].function).toEqual({
        name: "weather",
        description: "The weather in a city.",
        parameters: { type: "object", properties: { city: { type: "string" } }, required: ["city"] },
      });
      expect(results).toMatchObject([{ content: '{"degrees":15}' }, { status: "blocked" }, { doubtful: true }]);
      expect(receivedArguments).toHaveLength(2);
      expect(receivedArguments).toContainEqual([parisArgs]);
    },
  );
});

describe.concurrent("a tool from @openai/agents", () => {
  const createWeatherTool = (options) =>
    openAiTool({ name: "weather", description: "Weather.", parameters: citySchema, ...options });

  testScenario(
    "receives the run's context, and is subject to validation and hooks",
    {
      tools: [createWeatherTool({ execute: ({ city }, run) => `${city} for ${run.context.tenant}` })],
      startOptions: { context: { tenant: "north" } },
      afterTool: (_, result) => `${result.content}!`,
      replies: [createToolCallResponse(["weather", parisArgs], ["weather", { city: 1 }])],
    },
    ({ toolResultTexts, statuses }) =>
      expect([toolResultTexts[0], statuses]).toEqual(["Paris for north!", ["ok", "invalid"]]),
  );

  testScenario(
    "uses its errorFunction",
    {
      tools: [createWeatherTool({ execute: rejectForecast, errorFunction: (_, error) => `Sorry: ${error.message}` })],
      replies: [createToolCallResponse(["weather", parisArgs])],
    },
    ({ toolResultTexts, output }) => expect([toolResultTexts, output]).toEqual([["Sorry: No forecast."], "Done."]),
  );

  testScenario(
    "fails the run if its errorFunction is null",
    {
      tools: [createWeatherTool({ execute: rejectForecast, errorFunction: null })],
      replies: [createToolCallResponse(["weather", parisArgs])],
    },
    ({ error }) =>
      expect(error).toMatchObject({ code: "engine_error", message: expect.stringContaining("No forecast.") }),
  );

  testScenario(
    "waits for approval if needsApproval returns true",
    {
      tools: [createWeatherTool({ execute: () => "Mild.", needsApproval: async (_, { city }) => city === "Paris" })],
      replies: [createToolCallResponse(["weather", parisArgs], ["weather", { city: "Oslo" }])],
      onEvent: denyOnRequest,
    },
    ({ statuses }) => expect(statuses).toEqual(["denied", "ok"]),
  );

  testScenario(
    "can return text and images",
    {
      tools: [
        createWeatherTool({
          execute: () => [
            { type: "text", text: "A map:" },
            { type: "image", image: "data:image/png;base64,AQID" },
          ],
        }),
      ],
      replies: [createToolCallResponse(["weather", parisArgs])],
    },
    ({ results }) =>
      expect(results[0].content).toEqual(["A map:", { type: "image", data: "AQID", mediaType: "image/png" }]),
  );

  testScenario(
    "keeps its result if a file in it is unreadable",
    {
      tools: [
        createWeatherTool({
          execute: () => [
            { type: "text", text: "Mild." },
            { type: "file", file: latin1Csv },
          ],
        }),
      ],
      replies: [createToolCallResponse(["weather", parisArgs])],
    },
    ({ results }) => expect(results).toMatchObject([{ status: "ok", content: ["Mild.", unreadableCsvNote] }]),
  );

  testScenario(
    "is not in doubt if isEnabled throws",
    {
      tools: [createWeatherTool({ execute: () => "Mild.", isEnabled: rejectForecast })],
      replies: [createToolCallResponse(["weather", parisArgs])],
    },
    ({ results, rawRequests }) => {
      expect([results[0].status, results[0].doubtful]).toEqual(["blocked", undefined]);
      expect(rawRequests).not.toContain("No forecast.");
    },
  );

  testScenario(
    "can return a wait",
    {
      tools: [createWeatherTool({ execute: () => waitForTime(0) })],
      replies: [createToolCallResponse(["weather", parisArgs])],
    },
    ({ results }) => expect(results).toMatchObject([{ status: "ok", content: '{"type":"elapsed"}' }]),
  );
});

describe.concurrent("a tool from ai", () => {
  const createWeatherTool = (options) => ({
    weather: aiTool({ description: "Weather.", inputSchema: citySchema, ...options }),
  });

  testScenario(
    "is named by its key, waits for approval, and applies toModelOutput",
    {
      tools: [
        createWeatherTool({
          needsApproval: ({ city }) => city === "Paris",
          execute: async () => ({ degrees: 15, station: "SECRET" }),
          toModelOutput: ({ output }) => ({ type: "text", value: `${output.degrees} degrees` }),
        }),
      ],
      replies: [createToolCallResponse(["weather", parisArgs], ["weather", { city: "Oslo" }])],
      onEvent: approveOnRequest,
    },
    ({ toolResultTexts, getEvents }) => {
      expect(toolResultTexts).toEqual(["15 degrees", "15 degrees"]);
      expect(getEvents("approval.requested")).toMatchObject([{ approval: { args: parisArgs } }]);
    },
  );

  testScenario(
    "accepts a plain JSON Schema, and uses the last yielded value as its result",
    {
      tools: [
        createWeatherTool({
          inputSchema: jsonSchema({ type: "object", properties: { city: { type: "string" } }, required: ["city"] }),
          async *execute() {
            yield "Asking.";
            yield "Mild.";
          },
        }),
      ],
      replies: [createToolCallResponse(["weather", parisArgs], "weather")],
    },
    ({ toolResultTexts, getEvents }) => {
      expect(toolResultTexts).toEqual(["Mild.", expect.stringMatching(/nothing ran.*city/)]);
      expect(getEvents("tool.progress").map((event) => event.data)).not.toContain("Mild.");
    },
  );

  testScenario(
    "keeps a file that is inline text, and replaces an unreadable one with a note",
    {
      tools: [
        createWeatherTool({
          execute: () => "Mild.",
          toModelOutput: ({ output }) => ({
            type: "content",
            value: [
              { type: "file", mediaType: "text/plain", data: { type: "text", text: output } },
              { type: "file", mediaType: latin1Csv.mediaType, data: { type: "data", data: latin1Csv.data } },
            ],
          }),
        }),
      ],
      replies: [createToolCallResponse(["weather", parisArgs])],
    },
    ({ results }) => expect(results).toMatchObject([{ status: "ok", content: ["Mild.", unreadableCsvNote] }]),
  );

  testScenario(
    "can return a wait, which does not pass through toModelOutput",
    {
      tools: [
        createWeatherTool({ execute: () => waitForTime(0), toModelOutput: () => ({ type: "text", value: "Mild." }) }),
      ],
      replies: [createToolCallResponse(["weather", parisArgs])],
    },
    ({ results }) => expect(results).toMatchObject([{ status: "ok", content: '{"type":"elapsed"}' }]),
  );

  for (const [failure, toModelOutput] of Object.entries({
    throws: ({ output }) => Promise.reject(new Error(output)),
    "throws RetryableError": ({ output }) => Promise.reject(new RetryableError(output)),
    "returns nothing": () => undefined,
  })) {
    const execute = vi.fn(() => "SECRET");
    testScenario(
      `withholds its output, and is neither in doubt nor retried, if toModelOutput ${failure}`,
      {
        tools: [createWeatherTool({ execute, toModelOutput, replay: failure === "throws" ? undefined : "safe" })],
        replies: [createToolCallResponse(["weather", parisArgs])],
      },
      ({ results, rawRequests }) => {
        expect(results).toMatchObject([{ status: "ok", content: expect.stringContaining("result was withheld") }]);
        expect(results[0].doubtful).toBeUndefined();
        expect(execute).toHaveBeenCalledOnce();
        expect(JSON.stringify([results, rawRequests])).not.toContain("SECRET");
      },
    );
  }

  for (const [replay, executionCount] of [
    [undefined, 1],
    ["safe", 2],
  ] as const) {
    const execute = vi.fn(async () => "Mild.").mockImplementationOnce(rejectForecast);
    testScenario(
      `with replay ${replay} executes ${executionCount} time(s) if the first attempt throws`,
      { tools: [createWeatherTool({ execute, replay })], replies: [createToolCallResponse(["weather", parisArgs])] },
      ({ rawRequests }) => {
        expect(execute).toHaveBeenCalledTimes(executionCount);
        expect(rawRequests).not.toContain("No forecast.");
      },
    );
  }
});
