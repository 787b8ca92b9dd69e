import { join } from "node:path";
import { type McpOptions, mcp } from "perdure";
import { expect, it } from "vitest";
import { formatServerLabel } from "../../dist/agent/mcp/server-description.js";
import { McpToolSource } from "../../dist/agent/mcp/tool-source.js";
import { formatEvent } from "../../dist/cli/timeline/format-event.js";
import { ScriptedMcpServer } from "./fixtures/scripted-mcp-server.js";
import { createToolCallResponse, testScenario } from "./scenario.js";

async function getConnectionError(options: McpOptions): Promise<string> {
  const source = new McpToolSource(options);
  void source.refresh(0);
  const message = await source.assertUsable().catch((error) => error.message);
  await source.close();
  return message;
}

it.each([
  [{ command: "node", args: ["/srv/ledger.js", "SECRET"] }, '"node ledger.js"'],
  [{ command: "node", args: ["--env-file=SECRET", "ledger.ts"] }, '"node ledger.ts"'],
  [{ command: "npx", args: ["-y", "@acme/ledger@2", "SECRET"] }, '"npx @acme/ledger@2"'],
  [{ command: "npx", args: ["--token", "SECRET", "ledger"] }, '"npx"'],
  [{ command: "npx", args: ["https://SECRET@127.0.0.1/ledger.js"] }, '"npx"'],
  [{ command: "ledger", args: ["SECRET", "--password", "SECRET.js"], prefix: "a_" }, '"ledger" (prefix "a_")'],
  [{ url: "http://127.0.0.1:3000/SECRET", prefix: "a_" }, '"http://127.0.0.1:3000" (prefix "a_")'],
])("identifies mcp(%j) as %s", (options, expectedName) =>
  expect(formatServerLabel(options)).toBe(`MCP server ${expectedName}`),
);

it.each([join(import.meta.dirname, "missing"), import.meta.filename])(
  "reports that `cwd` is not a directory",
  async (cwd) =>
    expect(await getConnectionError({ command: process.execPath, cwd })).toContain(
      `Check its \`cwd\`: "${cwd}" is not a directory.`,
    ),
);

it("suggests checking the path after HTTP 404, without printing it", async () => {
  using server = await new ScriptedMcpServer([]).start();
  server.state = 404;
  expect(await getConnectionError({ url: server.url })).toBe(
    `MCP server "${new URL(server.url).origin}" cannot be reached: HTTP 404. Check the path of its \`url\`.`,
  );
});

it("reports the exit code of a server that exits while connecting", async () => {
  const args = ["-e", "process.stdin.once('data', () => process.exit(4))"];
  expect(await getConnectionError({ command: process.execPath, args })).toContain("its process exited with code 4.");
});

testScenario(
  "a server that exits during a call puts it in doubt, and its exit code is reported",
  {
    tools: [mcp({ command: process.execPath, args: [join(import.meta.dirname, "fixtures/mcp-exiting-server.js")] })],
    replies: [createToolCallResponse("pay")],
  },
  ({ results }) => {
    const message = `MCP server "${process.execPath} mcp-exiting-server.js" failed the call: its process exited with code 3.`;
    expect(results).toMatchObject([{ doubtful: true, error: { message } }]);
  },
);

it("names the server once in the timeline entry of `run.blocked`", () => {
  const [at, reason] = [new Date().toISOString(), 'MCP server "ledger" has not responded yet.'];
  const entry = formatEvent({ type: "run.blocked", reason, at } as never, { startedAt: at, full: false });
  expect(entry).toMatchObject({ title: "waiting:", text: reason });
});
