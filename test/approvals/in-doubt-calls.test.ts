import { agent } from "perdure";
import { afterAll, describe, expect, it } from "vitest";
import { createTestEngine } from "../support/engine.js";
import {
  collectToolResults,
  collectToolStatuses,
  createApprovalHelpers,
  createPayCall,
  createPaymentAgent,
  createPayTool,
  createScriptFromInputModel,
  finance1,
  finance2,
  getPaymentSummaries,
  requester,
  waitForApprovalRequest,
  waitForApprovalRequests,
} from "./helpers.js";

const tools = [createPayTool()];
const subAgent = createPaymentAgent({ description: "Pays invoices.", tools });
const parentAgent = agent({ name: "parent", model: createScriptFromInputModel(), tools: [...tools, subAgent] });
const sequentialAgent = createPaymentAgent({ name: "sequential", tools, parallelToolCalls: false });
const engine = await createTestEngine({ agents: [parentAgent, sequentialAgent] });
const { client } = engine;
const { startAndWaitForApproval, startRun, approve, deny } = createApprovalHelpers(client);
afterAll(() => engine.stop());

const createSubAgentCall = (...turns) => ({ name: "payer", args: { task: JSON.stringify({ turns }) } });

describe.concurrent("after a write commits and then throws", () => {
  it("the next call requires approval, and the request lists the in-doubt call with its reason", async ({ expect }) => {
    const { run, id, request } = await startAndWaitForApproval({ throwCount: 1 }, [
      [createPayCall("A")],
      [createPayCall("A")],
    ]);
    expect(request.doubts).toMatchObject([
      { tool: "pay", args: createPayCall("A").args, reason: expect.stringMatching(/^It threw Error. Its error: \w/) },
    ]);
    await expect.poll(async () => (await Array.fromAsync(client.approvals.list())).map(({ id }) => id)).toContain(id);
    expect(await approve(id, requester)).toBe("forbidden");
    await deny(id, finance1);
    expect(await collectToolResults(run)).toMatchObject([
      { status: "error", doubtful: true, content: expect.stringContaining("may have taken effect") },
      { status: "denied" },
    ]);
    expect(getPaymentSummaries(run)).toEqual(["A 500"]);
  });

  it("a denial leaves the call in doubt, and approving an identical call resolves it", async () => {
    const { run, id } = await startAndWaitForApproval({ throwCount: 1 }, [
      [createPayCall("A")],
      [createPayCall("A")],
      [createPayCall("A")],
      [createPayCall("B")],
    ]);
    await deny(id, finance1);
    await approve((await waitForApprovalRequest(run, 2)).id, finance1);
    expect(await collectToolStatuses(run)).toEqual(["error", "denied", "ok", "ok"]);
  });

  it("approving a different call unblocks other calls, but not a repeat of the in-doubt call", async () => {
    const turns = [
      [createPayCall("A")],
      [createPayCall("B")],
      [createPayCall("C")],
      [createPayCall("A", 500, { memo: "Trying again." })],
    ];
    const { run, id } = await startAndWaitForApproval({ throwCount: 1 }, turns);
    await approve(id, finance1);
    const repeatRequest = await waitForApprovalRequest(run, 2);
    expect(repeatRequest).toMatchObject({ args: { invoice: "A" }, doubts: [{ args: { invoice: "A" } }] });
    expect(getPaymentSummaries(run)).toEqual(["A 500", "B 500", "C 500"]);
  });

  it.for([
    ["another value", (suffix) => createPayCall(suffix, 500, { about: "x".repeat(9000) })],
    ["the end of a long value", (suffix) => createPayCall(`${"x".repeat(9000)}${suffix}`)],
  ] as const)(
    "approving a large call that differs only in %s does not resolve the in-doubt call",
    async ([, createLongCall], { expect }) => {
      const { run, id } = await startAndWaitForApproval({ throwCount: 1 }, [
        [createLongCall("A")],
        [createLongCall("B")],
        [createLongCall("A")],
      ]);
      await approve(id, finance1);
      expect((await waitForApprovalRequest(run, 2)).doubts).toHaveLength(1);
      expect(getPaymentSummaries(run)).toHaveLength(2);
    },
  );

  it("each call in the next turn requires a separate approval", async () => {
    const run = await startRun({ throwCount: 1 }, [[createPayCall("A")], [createPayCall("A"), createPayCall("B")]]);
    const [{ id }, second] = await waitForApprovalRequests(run, 2);
    await approve(id, finance1);
    expect(await client.approvals.get(second.id)).toMatchObject({ status: "pending", doubts: [{ tool: "pay" }] });
    await deny(second.id, finance1);
    expect(await collectToolStatuses(run)).toEqual(["error", "ok", "denied"]);
    expect(getPaymentSummaries(run)).toHaveLength(2);
  });

  it("a sibling call that has not started also requires approval", async () => {
    const { run, request } = await startAndWaitForApproval(
      { throwCount: 1 },
      [[createPayCall("A"), createPayCall("B")]],
      "sequential",
    );
    expect(request.doubts).toHaveLength(1);
    expect(getPaymentSummaries(run)).toEqual(["A 500"]);
  });

  it("a sibling call whose request did not list the in-doubt call needs reapproval under the same policy", async ({
    expect,
  }) => {
    const policy = { roles: ["finance"] };
    const { run, id } = await startAndWaitForApproval({ throwCount: 1, largeAmountPolicy: policy }, [
      [createPayCall("A", 5000), createPayCall("B", 5000)],
    ]);
    await approve(id, finance1);
    await expect.poll(async () => (await run.transcript()).at(-1)?.role).toBe("tool");
    await approve(`${run.id}~2`, finance2);
    const secondRequest = await waitForApprovalRequest(run, 3);
    expect(secondRequest).toMatchObject({ replaces: `${run.id}~2`, policy, votes: [], doubts: [{ tool: "pay" }] });
    expect(getPaymentSummaries(run)).toEqual(["A 5000"]);
  });

  it("an approval request lists at most ten in-doubt calls, the matching one first", async () => {
    const calls = Array.from({ length: 12 }, (_, index) => createPayCall(`N${index}`));
    const { request } = await startAndWaitForApproval({ throwCount: 12 }, [calls, [createPayCall("N11")]]);
    expect(request.doubts).toHaveLength(10);
    expect(request).toMatchObject({ moreDoubts: 2 });
    expect(request.doubts![0].args).toMatchObject({ invoice: "N11" });
  });

  it("a sub-agent cannot repeat its parent's in-doubt call without approval", async ({ expect }) => {
    const run = await startRun(
      { throwCount: 1 },
      [[createPayCall("A")], [createSubAgentCall([createPayCall("A")])]],
      "parent",
    );
    const listPending = () => Array.fromAsync(client.approvals.list({ runId: run.id }));
    await expect.poll(listPending).toMatchObject([{ agent: "payer", doubts: [{ runId: run.id }] }]);
    const [{ runId }] = await listPending();
    await run.cancel();
    await expect(run.result()).rejects.toMatchObject({ code: "cancelled" });
    expect(await Array.fromAsync(client.approvals.list({ runId }))).toEqual([]);
    expect(getPaymentSummaries({ id: runId })).toEqual([]);
  });

  it("a parent cannot repeat its sub-agent's in-doubt call without approval", async () => {
    const { run, request } = await startAndWaitForApproval(
      { throwCount: 1 },
      [[createSubAgentCall([createPayCall("A")])], [createPayCall("A")]],
      "parent",
    );
    expect(getPaymentSummaries({ id: request.doubts![0].runId })).toEqual(["A 500"]);
    expect(getPaymentSummaries(run)).toEqual([]);
  });
});
