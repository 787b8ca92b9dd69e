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
  getShownResults,
  manager,
  startCalls,
  waitForApproval,
  waitUntilPassing,
} from "./support.js";

const stages = [{ roles: ["manager"] }, { roles: ["finance"], quorum: 2 }, { roles: ["cfo"] }];
const ibans = new Map<string, unknown>();
const getEvidence = async (id: string) => ({ iban: (ibans.get(id) as any).toString() });
const tools = [
  createWriteTool("pay_staged", { approval: { stages, editable: true } }),
  createWriteTool("pay_checked", {
    approval: async ({ id }) => ({ stages: stages.slice(0, 1), editable: true, evidence: await getEvidence(id) }),
  }),
  createWriteTool("pay_optional", { approval: ({ id }) => ({ evidence: ibans.get(id) }) }),
  createWriteTool("pay_unawaited", { approval: ({ id }) => ({ evidence: { iban: Promise.resolve(id) } }) }),
];
const advances: any[] = [];
const on = { "approval.advanced": (event) => void advances.push(event) };
const { client, stop } = await createTestEngine({ agents: [createCaller("payer", tools, { on })] });
afterAll(stop);

const secondFinance = { id: "finance-2", roles: ["finance"] };
const cfo = { id: "cfo-1", roles: ["cfo"] };

async function startRequest(name: string, id = createId()) {
  const run = await startCalls(client, "payer", createCall(name, { id }));
  return { id, run, approval: await waitForApproval(run) };
}

const approve = (approvalId: string, user, options = {}) =>
  client.approvals.approve(approvalId, { user, wait: "60s", ...options });
const expectForbidden = (vote: Promise<unknown>, text: string) =>
  expect(vote).rejects.toMatchObject({ code: "forbidden", message: expect.stringContaining(text) });

describe.concurrent("approval stages", { timeout: 120_000 }, () => {
  it("are approved in order, each by its own roles", async () => {
    const { id, run, approval } = await startRequest("pay_staged");
    const isListedFor = async (role: string) =>
      (await Array.fromAsync(client.approvals.list({ runId: run.id, role }))).length > 0;
    expect([approval.stage, await isListedFor("manager"), await isListedFor("finance")]).toEqual([
      { number: 1, count: 3 },
      true,
      false,
    ]);
    await expectForbidden(approve(approval.id, cfo), "stage 1 of 3, which needs manager");
    for (const _ of [1, 2]) expect((await approve(approval.id, manager)).status).toBe("counted");
    await expectForbidden(approve(approval.id, { id: "manager-2", roles: ["manager"] }), "stage 2 of 3");
    await approve(approval.id, finance);
    await approve(approval.id, finance);
    expect((await client.approvals.get(approval.id)).stage).toEqual({ number: 2, count: 3 });
    expect([await isListedFor("manager"), await isListedFor("finance")]).toEqual([false, true]);
    await approve(approval.id, secondFinance);
    expect(getLog(id)).toEqual([]);
    expect((await approve(approval.id, cfo)).status).toBe("approved");
    expect((await collectEvents(run, "approval.voted")).map(({ stage }) => stage)).toEqual([1, 2, 2, 3]);
    expect(getLog(id)[0].ctx.approvedBy).toEqual([manager, finance, secondFinance, cfo]);
    await waitUntilPassing(() =>
      expect(
        advances
          .filter(({ runId }) => runId === run.id)
          .map(({ approval }) => approval.stage.number)
          .sort(),
      ).toEqual([2, 3]),
    );
  });

  it("count one person in one stage only", async () => {
    const { approval } = await startRequest("pay_staged");
    const owner = { id: "owner-1", roles: ["manager", "finance", "cfo"] };
    await approve(approval.id, owner);
    await expectForbidden(approve(approval.id, owner), "has approved in stage 1");
  });

  it("can be denied from any stage, but not by an outsider", async () => {
    const { run, approval } = await startRequest("pay_staged");
    await expectForbidden(client.approvals.deny(approval.id, { user: { id: "clerk-1" } }), "none of the roles");
    await client.approvals.deny(approval.id, { user: cfo });
    expect(await collectResults(run)).toMatchObject([{ status: "denied" }]);
  });

  it("restart after an edit, which the trail credits to its editor", async () => {
    const { id, run, approval } = await startRequest("pay_staged");
    await approve(approval.id, manager);
    const { approvalId } = await approve(approval.id, finance, { args: { id, cents: 50 } });
    expect(await client.approvals.get(approvalId)).toMatchObject({ stage: { number: 1 }, votes: [] });
    for (const user of [manager, finance, secondFinance, cfo]) await approve(approvalId, user);
    expect((await collectEvents(run, "approval.voted")).filter(({ edited }) => edited)).toMatchObject([
      { user: finance },
    ]);
    expect(getLog(id)).toMatchObject([{ args: { cents: 50 } }]);
  });
});

