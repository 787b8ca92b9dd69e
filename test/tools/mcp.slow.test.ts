import { createRequire } from "node:module";
import { agent, type McpOptions, mcp } from "perdure";
import { scriptedModel } from "perdure/testing";
import { afterAll, describe, expect, it } from "vitest";
import { createTestEngine } from "../support/engine.js";
import { startMcpHttpServer, startModernMcpServer } from "./fixtures/mcp-over-http.js";
import { createToolCallResponse, denyOnRequest, testScenario } from "./scenario.js";

const serverEntryPoint = createRequire(import.meta.url).resolve(
  "@modelcontextprotocol/server-everything/dist/index.js",
);
const headers = { authorization: "Bearer test" };
const [stableServer, restartingServer, disconnectingServer] = await Promise.all(
  [0, 1, 2].map(() => startMcpHttpServer(headers.authorization)),
);
const modernServer = await startModernMcpServer();
afterAll(() =>
  [stableServer, restartingServer, disconnectingServer, modernServer].forEach((server) => void server.close()),
);

const slowToolName = "trigger-long-running-operation";
const writeToolName = "toggle-subscriber-updates";
const allow = ["get-sum", "echo", "get-tiny-image", "get-structured-content", slowToolName, writeToolName];

describe.concurrent.each([
  ["stdio", { command: process.execPath, args: [serverEntryPoint, "stdio"] }],
  ["HTTP", { url: stableServer.url, headers }],
])("an MCP server over %s", (transport, transportOptions) => {
  const server = mcp({
    ...transportOptions,
    allow,
    prefix: "demo.",
    approval: (args, { tool }) => tool === "echo" && args.message === "no",
  });

  testScenario(
    "exposes its allowed tools under valid names, and returns text, images and structured content",
    {
      tools: [server],
      onEvent: denyOnRequest,
      replies: [
        createToolCallResponse(
          ["demo_get-sum", { a: 2, b: 3 }],
          ["demo_get-sum", { a: "2" }],
          ["demo_echo", { message: "no" }],
          "demo_get-tiny-image",
          ["demo_get-structured-content", { location: "Chicago" }],
        ),
      ],
    },
    ({ requests, results }) => {
      expect(requests[0].tools.map((tool) => tool.name)).toEqual(allow.map((name) => `demo_${name}`).sort());
      expect(results).toMatchObject([
        { status: "ok", content: "The sum of 2 and 3 is 5." },
        { status: "invalid" },
        { status: "denied" },
        { status: "ok", content: expect.arrayContaining([expect.objectContaining({ mediaType: "image/png" })]) },
        { status: "ok", ui: { temperature: expect.any(Number) } },
      ]);
    },
  );

  // The tool toggles per-connection state, so "Stopped" shows that both calls used one connection.
  testScenario(
    "uses one connection for all agents",
    {
      tools: [server],
      replies: [createToolCallResponse(`demo_${writeToolName}`), createToolCallResponse(`demo_${writeToolName}`)],
    },
    ({ toolResultTexts }) => {
      expect(toolResultTexts).toEqual([expect.stringContaining("Started"), expect.stringContaining("Stopped")]);
      if (transport === "HTTP") expect(stableServer.state.connectionCount).toBe(1);
    },
  );
});

describe.concurrent("an MCP server that fails", () => {
  let turn = 0;
  testScenario(
    "by losing its session is reconnected, and the write that it rejected is not in doubt",
    {
      tools: [mcp({ url: restartingServer.url, headers, allow: [writeToolName] })],
      replies() {
        if (turn === 0) restartingServer.clearSessions();
        return ++turn <= 2 ? createToolCallResponse(writeToolName) : { text: "Done." };
      },
    },
    ({ statuses }) => expect([statuses, restartingServer.state.connectionCount]).toEqual([["ok", "ok"], 2]),
  );

  let dropped = false;
  testScenario(
    "during a read-only call has the call retried",
    {
      tools: [mcp({ url: disconnectingServer.url, headers, allow: [slowToolName], trustHints: true })],
      replies: [createToolCallResponse([slowToolName, { duration: 4, steps: 40 }])],
      onEvent(event) {
        if (event.type !== "tool.progress" || dropped) return;
        dropped = true;
        disconnectingServer.dropConnections();
      },
    },
    ({ statuses, getEvents }) => expect([statuses, getEvents("tool.started").at(-1).attempt]).toEqual([["ok"], 2]),
  );
});

it.each([
  [{}, "needs either a `command`"],
  [{ url: "localhost:3000/mcp" }, "with the scheme http:// or https://"],
  [{ url: "127.0.0.1:3000/mcp" }, "with the scheme http:// or https://"],
  [{ command: "server", args: "--verbose" }, "needs an array as `args`"],
  [{ command: "server", effect: { pay: "pure" } }, 'Use "read", "idempotent" or "write"'],
  [{ command: "server", trustHints: "false" }, "needs a boolean as `trustHints`"],
  [{ command: "server", timeout: "soon" }, 'timeout is "soon"'],
])("rejects mcp(%j) at startup", (options, expectedMessage) =>
  expect(
    createTestEngine({ agents: [agent({ name: "a", model: scriptedModel([]), tools: [mcp(options as McpOptions)] })] }),
  ).rejects.toThrow(expectedMessage),
);

describe.concurrent("an MCP server that speaks only protocol 2026-07-28", () => {
  testScenario(
    "is reached, and a tool that it announces is offered in a later turn",
    {
      tools: [mcp({ url: modernServer.url, effect: "read" })],
      replies: ({ tools }) => (tools.length === 1 ? createToolCallResponse("unlock") : { text: "Done." }),
    },
    ({ requests, toolResultTexts }) => {
      expect(toolResultTexts[0]).toBe("Unlocked.");
      expect(requests.at(-1).tools.map(({ name }) => name)).toEqual(["pay", "unlock"]);
      expect(requests.length).toBeLessThan(5);
    },
  );
});
