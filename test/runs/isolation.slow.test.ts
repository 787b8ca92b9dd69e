// Isolation between callers, runs and releases.
import { randomUUID } from "node:crypto";
import { afterAll, describe, it } from "vitest";
import { createBreakpoint } from "../support/breakpoint.js";
import { collectEvents, createTestEngine, waitForEvent } from "../support/engine.js";
import { temporalClient } from "../support/temporal-client.js";
import { createCallStep, createScriptedAgent, createTool, getToolResultTexts } from "./support.js";

const executedRunIds: string[] = [];
const payTool = createTool("pay", (_, { runId }) => {
  executedRunIds.push(runId);
  throw new Error("The connection was reset.");
});
const whoami = createTool("whoami", (_, { user, context }) => JSON.stringify([user?.id, context]));
const chatAgent = createScriptedAgent(
  "chat",
  [
    (request) =>
      request.messages.at(-1)!.role === "tool"
        ? { text: getToolResultTexts(request).at(-1) }
        : createCallStep("whoami"),
  ],
  { tools: [whoami, payTool] },
);

const [slowModelCalled, afterQuickPayment] = [Promise.withResolvers<void>(), createBreakpoint()];
const quickAgent = createScriptedAgent(
  "quick",
  [
    () => slowModelCalled.promise.then(() => createCallStep("pay")),
    () => afterQuickPayment.hit().then(() => ({ text: "Done." })),
  ],
  { tools: [payTool] },
);
const payAfterSiblingStep = async () => {
  slowModelCalled.resolve();
  await afterQuickPayment.reached;
  afterQuickPayment.release();
  return createCallStep("pay");
};
const slowAgent = createScriptedAgent("slow", [payAfterSiblingStep, { text: "Done." }], { tools: [payTool] });
const calls = ["quick", "slow"].map((name) => ({ name, args: { task: "Pay." } }));
const parentAgent = createScriptedAgent("parent", [{ calls }, { text: "Done." }], { tools: [quickAgent, slowAgent] });
const verboseAgent = createScriptedAgent("verbose", [{ text: "long ".repeat(1000) }]);

const { client, stop } = await createTestEngine({ agents: [chatAgent, parentAgent, verboseAgent] });
afterAll(stop);

describe.concurrent("isolation", () => {
  it("does not let a client start an agent's tool directly and bypass its hooks", async ({ expect }) => {
    const run = await client.start("pay", { cents: 100 });
    await expect(run.result()).rejects.toThrow('no agent named "pay"');
    expect(executedRunIds).not.toContain(run.id);
  });

  it("does not give a session creator's identity to another sender, or replace it with a steering user's", async ({
    expect,
  }) => {
    const id = randomUUID();
    const getToolIdentity = async (options) =>
      JSON.parse((await (await client.session(chatAgent, id, options).send("Who am I?")).result()).output);
    const creatorIdentity = ["user-1", { account: "A" }];
    expect(await getToolIdentity({ user: { id: "user-1" }, context: { account: "A" } })).toEqual(creatorIdentity);
    expect(await getToolIdentity({ user: { id: "user-2" } })).toEqual(["user-2", {}]);
    expect(await getToolIdentity({})).toEqual([null, {}]);
    const run = client.run(client.session(chatAgent, id).runId);
    await run.steer("Who am I?", { user: { id: "operator-1" } });
    expect(JSON.parse((await waitForEvent(run, "model.completed", ({ turn }) => turn === 8)).text)).toEqual(
      creatorIdentity,
    );
  });

  it("requires approval for a call that a sibling sub-agent put in doubt during the model call", async ({ expect }) => {
    const run = await client.start(parentAgent, "Go.");
    const listPending = () => Array.fromAsync(client.approvals.list({ runId: run.id }));
    await expect.poll(listPending).toMatchObject([{ agent: "slow", doubts: [{ tool: "pay" }] }]);
    expect(executedRunIds.filter((id) => id.startsWith(run.id))).toHaveLength(1);
  });

  it("does not retry an in-doubt idempotent call after a release changes its effect to write", async ({
    expect,
    onTestFinished,
  }) => {
    const taskQueue = randomUUID();
    const breakpoint = createBreakpoint();
    let attemptCount = 0;
    const commitThenThrow = async () => {
      attemptCount++;
      await breakpoint.hit();
      throw new Error("The connection was reset.");
    };
    const deployRelease = (effect) => {
      const wireTool = createTool("wire", commitThenThrow, { effect });
      return createTestEngine({
        taskQueue,
        agents: [createScriptedAgent("payer", [createCallStep("wire"), { text: "Done." }], { tools: [wireTool] })],
      });
    };
    const previousEngine = await deployRelease("idempotent");
    const { id } = await previousEngine.client.start("payer", "Go.");
    await breakpoint.reached;
    await previousEngine.client.run(id).pause();
    breakpoint.release();
    await previousEngine.stop();
    const nextEngine = await deployRelease("write");
    onTestFinished(nextEngine.stop);
    await nextEngine.client.run(id).resume();
    expect(await collectEvents(nextEngine.client.run(id), "tool.completed")).toMatchObject([
      { status: "unknown", doubtful: true },
    ]);
    expect(attemptCount).toBe(1);
  });
});

it("job.results() yields the retained results, then throws if retention deleted others", async ({ expect }) => {
  const job = await client.batch(verboseAgent, [{ input: "a" }, { input: "b" }], { concurrency: 1 });
  const [first] = await Array.fromAsync(job.results());
  const workflowExecution = { workflowId: first!.runId };
  await temporalClient.workflowService.deleteWorkflowExecution({ namespace: "default", workflowExecution });
  const readResultKeys = async () => {
    const keys: string[] = [];
    try {
      for await (const { key } of job.results()) keys.push(key);
    } catch (error: any) {
      keys.push(error.message);
    }
    return keys;
  };
  await expect.poll(readResultKeys).toEqual(["1", expect.stringContaining("Retention has deleted some results")]);
});
