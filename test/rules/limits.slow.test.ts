import { afterAll, describe, expect, it } from "vitest";
import { collectEvents, createTestEngine } from "../support/engine.js";
import {
  collectResults,
  createCall,
  createCaller,
  createId,
  createWriteTool,
  finance,
  getLog,
  manager,
  operator,
  setScript,
  startCalls,
  terminateRun,
  waitForApproval,
  waitForExecutions,
  waitUntilPassing,
} from "./support.js";

const daily = { name: "daily", key: ({ id }) => id, amount: ({ cents }) => cents, max: 200, period: "1 day" };
const approval = { roles: ["finance"], editable: true };
const tools = [
  createWriteTool("refund", { limits: [daily] }),
  createWriteTool("credit", { limits: [daily] }),
  createWriteTool("refund_over", { limits: [{ ...daily, approval }] }),
  createWriteTool("refund_approved", { limits: [daily], approval: { roles: ["manager"], editable: true } }),
  createWriteTool("refund_both", { limits: [{ ...daily, approval }], approval: { roles: ["manager"] } }),
  createWriteTool("refund_twice", {
    limits: [
      { ...daily, approval },
      { name: "count", key: daily.key, max: 2, period: "1 day" },
    ],
  }),
  createWriteTool("refund_dollars", { limits: [{ ...daily, name: "dollars", max: 0.3 }] }),
  createWriteTool("refund_by_label", {
    limits: [
      {
        ...daily,
        amount: ({ label }) =>
          ({ nan: Number.NaN, negative: -1, text: "5", infinite: Infinity })[label] ?? label.missing.field,
      },
    ],
  }),
  createWriteTool("refund_idempotent", { limits: [daily], effect: "idempotent", retry: { attempts: 2, delay: 0 } }),
  createWriteTool("refund_rechecked", {
    limits: [daily],
    effect: "idempotent",
    approval: ({ id }) => ({ editable: true, evidence: getLog(id).length }),
  }),
  createWriteTool("lookup", { effect: "read", limits: [{ name: "lookups", max: 2, period: "1 day" }] }),
];
const agents = [createCaller("refunder", tools)];
const { client, stop } = await createTestEngine({ agents });
afterAll(stop);

const startRefund = (id: string, cents: number, name = "refund", args = {}) =>
  startCalls(client, "refunder", createCall(name, { id, cents, ...args }));
const runRefund = async (...args: Parameters<typeof startRefund>) =>
  (await collectResults(await startRefund(...args)))[0]!;
const getUsed = async (id: string) => (await client.getLimit("daily", id)).used;
const listAmounts = (id: string) => getLog(id).map(({ args }) => args.cents);

