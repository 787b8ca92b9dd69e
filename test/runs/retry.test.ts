import { setTimeout as sleep } from "node:timers/promises";
import { FatalError } from "perdure";
import { afterAll, describe, expect, it } from "vitest";
import { runCliOnTaskQueue } from "../support/cli-fixture.js";
import { collectEvents, createTestEngine } from "../support/engine.js";
import {
  approverOptions,
  collectLifecycleTypes,
  createCallStep,
  createScriptedAgent,
  createTool,
  expiredKeyStep,
  getToolResultTexts,
  getUserTexts,
} from "./support.js";

/** The IDs of runs whose simulated fault has been fixed. Each run's ID is also its input. */
const fixedRunIds = new Set<string>();
const executions: { runId: string; name: string; key: string }[] = [];
const getExecutions = (run) => executions.filter(({ runId }) => runId === run.id);
const createRecordingTool = (name, options = {}, execute = (_: string): unknown => `${name} done`) =>
  createTool(
    name,
    (_, { runId, idempotencyKey: key }) => {
      executions.push({ runId, name, key });
      return execute(runId);
    },
    options,
  );
const failUntilFixed = (id: string) =>
  fixedRunIds.has(id) ? "posted" : Promise.reject(new FatalError("The ledger is locked."));
const tools = [
  createRecordingTool("pay"),
  createRecordingTool("post", { effect: "idempotent" }, failUntilFixed),
  createRecordingTool("wire", {}, failUntilFixed),
  createRecordingTool("guarded", { approval: true }),
  createRecordingTool("slow", {}, () => sleep(300)),
];

const usage = { inputTokens: 1000, outputTokens: 100 };
const reportResultsStep = (request) => ({ text: getToolResultTexts(request).join(", "), usage });
const payOnceFixedStep = (request) =>
  fixedRunIds.has(getUserTexts(request)[0]!) ? { ...createCallStep("pay"), usage } : expiredKeyStep;
const payStep = { ...createCallStep("pay"), usage };
const payAgent = createScriptedAgent("payer", [payStep, payStep, payOnceFixedStep, reportResultsStep], {
  tools,
  pricing: { input: 1, output: 10 },
});
const bulkRetryAgent = createScriptedAgent("bulk_retry", [payStep, payOnceFixedStep, reportResultsStep], { tools });
const postAgent = createScriptedAgent(
  "post_agent",
  [{ calls: [{ name: "pay" }, { name: "post" }, { name: "guarded" }] }, reportResultsStep],
  {
    tools,
  },
);
const wireAgent = createScriptedAgent("wire_agent", [createCallStep("wire"), reportResultsStep], { tools });
const slowAgent = createScriptedAgent("slow", [createCallStep("slow"), reportResultsStep], { tools });

const { client, stop, taskQueue } = await createTestEngine({
  agents: [payAgent, bulkRetryAgent, postAgent, wireAgent, slowAgent],
});
afterAll(stop);

let runCount = 0;
function startRun(agent, { isFixed = false, ...options }: any = {}) {
  const id = `${taskQueue}-${++runCount}`;
  if (isFixed) fixedRunIds.add(id);
  return client.start(agent, id, { id, ...options });
}