describe.concurrent("evidence", { timeout: 120_000 }, () => {
  const createSupplier = (iban: string) => {
    const id = createId();
    ibans.set(id, iban);
    return id;
  };

  it("reaches approvers and the tool, whose model and body get their notes", async () => {
    const { id, run, approval } = await startRequest("pay_checked", createSupplier("DE01"));
    expect(approval.evidence).toEqual({ iban: "DE01" });
    await approve(approval.id, manager, { note: "Confirmed by phone." });
    expect(await getShownResults(run)).toEqual([expect.stringMatching(/Confirmed by phone.*transferId/s)]);
    expect(await collectResults(run)).toMatchObject([{ content: '{"transferId":1}', json: true }]);
    expect(getLog(id)[0].ctx).toMatchObject({
      evidence: { iban: "DE01" },
      votes: [{ user: manager, note: "Confirmed by phone." }],
    });
  });

  it("reopens the request with no votes if it has changed, and shows both values", async () => {
    const { id, run, approval } = await startRequest("pay_checked", createSupplier("DE01"));
    ibans.set(id, "LT99");
    await approve(approval.id, manager);
    const reopened = await waitForApproval(run, ({ replaces }) => replaces);
    expect(reopened).toMatchObject({
      replaces: approval.id,
      votes: [],
      evidence: { iban: "LT99" },
      previousEvidence: { iban: "DE01" },
    });
    expect(getLog(id)).toEqual([]);
    await approve(reopened.id, manager);
    expect(await collectEvents(run, "tool.started")).toHaveLength(1);
    expect(getLog(id)).toMatchObject([{ ctx: { evidence: { iban: "LT99" } } }]);
  });

  it("reopens the request if it has disappeared", async () => {
    const { id, run, approval } = await startRequest("pay_optional", createSupplier("DE01"));
    ibans.delete(id);
    await approve(approval.id, manager);
    expect(await waitForApproval(run, ({ replaces }) => replaces)).toMatchObject({
      votes: [],
      previousEvidence: "DE01",
    });
  });

  it("must be seen by an editor whose edit changes it", async () => {
    const { run, approval } = await startRequest("pay_checked", createSupplier("DE01"));
    const id = createSupplier("FR02");
    const { status, approvalId } = await approve(approval.id, manager, { args: { id } });
    expect([status, await client.approvals.get(approvalId)]).toMatchObject([
      "counted",
      { votes: [], evidence: { iban: "FR02" } },
    ]);
    await approve(approvalId, manager);
    await run.result();
    expect(getLog(id)).toHaveLength(1);
  });

  it("blocks the call if it cannot be fetched just before the write", async () => {
    const { id, run, approval } = await startRequest("pay_checked", createSupplier("DE01"));
    ibans.delete(id);
    await approve(approval.id, manager);
    expect([await collectResults(run), getLog(id)]).toMatchObject([[{ status: "blocked" }], []]);
  });

  it("blocks the call if it holds a promise, which would never differ", async () => {
    const run = await startCalls(client, "payer", createCall("pay_unawaited", { id: createId() }));
    expect(await collectResults(run)).toMatchObject([
      { status: "blocked", error: { message: expect.stringContaining("evidence.iban") } },
    ]);
  });
});
