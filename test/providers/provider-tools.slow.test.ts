import { createAnthropic } from "@ai-sdk/anthropic";
import { createGoogleGenerativeAI } from "@ai-sdk/google";
import { createOpenAI } from "@ai-sdk/openai";
import { agent } from "perdure";
import { describe, expect, it } from "vitest";
import { z } from "zod";
import { createTestEngine } from "../support/engine.js";
import { createMockProvider } from "../support/provider/mock-provider.js";
import {
  createSpyTool,
  createToolCallResponse,
  doneResponse,
  engine,
  mockServer,
  testScenario,
} from "../tools/scenario.js";

const settings = { baseURL: mockServer.origin, apiKey: "test" };
const anthropicTools = createAnthropic(settings).tools;
const anthropicSearch = { search: anthropicTools.webSearch_20250305({ maxUses: 2 }) };
const openAiSearch = { search: createOpenAI(settings).tools.webSearch({}) };

const source = { url: "https://example.com/rates", title: "Rates" };
const searchCall = { type: "server_tool_use", id: "srvtoolu_1", name: "web_search", input: { query: "rates" } };
const createSearchResult = (encrypted_content: string) => ({
  type: "web_search_tool_result",
  tool_use_id: searchCall.id,
  content: [{ type: "web_search_result", ...source, encrypted_content, page_age: null }],
});
const searchResult = createSearchResult("ENCRYPTED");
const searchError = { ...searchResult, content: { type: "web_search_tool_result_error", error_code: "unavailable" } };
const getAssistantBlocks = ({ body }) =>
  body.messages.flatMap(({ role, content }) => (role === "assistant" ? content : []));

describe.concurrent("Anthropic's web search", () => {
  const options = { provider: "anthropic", tools: [anthropicSearch, createSpyTool("pay")] } as const;

  testScenario(
    "is offered, recorded with its sources, and replayed",
    { ...options, replies: [{ blocks: [searchCall, searchResult], ...createToolCallResponse("pay") }] },
    ({ output, requests, getEvents, results }) => {
      expect([output, results.map((result) => result.name)]).toEqual(["Done.", ["pay"]]);
      expect(requests[0].body.tools[0]).toEqual({ type: "web_search_20250305", name: "web_search", max_uses: 2 });
      expect(getEvents("model.completed")[0]).toMatchObject({
        sources: [source],
        providerCalls: [{ name: "search", args: { query: "rates" } }],
      });
      expect(getAssistantBlocks(requests[1])).toMatchObject([searchCall, searchResult, { type: "tool_use" }]);
    },
  );

  testScenario(
    "reports its error, and separates the text around it",
    {
      ...options,
      replies: [{ blocks: [{ type: "text", text: "Searching." }, searchCall, searchError], text: "No rates." }],
    },
    ({ output, getEvents }) => {
      expect(output).toBe("Searching.\n\nNo rates.");
      expect(getEvents("model.completed")[0].providerCalls).toMatchObject([
        { args: { query: "rates" }, error: { errorCode: "unavailable" } },
      ]);
    },
  );

  let statuses: string[];
  testScenario(
    "reports an error that follows a pause",
    {
      ...options,
      activeTools({ calls }) {
        statuses = calls.map((call) => call.status);
      },
      replies: [
        { blocks: [searchCall], rawFinish: "pause_turn" },
        { blocks: [searchError], ...createToolCallResponse("pay") },
      ],
    },
    ({ getEvents }) => {
      expect(getEvents("model.completed")[1].providerCalls).toMatchObject([{ error: { errorCode: "unavailable" } }]);
      expect(statuses).toEqual(["error", "ok"]);
    },
  );

  testScenario(
    "is resumed after pause_turn",
    {
      ...options,
      replies: [
        { blocks: [searchCall], rawFinish: "pause_turn" },
        { blocks: [searchResult], ...createToolCallResponse("pay") },
      ],
    },
    ({ output, requests }) => {
      expect(output).toBe("Done.");
      expect(requests[1].body.messages.at(-1)).toMatchObject({ role: "assistant", content: [searchCall] });
      expect(getAssistantBlocks(requests[2])).toMatchObject([searchCall, searchResult, { type: "tool_use" }]);
    },
  );

  testScenario(
    "leaves no call without its result if a new message follows a pause",
    {
      ...options,
      budget: { turns: 1 },
      replies: ({ messages }) =>
        messages.length === 1 ? { blocks: [searchCall], text: "Searching.", rawFinish: "pause_turn" } : doneResponse,
    },
    async ({ error, run, requests }) => {
      expect(error.code).toBe("budget_exceeded");
      const session = engine.client.session((await run.describe()).agent, "paused");
      await expect((await session.send("Search.")).result()).rejects.toThrow("budget");
      expect((await (await session.send("Never mind.")).result()).output).toBe("Done.");
      expect(requests).toHaveLength(3);
    },
  );

  testScenario(
    "satisfies a forced choice, and its commentary is not typed output",
    {
      ...options,
      toolChoice: { name: "search" },
      output: z.object({ rate: z.number() }),
      replies: [
        { blocks: [{ type: "text", text: 'I expect {"rate":1}.' }, searchCall, searchResult], text: '{"rate":2}' },
      ],
    },
    ({ output }) => expect(output).toEqual({ rate: 2 }),
  );

  testScenario(
    "continues without a result that is too large to store",
    {
      ...options,
      replies: [{ blocks: [searchCall, createSearchResult("x".repeat(700_000))], ...createToolCallResponse("pay") }],
    },
    ({ output, getEvents }) => {
      expect(output).toBe("Done.");
      expect(getEvents("model.completed")[0]).toMatchObject({
        sources: [source],
        warnings: [expect.stringContaining("not stored")],
      });
    },
  );
});

