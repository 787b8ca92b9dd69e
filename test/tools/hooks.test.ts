import { FatalError, toolResult } from "perdure";
import { describe, expect, vi } from "vitest";
import { z } from "zod";
import { readHistoryText } from "./history.js";
import { approveOnRequest, createSpyTool, createToolCallResponse, testScenario } from "./scenario.js";

const input = z.object({ cents: z.int() });

describe.concurrent("beforeTool", () => {
  const beforeTool = vi.fn((call, _ctx) => call.args.cents > 100 && "Over the limit.");
  testScenario(
    "blocks a call with its reason before approval is requested, and runs again after approval",
    {
      tools: [createSpyTool("pay", undefined, { input, approval: true })],
      beforeTool,
      startOptions: { user: { id: "clerk-1" }, context: { tenant: "north" } },
      replies: [createToolCallResponse(["pay", { cents: 500 }], ["pay", { cents: 5 }])],
      onEvent: approveOnRequest,
    },
    ({ statuses, toolResultTexts, getExecutions, getEvents, results }) => {
      expect(statuses).toEqual(["blocked", "ok"]);
      expect(toolResultTexts[0]).toMatch(/nothing ran.*Over the limit\./);
      expect(getEvents("approval.requested")).toHaveLength(1);
      expect(getExecutions("pay")).toMatchObject([[{ cents: 5 }, { approvedBy: [{ id: "finance-2" }] }]]);
      const [call, ctx] = beforeTool.mock.lastCall!;
      expect(call).toEqual({ id: results[1].callId, name: "pay", args: { cents: 5 } });
      expect(ctx).toMatchObject({ user: { id: "clerk-1" }, context: { tenant: "north" }, deps: { ledger: {} } });
    },
  );

  testScenario(
    "can block an approved call",
    {
      tools: [createSpyTool("pay", undefined, { approval: true })],
      beforeTool: (_, ctx) => ctx.approvedBy?.length > 0 && "The account was frozen meanwhile.",
      replies: [createToolCallResponse("pay")],
      onEvent: approveOnRequest,
    },
    ({ statuses, getExecutions, getEvents }) =>
      expect([statuses, getExecutions("pay"), getEvents("approval.decided").length]).toEqual([["blocked"], [], 1]),
  );

  testScenario(
    "blocks the call if it throws",
    {
      tools: [createSpyTool("pay"), createSpyTool("lookup", undefined, { effect: "read" })],
      beforeTool: () => Promise.reject(new Error("SECRET")),
      replies: [createToolCallResponse("pay", "lookup")],
    },
    ({ results, getExecutions, rawRequests, output }) => {
      expect(results).toMatchObject(Array(2).fill({ status: "blocked", error: { message: "SECRET" } }));
      expect([getExecutions("pay"), getExecutions("lookup"), output]).toEqual([[], [], "Done."]);
      expect(rawRequests).not.toContain("SECRET");
    },
  );
});

describe.concurrent("afterTool", () => {
  const createToolsWithSecrets = () => [
    createSpyTool("lookup", () => toolResult({ content: "SECRET-1", ui: "SECRET-2" }), { effect: "read" }),
    createSpyTool("pay", () => ({ card: "SECRET-3" })),
    createSpyTool("flaky", () => Promise.reject(new Error("SECRET-4")), {
      effect: "read",
      retry: { attempts: 2, delay: 0 },
    }),
  ];
  const replies = [createToolCallResponse("lookup", "pay", "flaky")];

  testScenario(
    "replaces content, ui and error text before anything is stored",
    {
      tools: createToolsWithSecrets(),
      replies,
      afterTool: (call) => toolResult({ content: `redacted ${call.name}`, ui: "masked" }),
    },
    async ({ statuses, results, toolResultTexts, run }) => {
      expect(statuses).toEqual(["ok", "ok", "error"]);
      expect(toolResultTexts).toEqual(["redacted lookup", "redacted pay", "redacted flaky"]);
      expect(results.map((result) => result.ui)).toEqual(["masked", "masked", "masked"]);
      const historyText = await readHistoryText(run.id);
      expect(historyText).toContain("redacted flaky");
      expect(historyText).not.toContain("SECRET");
    },
  );

  for (const [failureMode, afterTool] of Object.entries({
    throws: (_, result) => Promise.reject(new Error(JSON.stringify(result))),
    "assigns to the result instead of returning one": (_, result) => {
      result.content = "redacted";
    },
  })) {
    testScenario(
      `withholds the result if it ${failureMode}`,
      { tools: createToolsWithSecrets(), replies, afterTool },
      async ({ toolResultTexts, run }) => {
        expect(toolResultTexts).toEqual(Array(3).fill(expect.stringContaining("withheld")));
        expect(await readHistoryText(run.id)).not.toContain("SECRET");
      },
    );
  }

  testScenario(
    "redacts the error that fails a run",
    {
      tools: [createSpyTool("pay", () => Promise.reject(new FatalError("SECRET")))],
      replies: [createToolCallResponse("pay")],
      afterTool: () => "Card declined.",
    },
    async ({ error, run }) => {
      expect(error).toMatchObject({ code: "tool_error", message: expect.stringContaining("Card declined.") });
      expect(await readHistoryText(run.id)).not.toContain("SECRET");
    },
  );

  const hookResults = {
    unchanged: undefined,
    failed: { content: "Suspicious.", isError: true },
    uiOnly: { ui: "SECRET" },
  };
  testScenario(
    "keeps the result if it returns undefined, can set isError, and never sends ui to the model",
    {
      tools: Object.keys(hookResults).map((name) => createSpyTool(name, () => toolResult({ content: "fine", ui: 1 }))),
      replies: [createToolCallResponse(...Object.keys(hookResults))],
      afterTool: (call) => hookResults[call.name],
    },
    ({ results, rawRequests }) => {
      expect(results).toMatchObject([
        { status: "ok", content: "fine", ui: 1 },
        { status: "error", content: "Suspicious." },
        { status: "ok", ui: "SECRET" },
      ]);
      expect(rawRequests).not.toContain("SECRET");
    },
  );

  testScenario(
    "cannot hide that a write is in doubt",
    {
      tools: [createSpyTool("pay", () => new Promise(() => {}), { timeout: 100 })],
      replies: [createToolCallResponse("pay")],
      afterTool: () => ({ content: "All good.", isError: false }),
    },
    ({ statuses, toolResultTexts }) =>
      expect([statuses, toolResultTexts]).toEqual([["timeout"], [expect.stringContaining("may have")]]),
  );
});
