import { randomUUID } from "node:crypto";
import { Client, Connection } from "@temporalio/client";
import { agent, batch, tool } from "perdure";
import { scriptedModel } from "perdure/testing";
import { afterAll, describe, it, vi } from "vitest";
import { z } from "zod";
import { createBreakpoint } from "../support/breakpoint.js";
import { address, createTestEngine, waitForEvent } from "../support/engine.js";

const log = vi.spyOn(console, "error").mockImplementation(() => {});
const temporal = new Client({ connection: await Connection.connect({ address }) });
afterAll(() => temporal.connection.close());

const user = { id: "finance-1" };
const createName = () => `new_${randomUUID().slice(0, 8)}`;
const createAgent = (options: object = {}) =>
  agent({ name: createName(), model: scriptedModel([{ text: "Done." }]), ...options });
const createTool = (options: object = {}) =>
  tool({ name: createName(), description: "", input: z.object({}), run: () => "Ran.", ...options });

/** Starts an old worker on a new task queue. `startWorker` adds another one. */
async function startDeploy({ expect, onTestFinished }, oldOptions: object = {}) {
  const taskQueue = randomUUID();
  async function startWorker(options: object) {
    const engine = await createTestEngine({ taskQueue, unknownAgentTimeout: undefined, ...options });
    onTestFinished(engine.stop);
    return engine;
  }
  const oldEngine = await startWorker(oldOptions);
  const waitForLog = (pattern: string) => expect.poll(() => log.mock.calls.join("\n")).toMatch(new RegExp(pattern));
  return { ...oldEngine, startWorker, waitForLog, waitForDeferral: (name) => waitForLog(`no .*"${name}".* waits`) };
}

/** Ends a sub-agent on a worker that lacks its parent's agent. */
async function finishSubAgentWithoutParent(context, unknownAgentTimeout?: string) {
  const pay = createTool({ approval: true });
  const childSteps = [{ calls: [{ name: pay.name }] }, { text: "The IBAN is secret." }];
  const child = createAgent({ description: "Pays.", tools: [pay], model: scriptedModel(childSteps) });
  const steps = [
    { calls: [{ name: child.name, args: { task: "Pay." } }] },
    ({ messages }) => ({ text: messages.at(-1).text }),
  ];
  const afterTool = (_call, { content }) => content.replace("secret", "hidden");
  const parent = createAgent({ tools: [child], model: scriptedModel(steps), afterTool });
  const deploy = await startDeploy(context, { agents: [parent] });
  const { id } = await deploy.client.start(parent, "Go.");
  const { subRunId } = await waitForEvent(deploy.client.run(id), "tool.started");
  const { approval } = await waitForEvent(deploy.client.run(subRunId!), "approval.requested");
  await deploy.stop();
  const oldEngine = await deploy.startWorker({ agents: [child], unknownAgentTimeout });
  await oldEngine.client.approvals.approve(approval.id, { user });
  await oldEngine.client.run(subRunId!).result();
  return { ...deploy, oldEngine, id, subRunId: subRunId!, parent, child };
}

