import { randomUUID } from "node:crypto";
import { connect } from "perdure";
import { afterAll, describe, expect, it } from "vitest";
import { address, createTestEngine, waitForEvent } from "../support/engine.js";
import { temporalClient } from "../support/temporal-client.js";
import { approverOptions, createCallStep, createScriptedAgent, createTool, getUserTexts } from "./support.js";

const payTool = createTool("pay", () => "Paid.", { approval: true });
const payer = createScriptedAgent(
  "payer",
  [createCallStep("pay"), (request) => ({ text: getUserTexts(request).join(" ") })],
  { tools: [payTool] },
);
const manager = createScriptedAgent("manager", [createCallStep("payer", { task: "Pay." })], { tools: [payer] });

const engine = await createTestEngine({ agents: [payer, manager], tools: [payTool] });
const workerlessQueue = randomUUID();
const workerlessClient = await connect({ address, taskQueue: workerlessQueue });
afterAll(() => Promise.all([engine.stop(), workerlessClient.close()]));

const createConflict = (text: string) => ({ code: "conflict", message: expect.stringContaining(text) });

/** Starts a run with the input that a workflow's `invoke` or `ask` gives it. */
async function startChildRun(input: object, taskQueue = engine.taskQueue) {
  const workflowId = randomUUID();
  await temporalClient.workflow.start("perdureRun", { workflowId, taskQueue, args: [{ v: 1, ...input }] });
  return engine.client.run(workflowId);
}

describe.concurrent("a message that would never be read is refused", () => {
  it("by a run whose cancellation no worker has processed", async () => {
    const run = await workerlessClient.start(payer, "Pay.");
    await run.steer("Before.");
    await run.cancel();
    await expect(run.steer("After.")).rejects.toMatchObject(createConflict("is being cancelled"));
  });

  it("by a session whose cancellation no worker has processed", async () => {
    const session = workerlessClient.session(payer, randomUUID());
    await session.send("Before.");
    await workerlessClient.run(session.runId).cancel();
    await expect(session.send("After.")).rejects.toMatchObject(createConflict("is being cancelled"));
  });

  it("by a sub-agent or a batch item whose parent's cancellation has not reached it", async ({ expect }) => {
    const { client, taskQueue, stop } = await createTestEngine({ agents: [payer, manager] });
    const job = await client.batch(manager, [{ input: "Delegate." }]);
    await expect.poll(async () => (await job.progress()).waiting).toBe(1);
    const { subRunId } = await waitForEvent(client.run(`${job.id}.0`), "tool.started");
    await stop();
    const laterClient = await connect({ address, taskQueue });
    await laterClient.job(job.id).cancel();
    for (const id of [`${job.id}.0`, subRunId!])
      await expect(laterClient.run(id).steer("After.")).rejects.toMatchObject(createConflict(`with "${job.id}"`));
    await laterClient.close();
  });

  it.for([
    { kind: "tool call", input: { agent: "pay", invoked: true, input: {} } },
    { kind: "question", input: { agent: "ask", question: { text: "Which?", policy: {} } } },
  ])("by a $kind", async ({ kind, input }) => {
    const run = await startChildRun(input);
    await expect(run.steer("Now.")).rejects.toMatchObject(createConflict(`is a ${kind}`));
  });

  it("by an invoked run that no worker has identified as an agent or a tool", async () => {
    const run = await startChildRun({ agent: "pay", invoked: true, input: {} }, workerlessQueue);
    await expect(run.steer("Now.")).rejects.toMatchObject({ code: "unavailable" });
  });
});

it("delivers a message to an invoked agent", async () => {
  const run = await startChildRun({ agent: "payer", invoked: true, input: "Pay." });
  const { approval } = await waitForEvent(run, "approval.requested");
  await run.steer("Now.");
  await engine.client.approvals.approve(approval.id, approverOptions);
  expect((await run.result()).output).toBe("Pay. Now.");
});
