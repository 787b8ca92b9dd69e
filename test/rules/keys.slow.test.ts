import { afterAll, describe, expect, it } from "vitest";
import { collectEvents, createTestEngine } from "../support/engine.js";
import { temporalClient } from "../support/temporal-client.js";
import { poll } from "../waits/support.js";
import {
  collectResults,
  createCall,
  createCaller,
  createId,
  createWriteTool,
  finance,
  getLog,
  getShownResults,
  operator,
  setScript,
  startCalls,
  terminateRun,
  waitForApproval,
  waitForExecutions,
  waitForKeyWait,
  waitUntilPassing,
} from "./support.js";

const key = ({ id }) => id;
const pay = createWriteTool("pay", { key });
const tools = [
  pay,
  createWriteTool("pay_approved", { key, approval: { roles: ["finance"], editable: true } }),
  createWriteTool("pay_idempotent", { key, effect: "idempotent", retry: { attempts: 2, delay: 0 } }),
  createWriteTool("pay_verified", { key, verify: () => ({ outcome: "applied", result: { transferId: "found" } }) }),
  createWriteTool("pay_late", { key, timeout: "200ms" }),
  createWriteTool("pay_by_label", {
    key: ({ label }) => (label === "throw" ? label.missing.field : JSON.parse(label)),
  }),
  poll,
];
const payer = createCaller("payer", tools);
const agents = [
  payer,
  createCaller("parent", [payer]),
  createCaller("redactor", [pay], { afterTool: (_call, { content }) => content.replace("transferId", "hidden") }),
  createCaller("faulty_hook", [pay], { afterTool: ({ missing }) => missing.field }),
];
const { client, stop } = await createTestEngine({ agents, rolloverEvents: 40 });
afterAll(stop);

const startPayment = (id: string, name = "pay", args = {}) =>
  startCalls(client, "payer", createCall(name, { id, ...args }));
const runPayment = async (...args: Parameters<typeof startPayment>) =>
  (await collectResults(await startPayment(...args)))[0];

/** Starts a payment whose body blocks until `finish` is called. */
async function startBlockedPayment(id: string, name = "pay") {
  const { promise, resolve: finish } = Promise.withResolvers<void>();
  setScript(id, () => promise);
  const run = await startPayment(id, name);
  await waitForExecutions(id, 1);
  return { run, finish };
}

