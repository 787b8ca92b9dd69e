import { ToolError } from "perdure";
import { describe, expect, vi } from "vitest";
import { z } from "zod";
import { approveOnRequest, createToolCallResponse, denyOnRequest, testScenario } from "./scenario.js";

process.env.OPENAI_AGENTS_DISABLE_TRACING = "1";
const { Agent, Runner, Usage, tool } = await import("@openai/agents");

type OpenAiTool = ReturnType<typeof tool>;

const createTool = (options: object): OpenAiTool =>
  tool({ name: "deploy", description: "Deploys.", parameters: z.object({}), execute: () => "Deployed.", ...options });

/** Has the package's own runner handle one call of `deploy`. */
async function runWithOwnRunner(
  deploy: OpenAiTool,
  args: object,
): Promise<{ isInterrupted: boolean; output: unknown }> {
  const call = { type: "function_call", callId: "call_1", name: "deploy", arguments: JSON.stringify(args) } as const;
  const model = { getResponse: async () => ({ usage: new Usage(), output: [call] }), getStreamedResponse: vi.fn() };
  const agent = new Agent({ name: "deployer", model, tools: [deploy], toolUseBehavior: "stop_on_first_tool" });
  const result = await new Runner({ tracingDisabled: true }).run(agent, "Go.");
  const isInterrupted = result.interruptions.length > 0;
  return { isInterrupted, output: isInterrupted ? undefined : result.finalOutput };
}

describe("needsApproval", () => {
  const options = {
    parameters: z.object({
      target: z.string().toLowerCase(),
      replicas: z.number().default(50),
      note: z.string().optional(),
      label: z.string().overwrite((label) => `${label}!`),
    }),
    needsApproval: async (_: unknown, { target, replicas }: { target: string; replicas: number }) =>
      target === "production" || replicas > 10,
    execute: (args: object) => JSON.stringify(args),
  };
  const deploy = createTool(options);
  const calls = [
    { target: "Production", replicas: 1, note: null, label: "a" },
    { target: "staging", label: "b" },
    { target: "Staging", replicas: 1, label: "c" },
  ];
  const replies = [createToolCallResponse(...calls.map((args): [string, unknown] => ["deploy", args]))];

  testScenario(
    "asks when the package's runner does, and `execute` gets the same arguments",
    { tools: [deploy], replies, onEvent: denyOnRequest },
    async ({ results, statuses }) => {
      const ownRuns = await Array.fromAsync(calls, (args) => runWithOwnRunner(deploy, args));
      expect(ownRuns.map(({ isInterrupted }) => isInterrupted)).toEqual([true, true, false]);
      expect(statuses).toEqual(["denied", "denied", "ok"]);
      expect(results[2].content).toBe(ownRuns[2].output);
    },
  );

  testScenario(
    "does not make an approved call's arguments pass through a transform twice",
    { tools: [deploy], replies: [createToolCallResponse(["deploy", calls[0]])], onEvent: approveOnRequest },
    ({ results }) => expect(JSON.parse(results[0].content)).toEqual({ target: "production", replicas: 1, label: "a!" }),
  );

  const wrapInvoke = (original: OpenAiTool): OpenAiTool => ({
    ...original,
    invoke: (...args) => original.invoke(...args),
  });
  testScenario(
    "asks if it reads arguments that the engine cannot parse",
    {
      tools: [wrapInvoke(deploy), wrapInvoke(createTool({ name: "status" }))],
      replies: [createToolCallResponse(["deploy", calls[0]], "status")],
      onEvent: denyOnRequest,
    },
    ({ statuses }) => expect(statuses).toEqual(["denied", "ok"]),
  );
});

const jsonSchema = {
  type: "object",
  properties: { target: { type: "string" }, note: { type: "string" } },
  required: ["target"],
  additionalProperties: false,
};
testScenario(
  "a tool with plain JSON Schema is validated, and its optional properties may be omitted",
  {
    tools: [createTool({ parameters: jsonSchema })],
    replies: [createToolCallResponse(["deploy", { target: "staging" }], ["deploy", { note: "Now." }])],
  },
  ({ statuses }) => expect(statuses).toEqual(["ok", "invalid"]),
);

describe("a failure that the package turns into text", () => {
  const throwing = createTool({ execute: () => Promise.reject(new Error("SECRET")) });
  testScenario(
    "is in doubt if `execute` threw",
    { tools: [throwing], replies: [createToolCallResponse("deploy")] },
    async ({ results, rawRequests }) => {
      const { output } = await runWithOwnRunner(throwing, {});
      expect(results).toMatchObject([{ status: "error", doubtful: true }]);
      expect(rawRequests).not.toContain(output);
      expect(rawRequests).not.toContain("SECRET");
    },
  );

  testScenario(
    "is in doubt after `timeoutMs`, and the text does not resolve it",
    {
      tools: [createTool({ timeoutMs: 20, execute: () => new Promise(() => {}) })],
      replies: [createToolCallResponse("deploy"), createToolCallResponse("deploy")],
      onEvent: denyOnRequest,
    },
    ({ results, getEvents }) => {
      expect(results).toMatchObject([{ status: "timeout", doubtful: true }, { status: "denied" }]);
      expect(getEvents("tool.resolved")).not.toContainEqual(expect.objectContaining({ by: "worker" }));
    },
  );

  const execute = vi.fn();
  const parameters = z.object({ target: z.string().refine((target) => target !== "moon", "Not a target.") });
  testScenario(
    "is not in doubt if the arguments failed a refinement",
    { tools: [createTool({ parameters, execute })], replies: [createToolCallResponse(["deploy", { target: "moon" }])] },
    ({ results }) => {
      expect(results).toMatchObject([{ status: "invalid", content: expect.stringContaining("target: Not a target.") }]);
      expect(results[0].doubtful).toBeUndefined();
      expect(execute).not.toHaveBeenCalled();
    },
  );
});

describe.concurrent("errorFunction", () => {
  const replies = [createToolCallResponse("deploy")];
  const rejectWithToolError = () => Promise.reject(new ToolError("No such target."));
  const rethrowError = (_: unknown, error: unknown) => Promise.reject(error);

  testScenario(
    "by default puts a ToolError in doubt, with an error that names the fix",
    { tools: [createTool({ execute: rejectWithToolError })], replies },
    ({ results }) =>
      expect(results).toMatchObject([
        { doubtful: true, error: { message: expect.stringContaining("set `errorFunction: null`") } },
      ]),
  );

  for (const errorFunction of [null, rethrowError])
    testScenario(
      `passes a ToolError on if it ${errorFunction ? "rethrows" : "is null"}`,
      { tools: [createTool({ execute: rejectWithToolError, errorFunction })], replies },
      ({ results: [{ status, content, doubtful }] }) =>
        expect([status, content, doubtful]).toEqual(["error", "No such target.", undefined]),
    );

  testScenario(
    "fails the run if it rethrows any other error",
    {
      tools: [createTool({ execute: () => Promise.reject(new Error("Down.")), errorFunction: rethrowError })],
      replies,
    },
    ({ error }) => expect(error).toMatchObject({ code: "engine_error" }),
  );
});

testScenario(
  "a disabled tool is offered, and its call is blocked without an approval request",
  { tools: [createTool({ isEnabled: false, needsApproval: true })], replies: [createToolCallResponse("deploy")] },
  ({ requests, statuses, getEvents }) => {
    expect(requests[0].tools.map(({ name }) => name)).toEqual(["deploy"]);
    expect([statuses, getEvents("approval.requested"), getEvents("tool.started")]).toEqual([["blocked"], [], []]);
  },
);
