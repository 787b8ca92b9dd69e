import { afterAll, describe, expect, it } from "vitest";
import { collectEvents, createTestEngine } from "../support/engine.js";
import { temporalClient } from "../support/temporal-client.js";
import {
  collectResults,
  createCall,
  createCaller,
  createId,
  createWriteTool,
  deleteRun,
  executeScripted,
  finance,
  getLog,
  operator,
  setScript,
  startCalls,
  terminateRun,
  waitForApproval,
  waitForExecutions,
  waitForKeyWait,
  waitUntilPassing,
} from "./support.js";

const compensate = (args, result, ctx) => executeScripted(args.id, { isUndo: true, args, result, ctx });
const limits = [{ name: "budget", key: ({ id }) => id, amount: ({ cents }) => cents, max: 100, period: "1 day" }];
const tools = [
  createWriteTool("reserve", { compensate }),
  createWriteTool("email"),
  createWriteTool("pay", { compensate, key: ({ id }) => id, limits }),
  createWriteTool("pay_approved", { compensate, approval: { roles: ["finance"], editable: true, expiresIn: "1 day" } }),
  createWriteTool("fail", { effect: "idempotent" }),
];
const notifications: any[] = [];
const on = Object.fromEntries(
  ["run.completed", "tool.completed", "compensation.completed", "compensation.failed"].map((type) => [
    type,
    (event) => void notifications.push(event),
  ]),
);
const clerk = createCaller("clerk", tools, {
  on,
  beforeTool: (_call, { runId }) => runId.includes("compensation") && "Blocked.",
});
const helper = createCaller("helper", tools);
const carefulHelper = createCaller("careful_helper", tools, { compensateOn: ["failed"] });
const agents = [
  clerk,
  createCaller("parent", [...tools, helper, carefulHelper]),
  createCaller("automatic", [...tools, helper], { compensateOn: ["failed", "cancelled"] }),
  createCaller("redactor", tools, {
    afterTool: ({ args }, { content }) =>
      ({ redacted: content.replace("transferId", "hidden"), replaced: "Done." })[args.label] ?? args.missing.field,
  }),
  createCaller("strict", [...tools, helper], { compensateOn: ["denied"] }),
];
const { client, stop, taskQueue } = await createTestEngine({ agents, rolloverEvents: 40 });
afterAll(stop);

const createStep = (id: string, label: string, name = "reserve") => createCall(name, { id, label });
const createDelegation = (name: string, ...calls: object[]) =>
  createCall(name, { task: JSON.stringify({ turns: calls.map((call) => [call]) }) });
const listUndone = (id: string) => getLog(id).flatMap(({ isUndo, args }) => (isUndo ? args.label : []));

async function runSteps(id: string, labels: string[]) {
  const run = await startCalls(client, "clerk", ...labels.map((label) => createStep(id, label)));
  await run.result();
  return run;
}

function createFailingCall() {
  const id = createId();
  setScript(id, "fatal");
  return createCall("fail", { id });
}

const waitForCompensation = (run, status = "completed"): Promise<any> =>
  waitUntilPassing(async () => {
    const { compensation } = await run.describe();
    expect(compensation?.status).toBe(status);
    return compensation;
  });