describe.concurrent("a limit", { timeout: 120_000 }, () => {
  it("lets concurrent runs of all tools that share it reach `max`, and no further", async () => {
    const [id, otherId] = [createId(), createId()];
    const results = await Promise.all(
      Array.from({ length: 10 }, (_, index) => runRefund(id, 49, index % 2 ? "refund" : "credit")),
    );
    expect(listAmounts(id)).toEqual([49, 49, 49, 49]);
    const blocked = results.filter(({ status }) => status === "blocked");
    expect(blocked).toMatchObject(
      Array(6).fill({ content: expect.stringMatching(/"daily".*196 of 200 per 1 day.*needs 49/) }),
    );
    expect(await collectEvents(client.run(blocked[0]!.runId), "limit.exceeded")).toMatchObject([
      { limit: { key: id, used: 196, amount: 49 } },
    ]);
    expect(await collectEvents(client.run(blocked[0]!.runId), "tool.started")).toEqual([]);
    expect([await runRefund(id, 4), await runRefund(otherId, 200)]).toMatchObject([{ status: "ok" }, { status: "ok" }]);
    const expected = { name: "daily", key: id, used: 200, max: 200, period: 86_400_000, reservations: [] };
    expect(await client.getLimit("daily", id)).toEqual(expected);
    await waitUntilPassing(async () =>
      expect(await Array.fromAsync(client.listLimits({ name: "daily" }))).toContainEqual(expected),
    );
  });

  it("counts the calls of one turn, reads too, as 1 each by default", async () => {
    const run = await startCalls(
      client,
      "refunder",
      [1, 2, 3].map((cents) => createCall("lookup", { id: createId(), cents })),
    );
    expect((await collectResults(run)).map(({ status }) => status).sort()).toEqual(["blocked", "ok", "ok"]);
  });

  it("adds fractions as decimals", async () => {
    const id = createId();
    await Array.fromAsync([0.1, 0.2, 0.01], (cents) => runRefund(id, cents, "refund_dollars"));
    expect(listAmounts(id)).toEqual([0.1, 0.2]);
  });

  it("releases the amount of a call that had no effect, and keeps that of an in-doubt call until it is resolved", async () => {
    const id = createId();
    setScript(id, "refuse", "crash");
    await runRefund(id, 200);
    expect(await getUsed(id)).toBe(0);
    const [record] = (await (await startRefund(id, 150)).result()).inDoubtCalls;
    expect(await runRefund(id, 100)).toMatchObject({ status: "blocked" });
    await client.inDoubtCalls.resolve(record.id, { user: operator, outcome: "not_applied" });
    await waitUntilPassing(async () => expect(await getUsed(id)).toBe(0));
  });

  it("asks for approval to exceed `max`, reserves nothing meanwhile, and then counts the amount", async () => {
    const id = createId();
    await runRefund(id, 150);
    const [approved, denied] = [await startRefund(id, 100, "refund_over"), await startRefund(id, 60, "refund_over")];
    const request = await waitForApproval(approved);
    expect(request).toMatchObject({
      limit: { name: "daily", used: 150, amount: 100, max: 200 },
      policy: { roles: ["finance"], summary: expect.stringContaining("150 of 200") },
    });
    await client.approvals.deny((await waitForApproval(denied)).id, { user: finance });
    expect(await runRefund(id, 50)).toMatchObject({ status: "ok" });
    await client.approvals.approve(request.id, { user: finance });
    expect(await collectEvents(approved, "tool.started")).toMatchObject([{ approvedBy: [finance] }]);
    expect([listAmounts(id), await getUsed(id)]).toEqual([[150, 50, 100], 300]);
  });

  it("is judged on the arguments after an edit", async () => {
    const id = createId();
    const runEdited = async (cents: number, editedCents: number) => {
      const run = await startRefund(id, cents, "refund_approved");
      await client.approvals.approve((await waitForApproval(run)).id, {
        user: manager,
        args: { id, cents: editedCents },
      });
      return (await collectResults(run))[0]!.status;
    };
    expect([await runEdited(10, 500), await runEdited(500, 120)]).toEqual(["blocked", "ok"]);
    expect(await getUsed(id)).toBe(120);
  });

  it("needs its own approval after the tool's, and again after an edit that raises the amount", async () => {
    const id = createId();
    const run = await startRefund(id, 300, "refund_both");
    await client.approvals.approve((await waitForApproval(run)).id, { user: manager });
    const request = await waitForApproval(run, ({ limit }) => limit);
    await expect(client.approvals.approve(request.id, { user: manager })).rejects.toMatchObject({ code: "forbidden" });
    const { approvalId, status } = await client.approvals.approve(request.id, {
      user: finance,
      args: { id, cents: 900 },
      wait: "60s",
    });
    expect([status, (await client.approvals.get(approvalId)).limit]).toEqual(["counted", undefined]);
    await client.approvals.approve(approvalId, { user: manager });
    const second = await waitForApproval(run, ({ limit }) => limit?.amount === 900);
    expect(listAmounts(id)).toEqual([]);
    await client.approvals.approve(second.id, { user: finance });
    await run.result();
    expect(listAmounts(id)).toEqual([900]);
  });

  it("cannot be passed by an edit after an attempt that may have taken effect", async () => {
    const id = createId();
    setScript(id, "crash");
    const run = await startRefund(id, 100, "refund_rechecked");
    await client.approvals.approve((await waitForApproval(run)).id, { user: manager });
    const reopened = await waitForApproval(run, ({ replaces }) => replaces);
    const edit = client.approvals.approve(reopened.id, { user: manager, args: { id, cents: 9999 }, wait: "60s" });
    await expect(edit).rejects.toMatchObject({ code: "invalid_args" });
  });

  it.each([
    [false, [150, 150, 150]],
    [true, [150, 150, 200]],
  ])(
    "counts a retried run's in-doubt call once, and judges it again if it was refunded: %s",
    async (isRefunded, expected) => {
      const id = createId();
      setScript(id, "crash", "fatal");
      const run = await startRefund(id, 150, "refund_idempotent");
      await expect(run.result()).rejects.toMatchObject({ code: "tool_error" });
      if (isRefunded) {
        await client.inDoubtCalls.resolve((await run.describe()).inDoubtCalls[0].id, {
          user: operator,
          outcome: "not_applied",
        });
        await waitUntilPassing(async () => expect(await getUsed(id)).toBe(0));
        await runRefund(id, 200);
      }
      await run.retry();
      if (!isRefunded) await client.approvals.approve((await waitForApproval(run)).id, { user: operator });
      await run.result();
      expect([listAmounts(id), await getUsed(id)]).toEqual([expected, expected.at(-1)]);
    },
  );

  it("is reserved together with a call's other limits, or not at all", async () => {
    const id = createId();
    const results = await Array.fromAsync([10, 10, 10, 500], (cents) => runRefund(id, cents, "refund_twice"));
    expect(results.map(({ status }) => status)).toEqual(["ok", "ok", "blocked", "blocked"]);
    expect([await getUsed(id), (await client.getLimit("count", id)).used]).toEqual([20, 2]);
  });

  it.each(["throw", "nan", "negative", "text", "infinite"])(
    "blocks a call whose amount is invalid: %s",
    async (label) => {
      const id = createId();
      expect(await runRefund(id, 1, "refund_by_label", { label })).toMatchObject({ status: "blocked" });
      expect(getLog(id)).toEqual([]);
    },
  );
});

