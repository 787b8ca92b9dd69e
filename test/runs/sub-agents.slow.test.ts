import { FatalError } from "perdure";
import { afterAll, describe, expect, it } from "vitest";
import { createBreakpoint } from "../support/breakpoint.js";
import { collectEvents, createTestEngine, waitForEvent } from "../support/engine.js";
import {
  approverOptions,
  createCallStep,
  createScriptedAgent,
  createTool,
  expiredKeyStep,
  getToolResultTexts,
  getUserTexts,
} from "./support.js";

const usage = { inputTokens: 1000, outputTokens: 100 };
const pricing = { input: 1, output: 10 };
const getExpectedUsage = (turns: number) => ({
  turns,
  inputTokens: turns * 1000,
  outputTokens: turns * 100,
  usd: turns / 500,
});
const writeRunIds: string[] = [];
const countWrites = (run) => writeRunIds.filter((id) => id.startsWith(run.id)).length;
const writeTool = createTool("write", (_, ctx) => void writeRunIds.push(ctx.runId));
const payTool = createTool("pay", (_, ctx) => `paid for ${ctx.user?.id} in ${ctx.context.region}`, { approval: true });

/** Creates an agent with pricing that runs `steps`, then answers with its last tool result. */
const createPricedAgent = (name, steps, options) =>
  createScriptedAgent(
    name,
    [...steps, (request) => ({ text: `${name}: ${getToolResultTexts(request).at(-1)}` })].map(
      (step) => async (request) => ({
        ...(typeof step === "function" ? await step(request) : step),
        usage,
      }),
    ),
    { pricing, ...options },
  );
const createParentAgent = (subAgent, name = `over_${subAgent.name}`) =>
  createPricedAgent(name, [createCallStep(subAgent.name, { task: "Do it." })], { tools: [subAgent] });

const payAgent = createPricedAgent(
  "payer",
  [createCallStep("write"), createCallStep("write"), createCallStep("write"), createCallStep("pay")],
  { tools: [writeTool, payTool] },
);
const rootAgent = createParentAgent(createParentAgent(payAgent));
const lowBudgetTree = createParentAgent(
  createPricedAgent("low_budget", [createCallStep("write"), createCallStep("write")], {
    tools: [writeTool],
    budget: { turns: 1 },
  }),
);

const modelBreakpoint = createBreakpoint();
const suspendedTree = createParentAgent(
  createPricedAgent("suspended", [() => modelBreakpoint.hit().then(() => createCallStep("write"))], {
    tools: [writeTool],
  }),
);

let isKeyValid = false;
const requireValidKey = (reply) => (request) =>
  isKeyValid ? { ...reply, text: getToolResultTexts(request).at(-1) } : expiredKeyStep;
const expiringKeyAgent = createScriptedAgent("expiring_key", [createCallStep("write"), requireValidKey({})], {
  tools: [writeTool],
});
const expiringKeyTree = createScriptedAgent(
  "over_expiring_key",
  [createCallStep("expiring_key", { task: "Do it." }), requireValidKey({})],
  { tools: [expiringKeyAgent] },
);

const modelErrorTree = createParentAgent(createPricedAgent("broken", [{ error: "No." }], {}));
const failTool = createTool("fail", () => Promise.reject(new FatalError("The ledger is locked.")));
const fatalErrorTree = createParentAgent(createPricedAgent("fatal", [createCallStep("fail")], { tools: [failTool] }));
const deepTree = [1, 2, 3, 4, 5, 6].reduce(
  (subAgent, level) => createParentAgent(subAgent, `level_${level}`),
  createPricedAgent("leaf", [], {}),
);

const echoAgent = createPricedAgent("echo", [(request) => ({ text: getUserTexts(request)[0] })], {});
const tasks = ["a", "b", "c"];
const fanOutAgent = createPricedAgent("fan_out", [{ calls: tasks.map((task) => ({ name: "echo", args: { task } })) }], {
  tools: [echoAgent],
});
const shallowTree = createParentAgent(createPricedAgent("shallow_leaf", [], {}));

const agents = [
  shallowTree,
  rootAgent,
  lowBudgetTree,
  suspendedTree,
  expiringKeyTree,
  modelErrorTree,
  fatalErrorTree,
  deepTree,
  fanOutAgent,
];
const { client, stop } = await createTestEngine({ agents, rolloverEvents: 25 });
afterAll(stop);

const waitForPendingApproval = async (run, expect) => {
  await expect.poll(async () => (await run.describe()).status).toBe("waiting");
  return (await run.describe()).approvals[0];
};