describe.concurrent("run.compensate()", { timeout: 300_000 }, () => {
  it("undoes successful calls newest first, once, and reports those that it cannot undo", async () => {
    const id = createId();
    setScript(id, () => {}, "refuse");
    const turns = [createStep(id, "a"), createStep(id, "refused"), createStep(id, "b", "email"), createStep(id, "c")];
    const run = await client.start(
      "clerk",
      { turns: turns.map((call) => [call]) },
      { user: finance, context: { region: "EU" } },
    );
    const { output } = await run.result();
    const [compensation] = await Promise.all([run.compensate({ user: operator }), run.compensate({ user: operator })]);
    expect(compensation).toMatchObject({
      status: "completed",
      user: operator,
      undone: [{ callId: "call-4-1", tool: "reserve" }, { callId: "call-1-1" }],
      notUndone: [{ runId: run.id, tool: "email", reason: "unsupported" }],
    });
    expect(await run.compensate()).toEqual(compensation);
    expect(await run.describe()).toMatchObject({ status: "completed", output, compensation });
    const ctx = { runId: run.id, user: finance, context: { region: "EU" } };
    expect(getLog(id).slice(4)).toMatchObject([
      { result: { transferId: 4 }, ctx },
      { result: { transferId: 1 }, ctx },
    ]);
    expect(new Set(getLog(id).map(({ ctx }) => ctx.idempotencyKey)).size).toBe(6);
    const listNotified = () => notifications.filter(({ runId }) => runId === compensation.runId);
    await waitUntilPassing(() =>
      expect(listNotified()).toMatchObject([{ type: "compensation.completed", targetRunId: run.id }]),
    );
  });

  it("includes sub-agents' calls, and a run that has continued as new", async () => {
    const id = createId();
    const labels = Array.from({ length: 12 }, (_, index) => `step-${index}`);
    const steps = labels.map((label) => createStep(id, label));
    const run = await startCalls(
      client,
      "parent",
      ...steps.slice(0, 5),
      createDelegation("helper", ...steps.slice(5, 7)),
      ...steps.slice(7),
    );
    const events = await collectEvents(run, "tool.started");
    expect(new Set(events.map(({ cursor }) => cursor.split(".")[0])).size).toBeGreaterThan(1);
    const subRun = client.run(events.find(({ subRunId }) => subRunId)!.subRunId);
    await expect(subRun.compensate()).rejects.toMatchObject({
      code: "conflict",
      message: expect.stringContaining(run.id),
    });
    await run.compensate();
    expect(listUndone(id)).toEqual(labels.toReversed());
  });

  it("gets an edited call's final arguments and its own result", async () => {
    const id = createId();
    const run = await startCalls(client, "clerk", createStep(id, "a", "pay_approved"));
    await client.approvals.approve((await waitForApproval(run)).id, {
      user: finance,
      args: { id, cents: 7 },
      note: "Less.",
    });
    await run.result();
    await run.compensate();
    expect(getLog(id)[1]).toMatchObject({ args: { cents: 7 }, result: { transferId: 1 } });
  });

  it("frees a call's key and limits, but does not undo a duplicate's original", async () => {
    const id = createId();
    const [first, duplicate] = await Array.fromAsync({ length: 2 }, async () => {
      const run = await startCalls(client, "clerk", createStep(id, "a", "pay"));
      await run.result();
      return run;
    });
    expect((await duplicate.compensate()).undone).toEqual([]);
    await first.compensate();
    expect(await client.getKey("pay", id)).toMatchObject({ status: "free", releases: [{ reason: "compensated" }] });
    expect(await collectResults(await startCalls(client, "clerk", createStep(id, "a", "pay")))).toMatchObject([
      { content: '{"transferId":3}' },
    ]);
    expect(getLog(id)[2].ctx.idempotencyKey).not.toBe(getLog(id)[0].ctx.idempotencyKey);
  });

  it("makes a later call wait for a key whose write it is undoing, but not after a failure", async () => {
    const id = createId();
    const startPayment = () => startCalls(client, "clerk", createStep(id, "a", "pay"));
    const first = await startPayment();
    await first.result();
    const { promise, resolve } = Promise.withResolvers<void>();
    setScript(id, "refuse", () => promise);
    await expect(first.compensate()).rejects.toMatchObject({ code: "tool_error" });
    expect(await collectResults(await startPayment())).toMatchObject([{ duplicateOf: { runId: first.id } }]);
    await first.compensate({ wait: false });
    await waitForExecutions(id, 3);
    const later = await startPayment();
    await waitForKeyWait(later);
    expect((await client.getKey("pay", id)).status).toBe("compensating");
    resolve();
    expect(await collectResults(later)).toMatchObject([{ content: '{"transferId":4}' }]);
  });

  it("gets the value that `afterTool` has left, or none, and the call's idempotency key", async () => {
    const id = createId();
    const run = await startCalls(
      client,
      "redactor",
      ...["redacted", "replaced", "withheld"].map((label) => createStep(id, label)),
    );
    await run.result();
    await run.compensate();
    const undos = getLog(id).slice(3).reverse();
    expect(undos.map(({ result }) => result)).toEqual([{ hidden: 1 }, undefined, undefined]);
    expect(undos[0].ctx.originalIdempotencyKey).toBe(getLog(id)[0].ctx.idempotencyKey);
  });

  it("undoes the first call of a retried `invoke`, if only that was applied", async () => {
    const id = createId();
    setScript(id, "crash", "refuse");
    const args = [{ v: 1, agent: "reserve", invoked: true, input: { id, label: "a" } }];
    await temporalClient.workflow.start("perdureRun", { workflowId: id, taskQueue, args });
    const run = client.run(id);
    await expect(run.result()).rejects.toMatchObject({ code: "tool_error" });
    const [record] = (await run.describe()).inDoubtCalls;
    await run.retry();
    await client.approvals.approve((await waitForApproval(run)).id, { user: finance });
    await expect(run.result()).rejects.toMatchObject({ code: "tool_error" });
    await client.inDoubtCalls.resolve(record.id, { user: operator, outcome: "applied" });
    await run.compensate();
    expect(listUndone(id)).toEqual(["a"]);
  });

  it("leaves an in-doubt `compensate` to the roles that approved its call", async () => {
    const id = createId();
    setScript(id, () => {}, "crash");
    const run = await startCalls(client, "clerk", createStep(id, "a", "pay_approved"));
    await client.approvals.approve((await waitForApproval(run)).id, { user: finance });
    await run.result();
    const { runId } = await run.compensate().catch((error) => error);
    expect((await client.run(runId).describe()).inDoubtCalls).toMatchObject([{ roles: ["finance"] }]);
  });

  it("does not undo a later run that has the id of a deleted one", async () => {
    const id = createId();
    setScript(id, "crash");
    const startRun = () => client.start("clerk", { turns: [[createStep(id, "a")]] }, { id });
    const run = await startRun();
    const [record] = (await run.result()).inDoubtCalls;
    const { runId } = await run.compensate({ wait: false });
    await waitForCompensation(run, "waiting");
    await deleteRun(id);
    await (await startRun()).result();
    await client.inDoubtCalls.resolve(record.id, { user: operator, outcome: "applied" });
    await expect(client.run(runId).result()).rejects.toThrow("retention");
    expect(listUndone(id)).toEqual([]);
  });

  it("stops at a failure, and continues from there when it is called again", async () => {
    const id = createId();
    const run = await runSteps(id, ["a", "b", "c"]);
    setScript(id, () => {}, "refuse");
    await expect(run.compensate()).rejects.toMatchObject({
      code: "tool_error",
      message: expect.stringContaining("The bank refused it."),
    });
    expect((await run.describe()).compensation).toMatchObject({
      status: "failed",
      undone: [{ callId: "call-3-1" }],
      notUndone: [
        { callId: "call-2-1", reason: "failed" },
        { callId: "call-1-1", reason: "pending" },
      ],
    });
    await waitUntilPassing(() =>
      expect(notifications).toContainEqual(
        expect.objectContaining({ type: "compensation.failed", targetRunId: run.id }),
      ),
    );
    expect(await run.compensate()).toMatchObject({ status: "completed", notUndone: [], error: undefined });
    expect(listUndone(id)).toEqual(["c", "b", "b", "a"]);
  });

  it.each([
    ["applied", ["b", "a"]],
    ["not_applied", ["b", "b", "a"]],
  ] as const)(
    "repeats an in-doubt `compensate` only if it is resolved as not applied: %s",
    async (outcome, expected) => {
      const id = createId();
      const run = await runSteps(id, ["a", "b"]);
      setScript(id, "crash");
      await expect(run.compensate()).rejects.toMatchObject({ message: expect.stringContaining("in doubt") });
      const { runId } = await run.compensate({ wait: false });
      await waitForCompensation(run, "waiting");
      const [record] = (await client.run(runId).describe()).inDoubtCalls;
      expect(record).toMatchObject({ tool: "reserve.compensate", agent: "clerk" });
      await client.inDoubtCalls.resolve(record.id, { user: operator, outcome });
      expect((await run.compensate()).undone).toHaveLength(2);
      expect(listUndone(id)).toEqual(expected);
    },
  );

  it.each([
    ["applied", ["b", "a"]],
    ["not_applied", ["a"]],
  ] as const)("undoes nothing until an in-doubt call is resolved: %s", async (outcome, expected) => {
    const id = createId();
    setScript(id, () => {}, "crash");
    const run = await runSteps(id, ["a", "b"]);
    const compensating = run.compensate();
    await waitForCompensation(run, "waiting");
    expect(listUndone(id)).toEqual([]);
    const [record] = (await run.result()).inDoubtCalls;
    await client.inDoubtCalls.resolve(record.id, {
      user: operator,
      outcome,
      result: outcome === "applied" ? { transferId: 9 } : undefined,
    });
    expect((await compensating).notUndone).toEqual([]);
    expect(listUndone(id)).toEqual(expected);
    expect(getLog(id)[2].result).toEqual({ transferId: outcome === "applied" ? 9 : 1 });
  });

  it("works on a terminated run, whose call in flight it waits for", async () => {
    const id = createId();
    const { promise, resolve } = Promise.withResolvers<void>();
    setScript(
      id,
      () => {},
      () => promise,
    );
    const run = await startCalls(client, "clerk", createStep(id, "a"), createStep(id, "b"));
    await waitForExecutions(id, 2);
    await expect(run.compensate()).rejects.toMatchObject({ code: "conflict" });
    await terminateRun(run);
    const compensating = run.compensate();
    await waitForCompensation(run, "waiting");
    resolve();
    await compensating;
    expect(listUndone(id)).toEqual(["b", "a"]);
  });

  it("continues a compensation that was terminated, without repeating its call in flight", async () => {
    const id = createId();
    const run = await runSteps(id, ["a", "b"]);
    const { promise, resolve } = Promise.withResolvers<void>();
    setScript(id, () => promise);
    const { runId } = await run.compensate({ wait: false });
    await waitForExecutions(id, 3);
    await terminateRun({ id: runId });
    resolve();
    await run.compensate();
    expect(listUndone(id)).toEqual(["b", "a"]);
  });

  it("makes a failed run impossible to retry, alone or with its job", async () => {
    const id = createId();
    const job = await client.batch("clerk", [
      { input: { turns: [[createStep(id, "a")], [createFailingCall()], [createStep(id, "b")]] } },
    ]);
    await job.ended();
    const run = client.run(`${job.id}.0`);
    const { runId } = await run.compensate();
    const conflict = { code: "conflict", message: expect.stringContaining("compensation") };
    await expect(run.retry()).rejects.toMatchObject(conflict);
    await expect(client.run(runId).retry()).rejects.toMatchObject(conflict);
    await job.retryFailed();
    expect((await job.ended()).progress).toMatchObject({ failed: 1 });
    expect(getLog(id).map(({ args }) => args.label)).toEqual(["a", "a"]);
    expect((await run.describe()).compensation.status).toBe("completed");
  });

  it("refuses, and undoes nothing, if part of the history has been deleted", async () => {
    const id = createId();
    const run = await startCalls(
      client,
      "parent",
      createDelegation("helper", createStep(id, "a")),
      createStep(id, "b"),
    );
    await run.result();
    await deleteRun(`${run.id}.call-1-1`);
    await expect(run.compensate()).rejects.toMatchObject({
      code: "not_found",
      message: expect.stringContaining("retention"),
    });
    expect([listUndone(id), (await run.describe()).compensation]).toEqual([[], undefined]);
  });
});