describe.concurrent("a tool's key", { timeout: 120_000 }, () => {
  it("lets one of many concurrent calls run, and gives the others its result", async () => {
    const id = createId();
    const runs = await Promise.all(Array.from({ length: 8 }, () => startPayment(id)));
    const results = (await Promise.all(runs.map(collectResults))).flat();
    const first = results.find(({ duplicateOf }) => !duplicateOf)!;
    expect(getLog(id)).toHaveLength(1);
    expect(results).toMatchObject(Array(8).fill({ status: "ok", content: '{"transferId":1}', json: true }));
    const duplicates = results.filter((result) => result !== first);
    expect(duplicates).toMatchObject(Array(7).fill({ duplicateOf: { runId: first.runId, callId: first.callId } }));
    const duplicateRun = client.run(duplicates[0]!.runId);
    expect((await getShownResults(duplicateRun))[0]).toMatch(/already done.*"transferId":1/s);
    expect(await collectEvents(duplicateRun, "tool.started")).toEqual([]);
    expect(await client.getKey("pay", id)).toMatchObject({
      status: "used",
      holder: { runId: first.runId },
      result: { transferId: 1 },
    });
  });

  it("blocks a call with other arguments, and names the difference", async () => {
    const id = createId();
    await runPayment(id);
    expect(await runPayment(id, "pay", { cents: 100 })).toMatchObject({ status: "ok", duplicateOf: {} });
    const content = expect.stringContaining("cents was 100 and is now 250");
    expect(await runPayment(id, "pay", { cents: 250 })).toMatchObject({ status: "blocked", content });
    expect(getLog(id)).toHaveLength(1);
  });

  it("is separate for each tool", async () => {
    const id = createId();
    await Promise.all([runPayment(id), runPayment(id, "pay_idempotent")]);
    expect(new Set(getLog(id).map(({ ctx }) => ctx.idempotencyKey)).size).toBe(2);
  });

  it("is free again, with the same idempotency key, after a call that had no effect", async () => {
    const id = createId();
    setScript(id, "refuse");
    expect([await runPayment(id), await runPayment(id)]).toMatchObject([{ status: "error" }, { status: "ok" }]);
    const [first, second] = getLog(id);
    expect(second.ctx.idempotencyKey).toBe(first.ctx.idempotencyKey);
  });

  it("asks nobody to approve a duplicate, and passes to a waiting call after a denial", async () => {
    const id = createId();
    const denied = await startPayment(id, "pay_approved");
    const approval = await waitForApproval(denied);
    const second = await startPayment(id, "pay_approved");
    await waitForKeyWait(second);
    const third = await startPayment(id, "pay_approved");
    await waitForKeyWait(third);
    expect(await second.describe()).toMatchObject({
      status: "waiting",
      approvals: [],
      waits: [{ keys: [id], holder: { runId: denied.id } }],
    });
    expect(await client.getKey("pay_approved", id)).toMatchObject({
      status: "held",
      waiters: [{ runId: second.id }, { runId: third.id }],
    });
    await client.approvals.deny(approval.id, { user: finance });
    await client.approvals.approve((await waitForApproval(second)).id, { user: finance });
    expect(await collectResults(third)).toMatchObject([{ status: "ok", duplicateOf: { runId: second.id } }]);
    expect(await collectEvents(third, "approval.requested")).toEqual([]);
    expect(await collectEvents(second, "tool.started")).toHaveLength(1);
    expect(getLog(id)).toHaveLength(1);
  });

  it("follows an edit to another key, and frees the first", async () => {
    const [proposed, paid] = [createId(), createId()];
    const first = await startPayment(paid, "pay_approved");
    await client.approvals.approve((await waitForApproval(first)).id, { user: finance });
    await first.result();
    const run = await startPayment(proposed, "pay_approved");
    await client.approvals.approve((await waitForApproval(run)).id, { user: finance, args: { id: paid, cents: 100 } });
    expect(await collectResults(run)).toMatchObject([{ status: "ok", duplicateOf: { runId: first.id } }]);
    expect(getLog(paid)).toHaveLength(1);
    expect((await client.getKey("pay_approved", proposed)).status).toBe("free");
  });

  it("keeps an edited call's final arguments, and its result without the note on the edit", async () => {
    const id = createId();
    const run = await startPayment(id, "pay_approved");
    await client.approvals.approve((await waitForApproval(run)).id, { user: finance, args: { id, cents: 80 } });
    await run.result();
    expect(await runPayment(id, "pay_approved")).toMatchObject({ status: "blocked" });
    expect(await runPayment(id, "pay_approved", { cents: 80 })).toMatchObject({
      content: '{"transferId":1}',
      json: true,
    });
  });

  it.each([
    ["applied", { status: "ok", content: "Found.", duplicateOf: {} }, 1],
    ["not_applied", { status: "ok", content: '{"transferId":2}' }, 2],
  ] as const)(
    "is held by an in-doubt call, also after its run has ended, until it is %s",
    async (outcome, expected, count) => {
      const id = createId();
      setScript(id, "crash");
      const [record] = (await (await startPayment(id)).result()).inDoubtCalls;
      const second = await startPayment(id);
      await waitForKeyWait(second);
      await waitUntilPassing(async () =>
        expect(await client.getKey("pay", id)).toMatchObject({ status: "in_doubt", holder: { inDoubtId: record.id } }),
      );
      expect(record.idempotencyKey).toBe(getLog(id)[0].ctx.idempotencyKey);
      await expect(client.releaseKey("pay", id, { user: operator })).rejects.toMatchObject({
        code: "conflict",
        message: expect.stringContaining(record.id),
      });
      await client.inDoubtCalls.resolve(record.id, {
        user: operator,
        outcome,
        result: outcome === "applied" ? "Found." : undefined,
      });
      expect(await collectResults(second)).toMatchObject([expected]);
      expect(getLog(id)).toHaveLength(count);
    },
  );

  it.each([
    ["pay", ["isError"]],
    ["pay_idempotent", ["crash", "refuse"]],
  ])("is in doubt after a failure that may have had an effect: %s %j", async (name, steps) => {
    const id = createId();
    setScript(id, ...steps);
    expect(await runPayment(id, name)).toMatchObject({ status: "error", doubtful: true });
    await waitUntilPassing(async () => expect((await client.getKey(name, id)).status).toBe("in_doubt"));
  });

  it("is used by a call that `verify` finds, and by one whose `afterTool` fails", async () => {
    const [verified, withheld] = [createId(), createId()];
    setScript(verified, "crash");
    await runPayment(verified, "pay_verified");
    expect(await runPayment(verified, "pay_verified")).toMatchObject({
      content: '{"transferId":"found"}',
      duplicateOf: {},
    });
    const run = await startCalls(client, "faulty_hook", createCall("pay", { id: withheld }));
    expect(await collectResults(run)).toMatchObject([{ status: "error" }]);
    expect(await runPayment(withheld)).toMatchObject({ status: "ok", duplicateOf: { runId: run.id } });
    expect([getLog(verified).length, getLog(withheld).length]).toEqual([1, 1]);
  });

  it("passes a duplicate's result through its own agent's `afterTool`", async () => {
    const id = createId();
    await runPayment(id);
    const run = await startCalls(client, "redactor", createCall("pay", { id }));
    expect(await collectResults(run)).toMatchObject([{ content: '{"hidden":1}', duplicateOf: {} }]);
  });

  it("is used after all if a late result overturns a resolution", async () => {
    const id = createId();
    const { run, finish } = await startBlockedPayment(id, "pay_late");
    const [record] = (await run.result()).inDoubtCalls;
    await client.inDoubtCalls.resolve(record.id, { user: operator, outcome: "not_applied" });
    await waitUntilPassing(async () => expect((await client.getKey("pay_late", id)).status).toBe("free"));
    finish();
    await waitUntilPassing(async () => expect((await client.getKey("pay_late", id)).status).toBe("used"));
    expect(await runPayment(id, "pay_late")).toMatchObject({
      content: '{"transferId":1}',
      duplicateOf: { runId: run.id },
    });
  });

  it("is held while its call waits for an event", async () => {
    const id = createId();
    setScript(id, "wait");
    const first = await startPayment(id);
    await waitForExecutions(id, 1);
    const second = await startPayment(id);
    await waitForKeyWait(second);
    await client.sendEvent(id, "Confirmed.");
    expect(await collectResults(second)).toMatchObject([
      { content: expect.stringContaining("Confirmed."), duplicateOf: { runId: first.id } },
    ]);
  });

  it("does not deadlock two runs that take two keys in opposite order", async () => {
    const ids = [createId(), createId()];
    const calls = ids.map((id) => createCall("pay", { id }));
    const runs = await Promise.all([calls, calls.toReversed()].map((turn) => startCalls(client, "payer", turn)));
    expect((await Promise.all(runs.map(collectResults))).flat()).toMatchObject(Array(4).fill({ status: "ok" }));
    expect(ids.map((id) => getLog(id).length)).toEqual([1, 1]);
  });

  it("is freed by a cancelled holder, and skips a cancelled or terminated waiter", async () => {
    const id = createId();
    const holder = await startPayment(id, "pay_approved");
    await waitForApproval(holder);
    const waiters = await Array.fromAsync({ length: 3 }, async () => {
      const run = await startPayment(id, "pay_approved");
      await waitForKeyWait(run);
      return run;
    });
    await waiters[0].cancel();
    await terminateRun(waiters[1]);
    await holder.cancel();
    await waitForApproval(waiters[2]);
    expect(await collectResults(waiters[0])).toMatchObject([{ status: "cancelled" }]);
  });

  it.each(["claimReply", "queueReply"])("lets a cancelled run end after a %s that it does not know", async (signal) => {
    const id = createId();
    const { run, finish } = await startBlockedPayment(id);
    await run.cancel();
    const handle = temporalClient.workflow.getHandle(run.id);
    await waitUntilPassing(async () => expect((await handle.describe()).raw.pendingWorkflowTask).toBeFalsy());
    await handle.signal(signal, { claimId: id, workflowId: id, status: "granted", subscriptionId: id, queueId: id });
    finish();
    await expect(run.result()).rejects.toMatchObject({ code: "cancelled" });
  });

  it("is freed if its holder is terminated before the write", async () => {
    const id = createId();
    const holder = await startPayment(id, "pay_approved");
    await waitForApproval(holder);
    await terminateRun(holder);
    await waitForApproval(await startPayment(id, "pay_approved"));
  });

  it("is in doubt if its holder is terminated during the write, until the worker reports the result", async () => {
    const id = createId();
    const { run, finish } = await startBlockedPayment(id);
    await terminateRun(run);
    const second = await startPayment(id);
    await waitUntilPassing(async () => expect((await client.getKey("pay", id)).status).toBe("in_doubt"));
    const record = await client.inDoubtCalls.get((await client.getKey("pay", id)).holder.inDoubtId);
    expect(record).toMatchObject({ runId: run.id, args: { id }, reason: expect.stringContaining("terminated") });
    finish();
    expect(await collectResults(second)).toMatchObject([{ status: "ok", duplicateOf: { runId: run.id } }]);
    expect(getLog(id)).toHaveLength(1);
  });

  it("is claimed again by a retry of a run that failed while its call waited", async () => {
    const [id, failingId] = [createId(), createId()];
    const failing = createCall("pay_idempotent", { id: failingId });
    setScript(failingId, "fatal");
    const run = await startCalls(client, "payer", [createCall("pay_approved", { id }), failing]);
    await expect(run.result()).rejects.toMatchObject({ code: "tool_error" });
    expect((await client.getKey("pay_approved", id)).status).toBe("free");
    const other = await startPayment(id, "pay_approved");
    await client.approvals.approve((await waitForApproval(other)).id, { user: finance });
    await other.result();
    await run.retry();
    await run.result();
    expect([getLog(id).length, getLog(failingId).length]).toEqual([1, 2]);
  });

  it("keeps a waiting call through continue-as-new", async () => {
    const id = createId();
    const { finish } = await startBlockedPayment(id);
    const run = await startCalls(client, "payer", [
      createCall("pay", { id }),
      createCall("poll", { count: 12, interval: 1000 }),
    ]);
    await waitUntilPassing(async () => {
      const events = await Array.fromAsync(run.events({ follow: false }));
      expect(events.some((event: any) => event.type === "tool.completed")).toBe(true);
      expect(new Set(events.map((event: any) => event.cursor.split(".")[0])).size).toBeGreaterThan(1);
    });
    await waitForKeyWait(run);
    finish();
    expect((await collectResults(run))[0]).toMatchObject({ status: "ok", duplicateOf: {} });
  });

  it("holds in a sub-agent", async () => {
    const id = createId();
    await runPayment(id);
    const task = JSON.stringify({ turns: [[createCall("pay", { id })]] });
    expect((await getShownResults(await startCalls(client, "parent", createCall("payer", { task }))))[0]).toContain(
      "already done",
    );
    expect(getLog(id)).toHaveLength(1);
  });

  it("frees a waiting item's batch slot", async () => {
    const [id, otherId] = [createId(), createId()];
    const { finish } = await startBlockedPayment(id);
    const items = [id, otherId].map((itemId) => ({ input: { turns: [[createCall("pay", { id: itemId })]] } }));
    const job = await client.batch("payer", items, { concurrency: 1 });
    await waitForExecutions(otherId, 1);
    finish();
    expect((await job.ended()).progress).toMatchObject({ completed: 2 });
  });

  it.each(["throw", '""', '"  "', "null", "{}", JSON.stringify("x".repeat(1001))])(
    "blocks the call if it is invalid (%#)",
    async (label) => {
      const id = createId();
      expect(await runPayment(id, "pay_by_label", { label })).toMatchObject({
        status: "blocked",
        error: { message: expect.any(String) },
      });
      expect(getLog(id)).toEqual([]);
    },
  );
});