describe.concurrent("retry()", () => {
  it("resumes after a 401 without repeating a write, even when called concurrently", async () => {
    const run = await startRun(payAgent);
    await expect(run.result()).rejects.toMatchObject({ code: "model_error" });
    await run.retry();
    await expect(run.result()).rejects.toThrow("The key has expired.");
    fixedRunIds.add(run.id);
    await Promise.allSettled([run.retry(), run.retry(), run.retry()]);
    expect(await run.result()).toMatchObject({ output: "pay done, pay done, pay done", usage: { turns: 4 } });
    expect(getExecutions(run)).toHaveLength(3);
    expect(new Set(getExecutions(run).map(({ key }) => key)).size).toBe(3);
    const lifecycleTypes = await collectLifecycleTypes(run);
    expect(lifecycleTypes).toEqual([
      "run.started",
      "run.failed",
      "run.retried",
      "run.failed",
      "run.retried",
      "run.completed",
    ]);
    await expect(run.retry()).rejects.toThrow("is completed; only a failed run can be retried");
  });

  it("resumes interrupted calls with the same idempotency keys", async () => {
    const run = await startRun(postAgent);
    await expect(run.result()).rejects.toMatchObject({ code: "tool_error" });
    fixedRunIds.add(run.id);
    await run.retry();
    await expect.poll(async () => (await run.describe()).approvals).toHaveLength(1);
    await client.approvals.approve((await run.describe()).approvals[0]!.id, approverOptions);
    expect((await run.result()).output).toBe("pay done, posted, guarded done");
    const getIdempotencyKeys = (tool) => getExecutions(run).flatMap(({ name, key }) => (name === tool ? key : []));
    expect(getIdempotencyKeys("post")).toEqual([getIdempotencyKeys("post")[0], getIdempotencyKeys("post")[0]]);
    expect([getIdempotencyKeys("pay").length, getIdempotencyKeys("guarded").length]).toEqual([1, 1]);
  });

  it("does not repeat the write that failed the run", async () => {
    const run = await startRun(wireAgent);
    await expect(run.result()).rejects.toMatchObject({ code: "tool_error" });
    fixedRunIds.add(run.id);
    await run.retry();
    expect((await run.result()).output).not.toContain("posted");
    expect(getExecutions(run)).toHaveLength(1);
  });

  it("is applied by perdure retry to every failed run that matches the filter", async () => {
    const runs = await Promise.all([startRun(bulkRetryAgent), startRun(bulkRetryAgent), startRun(bulkRetryAgent)]);
    const [first, ...rest] = runs;
    for (const run of runs) await expect(run.result()).rejects.toMatchObject({ code: "model_error" });
    for (const run of runs) fixedRunIds.add(run.id);
    await first.retry();
    await expect
      .poll(async () => (await Array.fromAsync(client.runs({ agent: bulkRetryAgent, status: "failed" }))).length)
      .toBe(2);
    const { code, stdout } = await runCliOnTaskQueue(taskQueue, "retry", "--agent", "bulk_retry", "--json");
    expect(code).toBe(0);
    expect(new Set(JSON.parse(stdout))).toEqual(new Set(rest.map(({ id }) => ({ id, ok: true }))));
    for (const run of runs) expect([(await run.result()).usage.turns, getExecutions(run).length]).toEqual([3, 2]);
  });
});

describe.concurrent("a budget", () => {
  it.for([
    [{ turns: 2 }, { turns: 4 }],
    [{ tokens: 2000 }, { tokens: 5000 }],
    [{ usd: 0.004 }, { usd: 0.01 }],
  ])(
    "of %o fails the run after its writes complete, and retry() with a larger budget resumes it",
    async ([budget, largerBudget]) => {
      const run = await startRun(payAgent, { budget, isFixed: true });
      await expect(run.result()).rejects.toMatchObject({ code: "budget_exceeded" });
      expect([(await run.describe()).usage.turns, getExecutions(run).length]).toEqual([2, 2]);
      await run.retry({ budget: largerBudget });
      expect((await run.result()).usage).toEqual({ turns: 4, inputTokens: 4000, outputTokens: 400, usd: 0.008 });
      expect(getExecutions(run)).toHaveLength(3);
    },
  );

  it("of time includes tool execution time", async () => {
    const run = await startRun(slowAgent, { budget: { time: 200 } });
    await expect(run.result()).rejects.toMatchObject({ code: "budget_exceeded" });
    await run.retry({ budget: { time: "1 hour" } });
    await run.result();
    expect(await collectEvents(run, "tool.completed")).toHaveLength(1);
  });

  it("in USD is rejected if the agent has no pricing", async () => {
    await expect(startRun(slowAgent, { budget: { usd: 1 } })).rejects.toThrow("needs prices");
    const byName = await startRun("slow", { budget: { usd: 1 } });
    await expect(byName.result()).rejects.toThrow("needs prices");
    expect(await collectEvents(byName, "model.completed")).toEqual([]);
  });
});