describe.concurrent("a sub-agent", () => {
  it("inherits the root's user and context, and reports approval requests and usage to the root", async ({
    expect,
  }) => {
    const run = await client.start(rootAgent, "Go.", { user: { id: "clerk-1" }, context: { region: "EU" } });
    const approval = await waitForPendingApproval(run, expect);
    expect(approval).toMatchObject({ tool: "pay", agent: "payer", root: { runId: run.id } });
    expect((await run.describe()).usage).toEqual(getExpectedUsage(6));
    await client.approvals.approve(approval.id, approverOptions);
    expect(await run.result()).toEqual({
      output: "over_over_payer: over_payer: payer: paid for clerk-1 in EU",
      usage: getExpectedUsage(9),
      inDoubtCalls: [],
    });
    const { subRunId } = await waitForEvent(run, "tool.started");
    expect(await client.run(subRunId!).describe()).toMatchObject({ parentId: run.id, usage: getExpectedUsage(7) });
  });

  it("can be read as soon as a subscriber has its `subRunId`", async () => {
    const readSubRun = async () => {
      const run = await client.start(shallowTree, "Go.");
      const { subRunId } = await waitForEvent(run, "tool.started");
      return (await client.run(subRunId!).describe()).parentId === run.id;
    };
    expect(await Array.fromAsync({ length: 10 }, readSubRun)).toEqual(Array(10).fill(true));
  });

  it("runs concurrently with siblings, and returns its own result", async () => {
    const run = await client.start(fanOutAgent, "Go.");
    expect((await run.result()).usage).toEqual(getExpectedUsage(5));
    expect(getToolResultTexts(fanOutAgent.requests[1]!)).toEqual(tasks);
  });

  it("fails the whole tree when the shared budget is exceeded, and resumes after retry()", async ({ expect }) => {
    const run = await client.start(rootAgent, "Go.", { budget: { usd: 0.008 } });
    await expect(run.result()).rejects.toMatchObject({ code: "budget_exceeded" });
    expect((await run.describe()).usage).toEqual(getExpectedUsage(4));
    const leaf = client.run(`${run.id}.call-1-1.call-1-1`);
    expect((await leaf.describe()).status).toBe("failed");
    await expect(leaf.retry()).rejects.toThrow(`Retry its root, "${run.id}"`);
    await run.retry({ budget: { usd: 1 } });
    const approval = await waitForPendingApproval(run, expect);
    expect((await run.describe()).usage).toEqual(getExpectedUsage(6));
    await client.approvals.approve(approval.id, approverOptions);
    expect((await run.result()).usage).toEqual(getExpectedUsage(9));
    expect(countWrites(run)).toBe(3);
  });

  it("keeps its own budget after retry(), unless retry() passes a larger one", async () => {
    const run = await client.start(lowBudgetTree, "Go.", { budget: { turns: 50 } });
    await expect(run.result()).rejects.toThrow('Sub-agent "low_budget" stopped: The budget of 1 turn');
    await run.retry();
    await expect(run.result()).rejects.toMatchObject({ code: "budget_exceeded" });
    await run.retry({ budget: { turns: 50 } });
    expect((await run.result()).usage).toEqual(getExpectedUsage(5));
    expect(countWrites(run)).toBe(2);
  });

  it("does not repeat completed calls after an expired API key fails it and then its parent", async () => {
    const run = await client.start(expiringKeyTree, "Go.");
    await expect(run.result()).rejects.toMatchObject({ code: "model_error" });
    isKeyValid = true;
    await run.retry();
    expect(await run.result()).toMatchObject({
      output: expect.stringMatching(/returned nothing/),
      usage: { turns: 4 },
    });
    expect((await collectEvents(run, "tool.completed")).map(({ status }) => status)).toEqual(["error", "ok"]);
    expect(countWrites(run)).toBe(1);
  });

  it("reports other failures to its parent's model, but fails the parent on FatalError", async () => {
    const [modelErrorRun, fatalErrorRun] = [
      await client.start(modelErrorTree, "Go."),
      await client.start(fatalErrorTree, "Go."),
    ];
    expect((await modelErrorRun.result()).output).toContain("stopped before it finished (model_error)");
    expect(await collectEvents(modelErrorRun, "tool.started")).toHaveLength(1);
    await expect(fatalErrorRun.result()).rejects.toMatchObject({
      code: "tool_error",
      message: expect.stringMatching(/ledger is locked/),
    });
  });

  it("is paused and resumed with its parent", async () => {
    const run = await client.start(suspendedTree, "Go.");
    await modelBreakpoint.reached;
    const subRun = client.run((await waitForEvent(run, "tool.started")).subRunId!);
    await run.pause();
    await waitForEvent(subRun, "run.paused");
    modelBreakpoint.release();
    await waitForEvent(subRun, "model.completed");
    await run.resume();
    await run.result();
    const types = (await Array.fromAsync(subRun.events())).map(({ type }) => type);
    expect(types.slice(1, 5)).toEqual(["run.paused", "model.completed", "run.resumed", "tool.started"]);
  });

  it("is cancelled with the root, whose usage still includes it", async ({ expect }) => {
    const run = await client.start(rootAgent, "Go.");
    const approval = await waitForPendingApproval(run, expect);
    await run.cancel();
    await expect(run.result()).rejects.toMatchObject({ code: "cancelled" });
    expect(await client.run(approval.runId).describe()).toMatchObject({ status: "cancelled", approvals: [] });
    expect((await run.describe()).usage).toEqual(getExpectedUsage(6));
  });

  it("nests at most five levels deep", async () => {
    const { output } = await (await client.start(deepTree, "Go.")).result();
    expect(output).toMatch(/level_2: level_1: .*nest at most 5 deep/);
  });
});