describe.concurrent("an old worker leaves to a new one", { timeout: 400_000 }, () => {
  it("a sub-agent's result, which says that it finished even if its run is deleted meanwhile", async (context) => {
    const { oldEngine, id, subRunId, parent, startWorker } = await finishSubAgentWithoutParent(context);
    const subRun = oldEngine.client.run(subRunId);
    await temporal.workflowService.deleteWorkflowExecution({
      namespace: "default",
      workflowExecution: { workflowId: subRunId },
    });
    const getErrorCode = () => subRun.describe().catch(({ code }) => code);
    await context.expect.poll(getErrorCode, { timeout: 240_000 }).toBe("not_found");
    await startWorker({ agents: [parent] });
    context.expect((await oldEngine.client.run(id).result()).output).toContain("The sub-agent finished its task");
  });

  it("a run, and keeps its handlers although the old worker has its workflow tasks", async (context) => {
    const { client, startWorker, waitForLog } = await startDeploy(context);
    const pay = createTool({ approval: true });
    const types = ["run.started", "approval.requested", "tool.completed", "run.completed"];
    const delivered = new Set();
    const payer = createAgent({
      tools: [pay],
      model: scriptedModel([{ calls: [{ name: pay.name }] }, { text: "Paid." }]),
      on: Object.fromEntries(types.map((type) => [type, () => void delivered.add(type)])),
    });
    const run = await client.start(payer, "Pay.");
    await waitForLog(`The worker has no agent named "${payer.name}". Its work waits up to 5 minutes`);
    await startWorker({ agents: [payer] });
    const { approval } = await waitForEvent(run, "approval.requested");
    await client.approvals.approve(approval.id, { user });
    context.expect((await run.result()).output).toBe("Paid.");
    await context.expect.poll(() => delivered).toEqual(new Set(types));
  });

  it("a model call of a run that a new worker started", async (context) => {
    const { hit, reached } = createBreakpoint();
    const name = createName();
    const blockUntilAborted = () => hit().then(() => ({ text: "Unreachable." }));
    const { client, startWorker, stop, waitForDeferral } = await startDeploy(context, {
      agents: [createAgent({ name, model: scriptedModel([blockUntilAborted]) })],
    });
    const { id } = await client.start(name, "Go.");
    await reached;
    const oldEngine = await startWorker({});
    await stop();
    await waitForDeferral(name);
    await startWorker({ agents: [createAgent({ name })] });
    context.expect((await oldEngine.client.run(id).result()).output).toBe("Done.");
  });

  it("a sub-agent", async (context) => {
    const child = createAgent({ description: "Helps." });
    const call = { name: child.name, args: { task: "Help." } };
    const parent = createAgent({ tools: [child], model: scriptedModel([{ calls: [call] }, { text: "Done." }]) });
    const { client, startWorker } = await startDeploy(context);
    await startWorker({ agents: [parent] });
    for (const run of await Promise.all(Array.from({ length: 4 }, () => client.start(parent, "Go."))))
      context.expect(await waitForEvent(run, "tool.completed")).toMatchObject({ status: "ok" });
  });

  it("the check of an approver's edit", async (context) => {
    const pay = createTool({
      input: z.object({ cents: z.int() }),
      approval: { editable: true },
      run: ({ cents }) => cents,
    });
    const steps = [{ calls: [{ name: pay.name, args: { cents: 100 } }] }, { text: "Paid." }];
    const payer = createAgent({ tools: [pay], model: scriptedModel(steps) });
    const { client, startWorker, stop, waitForDeferral } = await startDeploy(context, { agents: [payer] });
    const { id } = await client.start(payer, "Pay.");
    const { approval } = await waitForEvent(client.run(id), "approval.requested");
    await stop();
    const oldEngine = await startWorker({});
    const vote = oldEngine.client.approvals.approve(approval.id, { user, args: { cents: 50 }, wait: 60_000 });
    await waitForDeferral(payer.name);
    await startWorker({ agents: [payer] });
    context.expect(await vote).toMatchObject({ status: "approved" });
  });

  it("a run that is paused and steered while it waits", async (context) => {
    const { client, startWorker, waitForDeferral } = await startDeploy(context);
    const echo = createAgent({ model: scriptedModel([({ messages }) => ({ text: messages.at(-1).text })]) });
    const run = await client.start(echo, "Go.");
    await waitForDeferral(echo.name);
    await run.pause();
    await waitForEvent(run, "run.paused");
    await run.steer("Stop.");
    await startWorker({ agents: [echo] });
    await run.resume();
    context.expect((await run.result()).output).toBe("Stop.");
  });

  it("an invoked tool", async (context) => {
    const { client, taskQueue, startWorker, waitForDeferral } = await startDeploy(context);
    const invoked = createTool();
    const workflowId = randomUUID();
    const input = { v: 1, agent: invoked.name, input: {}, invoked: true };
    await temporal.workflow.start("perdureRun", { workflowId, taskQueue, args: [input] });
    await waitForDeferral(invoked.name);
    await startWorker({ tools: [invoked] });
    context.expect((await client.run(workflowId).result()).output).toBe("Ran.");
  });

  it("a job", async (context) => {
    const { client, startWorker, waitForDeferral } = await startDeploy(context);
    const auditor = createAgent();
    const job = await client.batch(auditor, [{ input: "A" }, { input: "B" }]);
    await waitForDeferral(auditor.name);
    await startWorker({ agents: [auditor] });
    context.expect(await job.ended()).toMatchObject({ status: "completed", progress: { completed: 2 } });
  });

  it("a declared batch, without using up the attempts of its `items`", async (context) => {
    const { client, startWorker } = await startDeploy(context);
    const onEnd = vi.fn();
    const items = vi.fn(() => [{ input: "A" }]).mockRejectedValueOnce(new Error("The database is down."));
    const nightly = batch({ name: createName(), agent: createAgent(), items, onEnd });
    const job = await client.batch(nightly);
    const getAttempt = async () =>
      (await temporal.workflow.getHandle(job.id).describe()).raw.pendingActivities?.[0]?.attempt ?? 0;
    await context.expect.poll(getAttempt).toBeGreaterThan(5);
    await startWorker({ batches: [nightly] });
    context.expect(await job.ended()).toMatchObject({ status: "completed", progress: { completed: 1 } });
    await context.expect.poll(() => onEnd).toHaveBeenCalled();
  });

  it.for(["on", "onEnd"])("a delivery to an `%s` handler that the old version lacks", async (kind, context) => {
    const name = createName();
    const declare = (handler?: () => unknown) => {
      const auditor = createAgent({ name, on: kind === "on" ? { "run.completed": handler } : {} });
      const onEnd = kind === "onEnd" ? handler : undefined;
      return { batches: [batch({ name, agent: auditor, items: () => [{ input: "A" }], onEnd })] };
    };
    const [failingHandler, handler] = [vi.fn().mockRejectedValue(new Error("Not yet.")), vi.fn()];
    const options = declare(failingHandler);
    const { client, startWorker, stop, waitForDeferral } = await startDeploy(context, options);
    await client.batch(options.batches[0]);
    await context.expect.poll(() => failingHandler).toHaveBeenCalled();
    await stop();
    await startWorker(declare());
    await waitForDeferral(name);
    await startWorker(declare(handler));
    await context.expect.poll(() => handler).toHaveBeenCalled();
  });
});