describe.concurrent("compensateOn", { timeout: 120_000 }, () => {
  it('"failed" undoes a failed run', async () => {
    const id = createId();
    const run = await startCalls(
      client,
      "automatic",
      createStep(id, "a"),
      createDelegation("helper", createStep(id, "b"), createFailingCall()),
    );
    await expect(run.result()).rejects.toMatchObject({ code: "tool_error" });
    await expect(run.retry()).rejects.toMatchObject({ code: "conflict" });
    expect(await run.compensate()).toMatchObject({ reason: "failed" });
    expect(listUndone(id)).toEqual(["b", "a"]);
  });

  it("makes a run that is started in place of a failed one wait, and write again", async () => {
    const id = createId();
    const { promise, resolve } = Promise.withResolvers<void>();
    setScript(
      id,
      () => {},
      () => promise,
    );
    const failed = await startCalls(
      client,
      "automatic",
      createDelegation("helper", createStep(id, "a", "pay")),
      createFailingCall(),
    );
    await expect(failed.result()).rejects.toMatchObject({ code: "tool_error" });
    expect((await client.getKey(tools[2], id)).status).toBe("compensating");
    const run = await startCalls(client, "automatic", createStep(id, "a", "pay"));
    resolve();
    expect(await collectResults(run)).toMatchObject([{ content: '{"transferId":3}' }]);
  });

  it('"cancelled" undoes a cancelled run, but not one that completes after a denial', async () => {
    const [cancelled, denied] = await Array.fromAsync([createId(), createId()], async (id) => {
      const run = await startCalls(client, "automatic", createStep(id, "a"), createStep(id, "b", "pay_approved"));
      return { id, run, approval: await waitForApproval(run) };
    });
    await client.approvals.deny(denied.approval.id, { user: finance });
    await cancelled.run.cancel();
    await denied.run.result();
    expect(await waitForCompensation(cancelled.run)).toMatchObject({ reason: "cancelled" });
    expect([listUndone(cancelled.id), (await denied.run.describe()).compensation]).toEqual([["a"], undefined]);
  });

  it.each(["its own", "a sub-agent's"])(
    '"denied" cancels and undoes a run when %s approval is denied',
    async (owner) => {
      const id = createId();
      const payment = createStep(id, "b", "pay_approved");
      const second = owner === "its own" ? payment : createDelegation("helper", payment, createStep(id, "never"));
      const run = await startCalls(client, "strict", createStep(id, "a"), second, createStep(id, "never"));
      await client.approvals.deny((await waitForApproval(run)).id, { user: finance });
      await expect(run.result()).rejects.toMatchObject({ code: "cancelled" });
      expect(await waitForCompensation(run)).toMatchObject({ reason: "denied" });
      expect((await run.describe()).status).toBe("cancelled");
      expect(getLog(id).map(({ args }) => args.label)).toEqual(["a", "a"]);
    },
  );

  it('"denied" also applies when the request expires', async ({ onTestFinished }) => {
    const engine = await createTestEngine({ agents });
    onTestFinished(engine.stop);
    const id = createId();
    const run = await startCalls(engine.client, "strict", createStep(id, "a"), createStep(id, "b", "pay_approved"));
    await waitForApproval(run);
    await engine.advanceTime("2 days");
    await waitForCompensation(run);
    expect(listUndone(id)).toEqual(["a"]);
  });

  it("of a sub-agent undoes its calls once, even if its root is compensated too", async () => {
    const id = createId();
    setScript(
      id,
      () => {},
      () => {},
      "refuse",
    );
    const run = await startCalls(
      client,
      "parent",
      createStep(id, "a"),
      createDelegation("careful_helper", createStep(id, "b"), createFailingCall()),
    );
    await expect(run.result()).rejects.toMatchObject({ code: "tool_error" });
    await waitForCompensation(client.run(`${run.id}.call-2-1`), "failed");
    await run.compensate();
    expect(listUndone(id)).toEqual(["b", "b", "a"]);
  });
});
