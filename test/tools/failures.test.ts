import { once } from "node:events";
import { FatalError, RetryableError, ToolError } from "perdure";
import { describe, expect } from "vitest";
import { createSpyTool, createToolCallResponse, denyOnRequest, observeRun, testScenario } from "./scenario.js";

const retry = { attempts: 3, delay: 0 };
const createThrowingRun = (error) => () => {
  throw error;
};
const hangForever = () => new Promise(() => {});
const failUntilAttempt = (attempt, error) => (_, ctx) => (ctx.attempt < attempt ? Promise.reject(error) : "fine");

describe.concurrent("a tool that throws", () => {
  testScenario(
    "ToolError sends its message to the model, and is not retried",
    {
      tools: [createSpyTool("lookup", createThrowingRun(new ToolError("No such order.")), { effect: "read" })],
      replies: [createToolCallResponse("lookup")],
    },
    ({ statuses, toolResultTexts, getExecutions, output }) =>
      expect([statuses, toolResultTexts, getExecutions("lookup").length, output]).toEqual([
        ["error"],
        ["No such order."],
        1,
        "Done.",
      ]),
  );

  testScenario(
    "is attempted three times by default if it is a read, and is not in doubt",
    {
      tools: [createSpyTool("lookup", createThrowingRun("a string"), { effect: "read" })],
      replies: [createToolCallResponse("lookup")],
    },
    ({ results, toolResultTexts, getExecutions }) => {
      expect(getExecutions("lookup").map(([, ctx]) => ctx.attempt)).toEqual([1, 2, 3]);
      expect(results).toMatchObject([{ status: "error", error: { type: "Error", message: "a string" } }]);
      expect(toolResultTexts).toEqual(["The tool failed with an internal error."]);
    },
  );

  testScenario(
    "is retried with the same idempotency key if it is idempotent",
    {
      tools: [createSpyTool("refund", failUntilAttempt(3, new Error("reset")), { effect: "idempotent", retry })],
      replies: [createToolCallResponse("refund")],
    },
    ({ toolResultTexts, getExecutions }) => {
      const keys = getExecutions("refund").map(([, ctx]) => ctx.idempotencyKey);
      expect(keys).toEqual([keys[0], keys[0], keys[0]]);
      expect(toolResultTexts).toEqual(["fine"]);
    },
  );

  const startTimes: number[] = [];
  testScenario(
    "waits retry.delay between attempts, and stops at retry.attempts",
    {
      tools: [
        createSpyTool("lookup", () => Promise.reject(startTimes.push(Date.now())), {
          effect: "read",
          retry: { attempts: 2, delay: "2s" },
        }),
      ],
      replies: [createToolCallResponse("lookup")],
    },
    () => {
      expect(startTimes).toHaveLength(2);
      expect(startTimes[1] - startTimes[0]).toBeGreaterThanOrEqual(1990);
    },
  );

  testScenario(
    "waits no longer than retry.maxDelay between attempts",
    {
      tools: [
        createSpyTool("lookup", failUntilAttempt(3, new Error("reset")), {
          effect: "read",
          retry: { attempts: 3, delay: "1 hour", maxDelay: 10 },
        }),
      ],
      replies: [createToolCallResponse("lookup")],
    },
    ({ toolResultTexts, getExecutions }) =>
      expect([toolResultTexts, getExecutions("lookup").length]).toEqual([["fine"], 3]),
  );

  testScenario(
    "executes once if it is a write, and its next call requires approval",
    {
      tools: [createSpyTool("pay", createThrowingRun(new Error("reset")), { retry })],
      replies: [createToolCallResponse("pay"), createToolCallResponse("pay")],
      onEvent: denyOnRequest,
    },
    ({ statuses, toolResultTexts, getExecutions }) => {
      expect(getExecutions("pay")).toHaveLength(1);
      expect(statuses).toEqual(["error", "denied"]);
      expect(toolResultTexts[0]).toContain("may have taken effect");
    },
  );

  testScenario(
    "RetryableError is retried even if it is a write, and is not in doubt after the last attempt",
    {
      tools: [
        createSpyTool("pay", failUntilAttempt(2, new RetryableError("busy")), { retry }),
        createSpyTool("mail", createThrowingRun(new RetryableError("SECRET")), { retry }),
      ],
      replies: [createToolCallResponse("pay", "mail"), createToolCallResponse("mail")],
    },
    ({ statuses, toolResultTexts, getExecutions, rawRequests }) => {
      expect(statuses).toEqual(["ok", "error", "error"]);
      expect([getExecutions("pay").length, getExecutions("mail").length]).toEqual([2, 6]);
      expect(toolResultTexts[1]).toContain("nothing happened");
      expect(rawRequests).not.toContain("SECRET");
    },
  );

  let isBroken = true;
  testScenario(
    "FatalError fails the run, and retry() resumes it with the same idempotency key",
    {
      tools: [
        createSpyTool(
          "refund",
          () => (isBroken ? Promise.reject(new FatalError("The ledger is closed.")) : "Refunded."),
          {
            effect: "idempotent",
          },
        ),
      ],
      replies: [createToolCallResponse("refund")],
    },
    async ({ error, run, getExecutions, requests }) => {
      expect(error).toMatchObject({ code: "tool_error", message: expect.stringContaining("The ledger is closed.") });
      isBroken = false;
      await run.retry();
      expect((await observeRun(run)).output).toBe("Done.");
      const [[, first], [, second], ...extraExecutions] = getExecutions("refund");
      expect([second.idempotencyKey, extraExecutions]).toEqual([first.idempotencyKey, []]);
      expect(requests[1].messages.at(-1).texts).toEqual(["Refunded."]);
    },
  );
});