describe.concurrent("if no worker has the agent", () => {
  it("its sub-agent's result is withheld from the journal, until a retry passes it through `afterTool`", async (context) => {
    const { oldEngine, id, child, parent, startWorker } = await finishSubAgentWithoutParent(context, "1s");
    await context.expect(oldEngine.client.run(id).result()).rejects.toMatchObject({ code: "engine_error" });
    const events = await Array.fromAsync(oldEngine.client.run(id).events());
    const completed = events.find((event) => event.type === "tool.completed" && event.name === child.name);
    context.expect(completed).toMatchObject({ status: "error", content: context.expect.stringContaining("withheld") });
    await oldEngine.stop();
    const retried = (await startWorker({ agents: [parent] })).client.run(id);
    await retried.retry();
    context.expect((await retried.result()).output).toBe("The IBAN is hidden.");
  });

  it("its run and its job can be cancelled while they wait", async (context) => {
    const { client, waitForDeferral } = await startDeploy(context);
    const names = [createName(), createName()];
    const [run, job] = [await client.start(names[0], "Go."), await client.batch(names[1], [{ input: "A" }])];
    await Promise.all(names.map(waitForDeferral));
    await Promise.all([run.cancel(), job.cancel()]);
    await context.expect(run.result()).rejects.toMatchObject({ code: "cancelled" });
    context.expect(await job.ended()).toMatchObject({ status: "cancelled", progress: { skipped: 1 } });
  });

  it("they fail after `unknownAgentTimeout`, and the run can be retried", async (context) => {
    const { client, startWorker, stop, waitForDeferral } = await startDeploy(context, { unknownAgentTimeout: "1s" });
    const missing = createAgent();
    const [run, job] = [await client.start(missing, "Go."), await client.batch(missing, [{ input: "A" }])];
    await waitForDeferral(missing.name);
    const error = { code: "engine_error", message: context.expect.stringContaining(`agent named "${missing.name}"`) };
    await context.expect(run.result()).rejects.toMatchObject(error);
    context.expect(await job.ended()).toMatchObject({ status: "failed", error });
    await stop();
    const retried = (await startWorker({ agents: [missing] })).client.run(run.id);
    await retried.retry();
    context.expect((await retried.result()).output).toBe("Done.");
  });

  it("an invalid `unknownAgentTimeout` is rejected", async ({ expect }) => {
    await expect(createTestEngine({ unknownAgentTimeout: "soon" })).rejects.toThrow('`unknownAgentTimeout` is "soon"');
  });
});
