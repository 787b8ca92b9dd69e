// An operator can pause any workflow in Temporal. It stays open, and gets no tasks until it is unpaused.
import { randomUUID } from "node:crypto";
import { afterAll, describe, expect, it } from "vitest";
import { waitUntil } from "../production/support.js";
import { createTestEngine, waitForEvent } from "../support/engine.js";
import { temporalClient } from "../support/temporal-client.js";
import { approverOptions, createCallStep, createScriptedAgent, createTool } from "./support.js";

const createPayer = (name: string) =>
  createScriptedAgent(name, [createCallStep("pay"), () => ({ text: "Paid." })], {
    tools: [createTool("pay", () => "Paid.", { approval: true })],
  });
const [listedPayer, payer] = [createPayer("listed_payer"), createPayer("payer")];
const greeter = createScriptedAgent("greeter", [() => ({ text: "Hello." })]);
const doubter = createScriptedAgent("doubter", [createCallStep("post"), { text: "Unsure." }], {
  tools: [createTool("post", () => Promise.reject(new Error("The connection was reset.")))],
});

const { client, taskQueue, stop } = await createTestEngine({ agents: [listedPayer, payer, greeter, doubter] });
afterAll(stop);

const { workflowService: service } = temporalClient;
const listWorkflowIds = async (query: string) =>
  (await Array.fromAsync(temporalClient.workflow.list({ query }))).map(({ workflowId }) => workflowId);

/** Pauses a workflow, and waits for visibility to show that. Returns a function that unpauses it. */
async function pauseInTemporal(workflowId: string) {
  const createRequest = () => ({ namespace: "default", workflowId, reason: "test", requestId: randomUUID() });
  // Temporal 1.31 loses a pause that arrives during a workflow task.
  const handle = temporalClient.workflow.getHandle(workflowId);
  await waitUntil(async () => expect((await handle.describe()).raw.pendingWorkflowTask).toBeFalsy());
  await service.pauseWorkflowExecution(createRequest());
  await waitUntil(async () => expect(await listWorkflowIds("ExecutionStatus = 'Paused'")).toContain(workflowId));
  return () => service.unpauseWorkflowExecution(createRequest());
}

async function startWaitingRun(agent) {
  const run = await client.start(agent, "Pay.");
  const { approval } = await waitForEvent(run, "approval.requested");
  await waitUntil(async () => expect((await run.describe()).status).toBe("waiting"));
  return { run, approval };
}

describe.concurrent("a workflow that is paused in Temporal", () => {
  it("is described and listed as a paused run, with its approval requests", async () => {
    const { run, approval } = await startWaitingRun(listedPayer);
    await pauseInTemporal(run.id);
    const listRuns = (filter) => Array.fromAsync(client.runs({ agent: listedPayer, ...filter }));
    const { id, agent, startedAt } = (await listRuns({}))[0];
    for (const filter of [{}, { status: "paused" }, { activeSince: "1s" }])
      expect(await listRuns(filter)).toEqual([{ id, agent, startedAt, status: "paused" }]);
    for (const status of ["running", "waiting", "failed"]) expect(await listRuns({ status })).toEqual([]);
    expect(await run.describe()).toMatchObject({ status: "paused", approvals: [{ id: approval.id }] });
    expect(await Array.fromAsync(client.approvals.list({ agent: listedPayer }))).toMatchObject([{ id: approval.id }]);
    await expect(run.retry()).rejects.toThrow("is paused; only a failed run");
    await expect(run.resume()).rejects.toThrow(/is paused in Temporal.*temporal workflow unpause/);
  });

  it("stores a vote, and keeps its readers waiting", async () => {
    const { run, approval } = await startWaitingRun(payer);
    const startReading = () => Promise.all([run.result(), Array.fromAsync(run.events())]);
    const earlyReader = startReading();
    const unpause = await pauseInTemporal(run.id);
    const lateReader = startReading();
    const vote = await client.approvals.approve(approval.id, { ...approverOptions, wait: "1s" });
    expect(vote.status).toBe("unconfirmed");
    await unpause();
    for (const [result, events] of await Promise.all([earlyReader, lateReader])) {
      expect(result.output).toBe("Paid.");
      expect(events).toEqual(await Array.fromAsync(run.events()));
    }
  });

  it("stores a cancellation", async () => {
    const { run } = await startWaitingRun(payer);
    const unpause = await pauseInTemporal(run.id);
    await run.cancel();
    await unpause();
    await expect(run.result()).rejects.toMatchObject({ code: "cancelled" });
  });

  it("stores a session's message", async () => {
    const session = client.session(greeter, randomUUID());
    await (await session.send("One.")).result();
    const unpause = await pauseInTemporal(session.runId);
    const reply = await session.send("Two.");
    await expect(reply.result({ signal: AbortSignal.timeout(1000) })).rejects.toMatchObject({ name: "TimeoutError" });
    await unpause();
    expect((await reply.result()).output).toBe("Hello.");
  });

  it("is a paused job, whose results follow once it is unpaused", async () => {
    const job = await client.batch(payer, [{ input: "Pay." }]);
    await waitUntil(async () => expect((await job.describe()).status).toBe("waiting"));
    const unpause = await pauseInTemporal(job.id);
    const results = Array.fromAsync(job.results());
    expect(await job.describe()).toMatchObject({ status: "paused", endedAt: undefined, error: undefined });
    await job.retryFailed();
    await unpause();
    const { approval } = await waitForEvent(client.run(`${job.id}.0`), "approval.requested");
    await client.approvals.approve(approval.id, approverOptions);
    expect(await results).toMatchObject([{ status: "completed" }]);
  });

  it("is still a listed in-doubt record, which can be resolved", async () => {
    const [{ id }] = (await (await client.start(doubter, "Post.")).result()).inDoubtCalls;
    const listIds = async () => (await Array.fromAsync(client.inDoubtCalls.list())).map((call) => call.id);
    await waitUntil(async () => expect(await listIds()).toEqual([id]));
    const [recordId] = await listWorkflowIds(`TaskQueue = '${taskQueue}' AND WorkflowId STARTS_WITH 'key.'`);
    await pauseInTemporal(recordId);
    expect(await listIds()).toEqual([id]);
    await client.inDoubtCalls.resolve(id, { user: approverOptions.user, outcome: "applied" });
    expect(await listIds()).toEqual([]);
  });
});