describe.concurrent("a tool that exceeds its timeout", () => {
  testScenario(
    "returns a timeout result, aborts ctx.signal, and is in doubt if it is a write",
    { tools: [createSpyTool("pay", hangForever, { timeout: 200 })], replies: [createToolCallResponse("pay")] },
    ({ statuses, toolResultTexts, getExecutions, output }) => {
      const [[, ctx], ...extraExecutions] = getExecutions("pay");
      expect([statuses, extraExecutions, output]).toEqual([["timeout"], [], "Done."]);
      expect(toolResultTexts[0]).toMatch(/timed out after 200 ms.*may have taken effect/s);
      expect(ctx.signal.reason.name).toBe("TimeoutError");
      expect(ctx.safepoint).toThrow("cancelled or timed out");
    },
  );

  testScenario(
    "is retried if it is a read, with the full timeout for each attempt",
    {
      tools: [100, 600].map((timeout) =>
        createSpyTool(`lookup_${timeout}`, hangForever, { effect: "read", timeout, retry }),
      ),
      replies: [createToolCallResponse("lookup_100", "lookup_600")],
    },
    ({ statuses, toolResultTexts, getExecutions }) => {
      expect([statuses, getExecutions("lookup_100").length, getExecutions("lookup_600").length]).toEqual([
        ["timeout", "timeout"],
        3,
        3,
      ]);
      expect(toolResultTexts.join()).not.toContain("may have");
    },
  );
});

describe.concurrent("a cancelled call", () => {
  const cancelOnceStarted = (toolStarted) => (event, run) =>
    event.type === "run.started" && toolStarted.promise.then(() => run.cancel());
  const waitForAbort = (toolStarted, afterAbort) => async (_, ctx) => {
    toolStarted.resolve();
    await once(ctx.signal, "abort");
    return afterAbort(ctx);
  };

  for (const [title, afterAbort, status] of [
    ["stops at its safepoint", (ctx) => ctx.safepoint(), "cancelled"],
    ["keeps its result if it completes", () => "Paid.", "ok"],
    ["has status unknown if it throws outside a safepoint", (ctx) => ctx.signal.throwIfAborted(), "unknown"],
  ] as const) {
    const toolStarted = Promise.withResolvers<void>();
    testScenario(
      title,
      {
        tools: [createSpyTool("pay", waitForAbort(toolStarted, afterAbort))],
        replies: [createToolCallResponse("pay")],
        onEvent: cancelOnceStarted(toolStarted),
      },
      ({ statuses, error }) => expect([statuses, error.code]).toEqual([[status], "cancelled"]),
    );
  }
});