testScenario(
  "OpenAI's web search is replayed without a reference to a stored item",
  {
    provider: "openai-responses",
    tools: [openAiSearch, createSpyTool("pay")],
    replies: [
      {
        blocks: [
          { type: "web_search_call", id: "ws_1", status: "completed", action: { type: "search", query: "rates" } },
        ],
        ...createToolCallResponse("pay"),
      },
    ],
  },
  ({ output, requests, getEvents }) => {
    expect([output, requests[0].body.tools[0].type]).toEqual(["Done.", "web_search"]);
    expect(getEvents("model.completed")[0].providerCalls).toMatchObject([{ name: "search" }]);
    expect(requests[1].body.input[1]).toMatchObject({ type: "web_search_call", action: { query: "rates" } });
  },
);

testScenario(
  "a provider's tool that has `execute` is offered by its id, and executed by the engine",
  {
    provider: "anthropic",
    tools: [{ bash: anthropicTools.bash_20250124({ execute: async ({ command }) => `ran ${command}` }) }],
    replies: [createToolCallResponse(["bash", { command: "ls" }])],
  },
  ({ requests, toolResultTexts }) =>
    expect([requests[0].body.tools[0].type, toolResultTexts]).toEqual(["bash_20250124", ["ran ls"]]),
);

it.concurrent.for([
  ["openai-responses", anthropicSearch],
  ["bedrock", anthropicSearch],
  ["openai-chat", openAiSearch],
  ["gateway", openAiSearch],
] as const)("a provider tool that %s does not support is refused when the worker starts", async ([provider, tools]) => {
  const { model } = createMockProvider(mockServer, provider, []);
  await expect(createTestEngine({ agents: [agent({ name: "scout", model, tools: [tools] })] })).rejects.toThrow(
    `has the provider tool "search" (${tools.search.id}), which model "${model.modelId}"`,
  );
});

describe.concurrent("Gemini's search with a function tool", () => {
  const googleTools = createGoogleGenerativeAI(settings).tools;
  const tools = [{ search: googleTools.googleSearch({}) }, createSpyTool("pay")];
  const options = { provider: "google", modelId: "gemini-2.5-pro", tools, replies: [] } as const;
  const message = 'the provider tool "search" and the function tool "pay" in one request';

  it("is refused for Gemini 2.5 when the worker starts", async () => {
    const { model } = createMockProvider(mockServer, "google", [], options.modelId);
    await expect(createTestEngine({ agents: [agent({ name: "scout", model, tools })] })).rejects.toThrow(message);
  });

  testScenario(
    "fails a turn whose activeTools has both",
    { ...options, activeTools: () => undefined },
    ({ error, requests }) => expect([error.message, requests]).toEqual([expect.stringContaining(message), []]),
  );

  testScenario("works if activeTools separates them", { ...options, activeTools: () => ["search"] }, ({ output }) =>
    expect(output).toBe("Done."),
  );

  testScenario("works for Gemini 3", { ...options, modelId: "gemini-3-pro-preview" }, ({ output, rawRequests }) =>
    expect([output, rawRequests]).toEqual(["Done.", expect.stringMatching(/googleSearch.*"pay"/)]),
  );

  testScenario(
    "fails the turn if only the package knows that it drops a tool",
    {
      ...options,
      modelId: "gemini-2.0-flash",
      tools: [{ files: googleTools.fileSearch({ fileSearchStoreNames: ["a"] }) }],
    },
    ({ error, requests }) =>
      expect([error.code, error.message, requests.length]).toEqual([
        "model_error",
        expect.stringMatching(/dropped a tool.*google\.file_search.*activeTools/),
        1,
      ]),
  );
});
