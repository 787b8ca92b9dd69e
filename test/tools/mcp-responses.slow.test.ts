import { mcp } from "perdure";
import { afterAll, expect } from "vitest";
import {
  type CallResponse,
  createListedTool,
  createTextResponse,
  ScriptedMcpServer,
} from "./fixtures/scripted-mcp-server.js";
import { createToolCallResponse, testScenario } from "./scenario.js";

const servers = new DisposableStack();
afterAll(() => servers.dispose());

const startServer = async (...args: ConstructorParameters<typeof ScriptedMcpServer>): Promise<ScriptedMcpServer> =>
  servers.use(await new ScriptedMcpServer(...args).start());
const createErrorResponse = (code: number, message: string, status?: number): CallResponse => ({
  status,
  error: { code, message },
});

const outputCheck = "MCP error -32602: Output validation error: Invalid structured content for tool pay";
const ranWithoutResult = { status: "ok", content: expect.stringMatching(/ran successfully.*Output validation/) };
const rejected = { status: "error", content: expect.stringMatching(/nothing ran: Use lower case/) };
const outcomes: Record<string, [CallResponse, object]> = {
  invalid_arguments: [createErrorResponse(-32602, "Use lower case."), rejected],
  invalid_arguments_with_400: [createErrorResponse(-32602, "Use lower case.", 400), rejected],
  output_check_as_error: [createErrorResponse(-32602, outputCheck), ranWithoutResult],
  output_check_as_result: [{ result: { ...createTextResponse(outputCheck).result, isError: true } }, ranWithoutResult],
  no_structured_content: [createTextResponse("Paid."), { status: "ok", content: "Paid." }],
  wrong_structured_content: [
    { result: { content: [], structuredContent: { id: 7 } } },
    { status: "ok", content: '{"id":7}' },
  ],
  unknown_block: [{ result: { content: [{ type: "receipt", id: 7 }] } }, { content: '{"type":"receipt","id":7}' }],
  null_fields: [{ result: { content: null, isError: null, structuredContent: null } }, { status: "ok", code: "empty" }],
  unreadable_attachments: [
    {
      result: {
        content: [
          { type: "text", text: "Paid." },
          { type: "resource", resource: { uri: "file:///receipt.csv", mimeType: "text/csv", blob: "Y2Fm6Q==" } },
          { type: "image", mimeType: "image/png", data: "" },
        ],
      },
    },
    { status: "ok", content: expect.stringMatching(/^Paid\.\n.*left out.*text\/csv.*\n.*left out.*image\/png/) },
  ],
  internal_error_with_400: [createErrorResponse(-32603, "Deadlock.", 400), { doubtful: true }],
  possible_output_check: [createErrorResponse(-32602, "Does not match the output schema."), { doubtful: true }],
  internal_error: [
    createErrorResponse(-32603, "Deadlock."),
    { doubtful: true, error: { message: expect.stringContaining("Deadlock.") } },
  ],
  gateway_error: [{ status: 502 }, { doubtful: true, error: { message: expect.stringContaining("HTTP 502") } }],
};
const outputSchema = { type: "object", properties: { id: { type: "string" } }, required: ["id"] };
const outcomeServer = await startServer(
  Object.keys(outcomes).map((name) => createListedTool(name, { outputSchema })),
  ({ name }) => outcomes[name][0],
);

testScenario(
  "an MCP call is in doubt only if its outcome is unknown, and keeps its reason or result",
  { tools: [mcp({ url: outcomeServer.url })], replies: [createToolCallResponse(...Object.keys(outcomes))] },
  ({ results }) => {
    expect(results).toMatchObject(Object.values(outcomes).map(([, expected]) => expected));
    expect(results.filter(({ doubtful }) => doubtful)).toHaveLength(4);
    expect(outcomeServer.calls).toHaveLength(results.length);
  },
);

const withProperty = (value: object, fields: object = {}): object => ({
  inputSchema: { type: "object", properties: { value }, ...fields },
});
const longNames = ["a", "b"].map((suffix) => suffix.padStart(128, "x"));
const unusualServer = await startServer([
  createListedTool(
    "draft_04",
    withProperty(
      { type: "number", minimum: 0, exclusiveMinimum: true },
      { id: "old", $schema: "http://json-schema.org/draft-04/schema#" },
    ),
  ),
  createListedTool("pattern", withProperty({ type: "string", pattern: "^[a-z\\_]+$" })),
  createListedTool("tuple", withProperty({ type: "array", items: [{ type: "string" }] })),
  createListedTool("shared_id_number", withProperty({ type: "number" }, { $id: "input" })),
  createListedTool("shared_id_string", withProperty({ type: "string" }, { $id: "input" })),
  createListedTool("no_root_type", { inputSchema: { properties: [], required: null } }),
  createListedTool("string_root", { inputSchema: { type: "string" } }),
  createListedTool("missing_ref", withProperty({ $ref: "#/$defs/missing" })),
  ...longNames.map((name) => createListedTool(name)),
]);
const validAndInvalidValues = {
  draft_04: [1, 0],
  pattern: ["a_b", "A"],
  tuple: [["a"], [1]],
  shared_id_number: [1, "a"],
  shared_id_string: ["a", 1],
};
const hashedNames = ["8e51b7fd", "902c2ef0"].map((hash) => `${"x".repeat(55)}_${hash}`);

testScenario(
  "an MCP server's unusual tools are validated by their own schemas, and only unusable ones are omitted",
  {
    tools: [mcp({ url: unusualServer.url })],
    replies: [
      createToolCallResponse(
        ...Object.entries(validAndInvalidValues).flatMap(([name, values]) =>
          values.map((value): [string, unknown] => [name, { value }]),
        ),
        "no_root_type",
        ...hashedNames,
      ),
    ],
  },
  ({ requests, statuses, toolResultTexts }) => {
    expect(requests[0].tools.map(({ name }) => name)).toEqual(
      [...Object.keys(validAndInvalidValues), "no_root_type", ...hashedNames].sort((a, b) =>
        a.slice(0, 55).localeCompare(b.slice(0, 55)),
      ),
    );
    expect(statuses.slice(0, 10)).toEqual(Object.keys(validAndInvalidValues).flatMap(() => ["ok", "invalid"]));
    expect(toolResultTexts.slice(10)).toEqual(["no_root_type", ...longNames].map((name) => `Ran ${name}.`));
  },
);

for (const [options, isRepeated] of [
  [{}, false],
  [{ trustHints: true }, true],
  [{ effect: "read" }, true],
  [{ trustHints: true, effect: { lookup: "write" } }, false],
] as const) {
  const server: ScriptedMcpServer = await startServer(
    [createListedTool("lookup", { annotations: { readOnlyHint: true } })],
    () => (server.calls.length === 1 ? createErrorResponse(-32603, "Deadlock.") : createTextResponse("Found.")),
  );
  testScenario(
    `a failed call with readOnlyHint is ${isRepeated ? "repeated" : "in doubt"} with ${JSON.stringify(options)}`,
    { tools: [mcp({ url: server.url, ...options })], replies: [createToolCallResponse("lookup")] },
    ({ results }) => {
      expect(results).toMatchObject([isRepeated ? { content: "Found." } : { doubtful: true }]);
      expect(server.calls).toHaveLength(isRepeated ? 2 : 1);
    },
  );
}