describe.concurrent("releaseKey", { timeout: 120_000 }, () => {
  it("permits one more write, with a new idempotency key, and is in that call's trail", async () => {
    const id = createId();
    const { runId } = await runPayment(id);
    const options = { user: operator, note: "The first was returned." };
    await client.releaseKey("pay", id, options);
    await client.releaseKey("pay", id, options);
    const release = { ...options, runId, reason: "released" };
    expect(await client.getKey("pay", id)).toMatchObject({ status: "free", releases: [release] });
    const second = await startPayment(id);
    expect(await collectEvents(second, "key.claimed")).toMatchObject([{ key: id, release }]);
    expect(await runPayment(id)).toMatchObject({ duplicateOf: { runId: second.id } });
    expect(new Set(getLog(id).map(({ ctx }) => ctx.idempotencyKey)).size).toBe(2);
    await waitUntilPassing(async () =>
      expect(await Array.fromAsync(client.listKeys({ tool: "pay", status: "used" }))).toContainEqual(
        expect.objectContaining({ key: id }),
      ),
    );
  });

  it("refuses a key that is held or has not been used", async () => {
    const id = createId();
    await expect(client.releaseKey("pay", id, { user: operator })).rejects.toMatchObject({ code: "not_found" });
    await expect(client.releaseKey("pay", id, {} as any)).rejects.toMatchObject({ code: "invalid" });
    const { run, finish } = await startBlockedPayment(id);
    await expect(client.releaseKey("pay", id, { user: operator })).rejects.toMatchObject({
      code: "conflict",
      message: expect.stringContaining(run.id),
    });
    finish();
  });
});

it("frees a key after `keyTtl`, with a new idempotency key", async ({ onTestFinished }) => {
  const engine = await createTestEngine({
    agents: [createCaller("payer", [createWriteTool("pay", { key, keyTtl: "30 days" })])],
  });
  onTestFinished(engine.stop);
  const id = createId();
  const getCountAfter = async (duration: string) => {
    await engine.advanceTime(duration);
    await (await startCalls(engine.client, "payer", createCall("pay", { id }))).result();
    return new Set(getLog(id).map(({ ctx }) => ctx.idempotencyKey)).size;
  };
  expect([await getCountAfter("1s"), await getCountAfter("29 days"), await getCountAfter("2 days")]).toEqual([1, 1, 2]);
}, 120_000);