describe.concurrent("a limit's period", { timeout: 120_000 }, () => {
  async function startClockedEngine(onTestFinished) {
    const engine = await createTestEngine({ agents });
    onTestFinished(engine.stop);
    const id = createId();
    const start = (cents: number) => startCalls(engine.client, "refunder", createCall("refund", { id, cents }));
    const getStatus = async (cents: number) => (await collectResults(await start(cents)))[0]!.status;
    return { ...engine, id, start, getStatus };
  }

  it("slides", async ({ onTestFinished }) => {
    const { advanceTime, getStatus } = await startClockedEngine(onTestFinished);
    await getStatus(120);
    await advanceTime("13 hours");
    expect([await getStatus(80), await getStatus(1)]).toEqual(["ok", "blocked"]);
    await advanceTime("13 hours");
    expect([await getStatus(121), await getStatus(120)]).toEqual(["blocked", "ok"]);
  });

  it("starts when the body has run, even if the call then waits", async ({ onTestFinished }) => {
    const { advanceTime, getStatus, start, id, client } = await startClockedEngine(onTestFinished);
    setScript(id, "wait");
    const run = await start(200);
    await waitUntilPassing(async () => expect((await run.describe()).waits).toHaveLength(1));
    expect(await getStatus(1)).toBe("blocked");
    await advanceTime("25 hours");
    await client.sendEvent(id);
    await run.result();
    expect(await getStatus(200)).toBe("ok");
  });

  it("starts for a terminated run's call once the limit notices", async ({ onTestFinished }) => {
    const { advanceTime, start, id, client } = await startClockedEngine(onTestFinished);
    const { promise, resolve } = Promise.withResolvers<void>();
    setScript(id, () => promise);
    const run = await start(200);
    await waitForExecutions(id, 1);
    expect((await client.getLimit("daily", id)).reservations).toMatchObject([{ runId: run.id, amount: 200 }]);
    await terminateRun(run);
    resolve();
    await advanceTime("2 minutes");
    await waitUntilPassing(async () =>
      expect(await client.getLimit("daily", id)).toMatchObject({ used: 200, reservations: [] }),
    );
  });
});
