import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { agent, connect, FatalError, ToolError, tool, toolResult } from "perdure";
import { scriptedModel } from "perdure/testing";
import { afterAll, beforeAll, describe, expect, it } from "vitest";
import { z } from "zod";
import { createBreakpoint } from "../support/breakpoint.js";
import { address, collectEvents, createTestEngine, waitForEvent } from "../support/engine.js";
import { readHistoryText } from "../tools/history.js";
import { collectToolResults, collectToolStatuses, createUser, finance1, waitForApprovalRequest } from "./helpers.js";

const operator = createUser("ops-1", "ops");
const wait = "1 minute";
const throwTimeout = () => Promise.reject(new Error("The bank did not answer."));

/** What one test's tool and model do. The id is the run's `context` and input, and a sub-agent's task. */
interface Script {
  /** One for each execution of the body; the last is repeated. */
  bodies: ((ctx: any) => unknown)[];
  verify?: (ctx: any) => unknown;
  /** The model's steps. A string is a call of that tool with the default arguments. */
  turns: any[];
  executions: any[];
  prompts: string[];
}
const scripts = new Map<string, Script>();
const deliveries: any[] = [];

const createPayTool = (name: string, options = {}) =>
  tool({
    name,
    description: "Pay.",
    input: z.object({ invoice: z.string(), currency: z.string().default("EUR") }),
    retry: { attempts: 2, delay: 0 },
    run(_args, ctx: any) {
      const { bodies, executions } = scripts.get(ctx.context)!;
      return (bodies[executions.push(ctx) - 1] ?? bodies.at(-1))(ctx);
    },
    ...options,
  });
const verify = (_args, ctx) => scripts.get(ctx.context)!.verify!(ctx);
const tools = [
  createPayTool("pay"),
  createPayTool("pay_gated", { approval: { roles: ["finance"] } }),
  createPayTool("pay_with_roles", { inDoubt: { roles: ["ops"] } }),
  createPayTool("pay_gated_with_roles", { approval: { roles: ["finance"] }, inDoubt: { roles: ["ops"] } }),
  createPayTool("pay_and_wait", { inDoubt: { wait: true } }),
  createPayTool("pay_verified", { verify }),
  createPayTool("pay_briefly", { timeout: 50 }),
  createPayTool("pay_briefly_verified", { timeout: 50, verify }),
  createPayTool("upsert_briefly_verified", { effect: "idempotent", timeout: 50, verify }),
  createPayTool("look_up", { effect: "read" }),
];
const toCall = (call) => (typeof call === "string" ? { name: call, args: { invoice: "A" } } : call);
const model = scriptedModel([
  async ({ messages, turn }) => {
    const script = scripts.get(messages.find(({ role }) => role === "user")!.text)!;
    script.prompts.push(messages.map(({ text }) => text).join("\n"));
    const step = script.turns[turn - 1];
    const calls = typeof step === "function" ? await step() : step;
    return calls ? { calls: [calls].flat().map(toCall) } : { text: "Done." };
  },
]);
const on = { "tool.in_doubt": (event) => deliveries.push(event), "tool.resolved": (event) => deliveries.push(event) };
const afterTool = (_call, { content }) => typeof content === "string" && content.includes("SECRET") && "redacted";
const payer = agent({ name: "payer", model, tools, on, afterTool });
const clerk = agent({ name: "clerk", model, tools });
const delegateOrFinish =
  (turnCount: number) =>
  ({ messages, turn }) => {
    const task = messages.find(({ role }) => role === "user").text;
    scripts.get(task)!.prompts.push(`manager: ${messages.map(({ text }) => text).join("\n")}`);
    return turn <= turnCount ? { calls: [{ name: "clerk", args: { task } }] } : { text: "Done." };
  };
const manager = agent({ name: "manager", model: scriptedModel([delegateOrFinish(2)]), tools: [clerk], on });

const fatalTool = tool({
  name: "fail",
  description: "Fail the run.",
  input: z.object({}),
  run: (_args, ctx: any) => scripts.get(ctx.context)!.verify!(ctx),
});
const delegateAndFail = ({ messages }) => ({
  calls: [{ name: "clerk", args: { task: messages[0].text } }, { name: "fail" }],
});
const supervisor = agent({ name: "supervisor", model: scriptedModel([delegateAndFail]), tools: [clerk, fatalTool] });
const director = agent({
  name: "director",
  model: scriptedModel([({ messages }) => ({ calls: [{ name: "supervisor", args: { task: messages[0].text } }] })]),
  tools: [supervisor],
});

let engine;
beforeAll(async () => {
  engine = await createTestEngine({ agents: [payer, manager, director] });
});
afterAll(() => engine?.stop());

function createScript(given: Partial<Script>) {
  const id = randomUUID();
  const script = { bodies: [throwTimeout], turns: ["pay"], executions: [], prompts: [], ...given };
  scripts.set(id, script);
  return { id, script };
}

async function startRun(given: Partial<Script>, { agent = "payer", client = engine.client, ...options } = {} as any) {
  const { id, script } = createScript(given);
  const run = await client.start(agent, id, { context: id, ...options });
  return { run, script };
}

const resolveCall = (id: string, outcome: string, options = {}) =>
  engine.client.inDoubtCalls.resolve(id, { user: operator, outcome, ...options });
const listIds = async (filter = {}) =>
  (await Array.fromAsync(engine.client.inDoubtCalls.list(filter))).map(({ id }: any) => id);
const getDeliveredTypes = (id: string) => deliveries.filter((event) => event.id === id).map(({ type }) => type);

describe.concurrent("an in-doubt call", () => {
  it("stays listed after its run has completed, until a person resolves it", async ({ expect }) => {
    const { run, script } = await startRun({});
    const { inDoubtCalls } = await run.result();
    const { idempotencyKey } = script.executions[0];
    expect(inDoubtCalls).toMatchObject([
      {
        runId: run.id,
        callId: "call-1-1",
        tool: "pay",
        args: { invoice: "A" },
        reason: expect.stringMatching(/^It threw Error. Its error: \w/),
        idempotencyKey,
      },
    ]);
    const [{ id }] = inDoubtCalls;
    expect((await run.describe()).inDoubtCalls).toEqual(inDoubtCalls);
    expect(await listIds({ runId: run.id })).toEqual([id]);
    await expect.poll(() => listIds({ agent: "payer" })).toContain(id);
    expect(await listIds({ agent: "manager" })).not.toContain(id);
    const getSummary = async () =>
      (await Array.fromAsync<any>(engine.client.runs())).find((each) => each.id === run.id);
    await expect.poll(getSummary).toMatchObject({ status: "completed", inDoubtCount: 1 });

    const resolution = { outcome: "applied", by: "person", user: operator, note: "Seen.", result: { receipt: 7 } };
    expect(await resolveCall(id, "applied", { note: "Seen.", result: { receipt: 7 } })).toMatchObject({ resolution });
    expect(await engine.client.inDoubtCalls.get(id)).toMatchObject({ id, resolution });
    expect(await listIds()).not.toContain(id);
    expect((await run.result()).inDoubtCalls).toEqual([]);
    expect((await run.describe()).inDoubtCalls).toEqual([]);
    expect(await getSummary()).not.toHaveProperty("inDoubtCount");
    await expect.poll(() => getDeliveredTypes(id).sort()).toEqual(["tool.in_doubt", "tool.resolved"]);
    expect(script.executions).toHaveLength(1);
  });

  it("is not created by a known outcome, or by a read", async ({ expect }) => {
    const bodies = [() => "paid", () => Promise.reject(new ToolError("No.")), throwTimeout];
    const { run } = await startRun({ bodies, turns: ["pay", "pay", "look_up"] });
    expect((await run.result()).inDoubtCalls).toEqual([]);
    expect(await collectToolStatuses(run)).toEqual(["ok", "error", "error"]);
    expect(await collectEvents(run, "tool.in_doubt")).toEqual([]);
  });

  it("takes the first of two conflicting resolutions, and accepts a repeat of that one", async ({ expect }) => {
    const [{ id }] = (await (await startRun({})).run.result()).inDoubtCalls;
    const attempts = [() => resolveCall(id, "applied"), () => resolveCall(id, "not_applied", { user: finance1 })];
    const settled = await Promise.allSettled(attempts.map((attempt) => attempt()));
    const winner = settled.findIndex(({ status }) => status === "fulfilled");
    expect(settled[1 - winner]).toMatchObject({ reason: { name: "ApprovalError", code: "not_pending" } });
    expect(await attempts[winner]()).toEqual((settled[winner] as any).value);
    const { outcome, user } = (settled[winner] as any).value.resolution;
    await expect(resolveCall(id, outcome, { user, note: "Corrected." })).rejects.toThrow("cannot be changed");
  });

  it("rejects an invalid resolution, and stays unresolved", async ({ expect }) => {
    const [{ id }] = (await (await startRun({})).run.result()).inDoubtCalls;
    await expect(resolveCall(id, "paid")).rejects.toThrow(/`outcome` is "paid"/);
    await expect(resolveCall(id, "not_applied", { result: 1 })).rejects.toThrow(/has no `result`/);
    await expect(resolveCall(id, "applied", { user: undefined })).rejects.toMatchObject({ code: "invalid" });
    await expect(resolveCall(`${id}x`, "applied")).rejects.toMatchObject({ code: "not_found" });
    expect(await engine.client.inDoubtCalls.get(id)).not.toHaveProperty("resolution");
  });

  it("withdraws a pending repeat once it is resolved as applied, and tells the model", async ({ expect }) => {
    const { run, script } = await startRun({ turns: ["pay", "pay"] });
    const request = await waitForApprovalRequest(run);
    await resolveCall(request.doubts![0].id!, "applied", { result: "receipt-7" });
    await run.result();
    expect((await collectToolResults(run))[1]).toMatchObject({ status: "cancelled", code: "duplicate" });
    expect(await engine.client.approvals.get(request.id)).toMatchObject({ status: "cancelled" });
    expect(await collectEvents(run, "tool.resolved")).toMatchObject([{ outcome: "applied", result: "receipt-7" }]);
    expect(script.prompts.at(-1)).toMatch(/did take effect.*receipt-7/);
    expect(script.executions).toHaveLength(1);
  });

  it("still gates an identical call that the model proposed before it was told", async ({ expect }) => {
    const breakpoint = createBreakpoint<void, any>();
    const other = { name: "pay", args: { invoice: "B" } };
    const { run, script } = await startRun({ bodies: [throwTimeout, () => "paid"], turns: ["pay", breakpoint.hit] });
    await breakpoint.reached;
    await resolveCall((await waitForEvent(run, "tool.in_doubt")).id, "applied");
    await waitForEvent(run, "tool.resolved");
    breakpoint.release(["pay", other]);
    const request = await waitForApprovalRequest(run);
    expect(request).toMatchObject({ args: { invoice: "A" }, doubts: [{ applied: true }] });
    await engine.client.approvals.deny(request.id, { user: operator, wait });
    expect(await collectToolStatuses(run)).toEqual(["error", "denied", "ok"]);
    expect(script.executions).toHaveLength(2);
  });

  it("stops gating the tool once it is resolved as not applied", async ({ expect }) => {
    const breakpoint = createBreakpoint<void, any>();
    const { run, script } = await startRun({ bodies: [throwTimeout, () => "paid"], turns: ["pay", breakpoint.hit] });
    await breakpoint.reached;
    await resolveCall((await waitForEvent(run, "tool.in_doubt")).id, "not_applied", { note: "No transfer." });
    await waitForEvent(run, "tool.resolved");
    breakpoint.release("pay");
    expect(await collectToolStatuses(run)).toEqual(["error", "ok"]);
    expect(script.prompts.at(-1)).toMatch(/did not take effect.\n.*No transfer/);
  });

  it("is resolved with no worker running, and then blocks a repeat that was approved meanwhile", async ({ expect }) => {
    const taskQueue = randomUUID();
    const first = await createTestEngine({ agents: [payer], taskQueue });
    const { run: started, script } = await startRun({ turns: ["pay", "pay"] }, { client: first.client });
    const request = await waitForApprovalRequest(started);
    await first.stop();
    const client = await connect({ address, taskQueue });
    const id = request.doubts![0].id!;
    await client.inDoubtCalls.resolve(id, { user: operator, outcome: "applied" });
    expect((await client.run(started.id).describe()).inDoubtCalls).toEqual([]);
    await client.approvals.approve(request.id, { user: finance1, wait: 1 });
    const second = await createTestEngine({ agents: [payer], taskQueue });
    try {
      expect((await collectToolResults(client.run(started.id)))[1]).toMatchObject({ code: "duplicate" });
      expect(script.executions).toHaveLength(1);
    } finally {
      await Promise.all([client.close(), second.stop()]);
    }
  });

  it("is applied by a retry of its run if it was resolved while the run was failed", async ({ expect }) => {
    const bodies = [() => Promise.reject(new FatalError("Stop.")), () => "paid"];
    const { run, script } = await startRun({ bodies, turns: ["pay", "pay"] });
    await expect(run.result()).rejects.toMatchObject({ code: "tool_error" });
    await resolveCall((await run.describe()).inDoubtCalls[0].id, "not_applied");
    await expect.poll(() => deliveries.some((event) => event.runId === run.id && event.outcome)).toBe(true);
    await run.retry();
    expect((await run.result()).inDoubtCalls).toEqual([]);
    expect(await collectToolStatuses(run)).toEqual(["error", "ok"]);
    expect(script.prompts[1]).toContain("did not take effect");
  });

  it("is kept through continue-as-new and cancellation", async ({ expect }) => {
    const rolling = await createTestEngine({ agents: [payer], rolloverEvents: 5 });
    try {
      const turns = ["pay", "look_up", "look_up", "pay"];
      const { run } = await startRun({ bodies: [throwTimeout, () => "found"], turns }, { client: rolling.client });
      const request = await waitForApprovalRequest(run);
      await run.cancel();
      const events = await Array.fromAsync<any>(run.events());
      expect(new Set(events.map(({ cursor }) => cursor.split(".")[0])).size).toBeGreaterThan(1);
      expect(await run.describe()).toMatchObject({
        status: "cancelled",
        inDoubtCalls: [{ id: request.doubts![0].id }],
      });
    } finally {
      await rolling.stop();
    }
  });

  it("of a sub-agent shows in its root, and withdraws the repeat of a later sub-agent", async ({ expect }) => {
    const { run, script } = await startRun({}, { agent: "manager" });
    await expect.poll(async () => (await run.describe()).approvals).toHaveLength(1);
    const [call] = (await run.describe()).inDoubtCalls;
    expect(call).toMatchObject({ agent: "clerk", root: { runId: run.id, agent: "manager" } });
    // Without the exception's text, which the parent's `afterTool` has not seen.
    expect(call.reason).toBe("It threw Error.");
    await resolveCall(call.id, "applied");
    expect((await run.result()).inDoubtCalls).toEqual([]);
    expect(script.executions).toHaveLength(1);
    expect(script.prompts.at(-1)).toMatch(/^manager:.*did take effect/s);
    await expect.poll(() => getDeliveredTypes(call.id).sort()).toEqual(["tool.in_doubt", "tool.resolved"]);
  });

  it("of a nested sub-agent reaches the root while its parent is failing", async ({ expect }) => {
    const body = createBreakpoint();
    const failOnceWriting = () => body.reached.then(() => Promise.reject(new FatalError("Stop.")));
    const { run } = await startRun(
      { bodies: [() => body.hit().then(throwTimeout)], verify: failOnceWriting },
      { agent: "director" },
    );
    await body.reached;
    await waitForEvent(engine.client.run(`${run.id}.call-1-1`), "tool.in_doubt");
    body.release();
    await expect(run.result()).rejects.toMatchObject({ code: "tool_error" });
    expect((await run.describe()).inDoubtCalls.map(({ tool }) => tool).sort()).toEqual(["fail", "pay"]);
  });

  it("shows in a session's reply, and in a batch item's result", async ({ expect }) => {
    const { id } = createScript({});
    const session = engine.client.session("payer", id, { context: id });
    expect((await (await session.send(id)).result()).inDoubtCalls).toMatchObject([{ tool: "pay" }]);
    await session.close();

    const ids = [createScript({}).id, createScript({ bodies: [() => "paid"] }).id];
    const job = await engine.client.batch(
      "payer",
      ids.map((each) => ({ input: each, context: each })),
    );
    const results = (await Array.fromAsync<any>(job.results())).sort((a, b) => a.index - b.index);
    expect(results.map(({ inDoubtCalls }) => inDoubtCalls?.length)).toEqual([1, undefined]);
    await resolveCall(results[0].inDoubtCalls[0].id, "not_applied");
    const resolved = (await Array.fromAsync<any>(job.results())).find(({ index }) => index === 0);
    expect([resolved.inDoubtCalls, resolved.notAppliedCalls]).toMatchObject([undefined, [{ tool: "pay" }]]);
  });

  it("is not listed as not applied in a batch item's result if its repeat was approved", async ({ expect }) => {
    const { id } = createScript({ bodies: [throwTimeout, () => "paid"], turns: ["pay", "pay"] });
    const job = await engine.client.batch("payer", [{ input: id, context: id }]);
    await expect.poll(async () => (await job.progress()).waiting).toBe(1);
    const request = await waitForApprovalRequest(engine.client.run(`${job.id}.0`));
    await engine.client.approvals.approve(request.id, { user: operator });
    await job.ended();
    await resolveCall(request.doubts[0].id, "not_applied");
    const [result] = await Array.fromAsync<any>(job.results());
    expect([result.status, result.inDoubtCalls, result.notAppliedCalls]).toEqual(["completed", undefined, undefined]);
  });

  it("is resolved by the late result of a body that outlived its timeout", async ({ expect }) => {
    const breakpoint = createBreakpoint<void, string>();
    const { run } = await startRun({ bodies: [() => breakpoint.hit()], turns: ["pay_briefly"] });
    const [{ id }] = (await run.result()).inDoubtCalls;
    await resolveCall(id, "not_applied");
    breakpoint.release("SECRET receipt");
    const contradicts = { outcome: "not_applied", by: "person", user: operator };
    const resolution = { outcome: "applied", by: "worker", result: "redacted", contradicts };
    await expect.poll(() => engine.client.inDoubtCalls.get(id)).toMatchObject({ resolution });
    await expect.poll(() => deliveries).toContainEqual(expect.objectContaining({ id, contradicts: expect.anything() }));
  });

  it("is resolved by a timed-out body that ends while its worker shuts down", async ({ expect }) => {
    const breakpoint = createBreakpoint<void, string>();
    const slowPayer = agent({ name: "slow_payer", model, tools: [createPayTool("pay", { timeout: "3s" })] });
    const { client, stop } = await createTestEngine({ agents: [slowPayer] });
    const { run } = await startRun({ bodies: [() => breakpoint.hit()] }, { agent: slowPayer, client });
    const [{ id, reason }] = (await run.result()).inDoubtCalls;
    expect(reason).toContain("Its body may have kept running");
    const stopping = stop();
    // Longer than the 2 s for which a worker that shuts down lets activities finish.
    expect(await Promise.race([stopping, sleep(4000, "pending")])).toBe("pending");
    breakpoint.release("paid");
    await stopping;
    expect((await engine.client.inDoubtCalls.get(id)).resolution).toMatchObject({ outcome: "applied", by: "worker" });
  });

  it("gates an identical call again if a late result overrides `not_applied`", async ({ expect }) => {
    const [body, turn] = [createBreakpoint<void, string>(), createBreakpoint<void, any>()];
    const { run, script } = await startRun({ bodies: [() => body.hit()], turns: ["pay_briefly", turn.hit] });
    await turn.reached;
    await resolveCall((await waitForEvent(run, "tool.in_doubt")).id, "not_applied");
    await waitForEvent(run, "tool.resolved");
    body.release("paid");
    await waitForEvent(run, "tool.resolved", ({ by }) => by === "worker");
    turn.release("pay_briefly");
    expect(await waitForApprovalRequest(run)).toMatchObject({ doubts: [{ applied: true }] });
    expect(script.executions).toHaveLength(1);
    await run.cancel();
  });

  it("shows a late error result in its reason, and stays unresolved", async ({ expect }) => {
    const breakpoint = createBreakpoint<void, unknown>();
    const { run } = await startRun({ bodies: [() => breakpoint.hit()], turns: ["pay_briefly"] });
    const [{ id }] = (await run.result()).inDoubtCalls;
    breakpoint.release(toolResult({ content: "Declined.", isError: true }));
    await expect.poll(async () => (await engine.client.inDoubtCalls.get(id)).reason).toContain("Declined.");
    expect(await listIds({ runId: run.id })).toEqual([id]);
  });

  it("is reported to a client of another task queue", async ({ expect }) => {
    const { run } = await startRun({});
    const client = await connect({ address, taskQueue: randomUUID() });
    expect(
      (
        await client
          .run(run.id)
          .result()
          .finally(() => client.close())
      ).inDoubtCalls,
    ).toHaveLength(1);
  });
});

describe.concurrent("who may decide", () => {
  it.for([
    ["pay_with_roles", finance1, operator],
    ["pay_gated", operator, finance1],
    ["pay_gated_with_roles", finance1, operator],
  ])("%s: only its roles may resolve it", async ([name, rejected, accepted], { expect }) => {
    const { run } = await startRun({ turns: [name] });
    if (name !== "pay_with_roles")
      await engine.client.approvals.approve((await waitForApprovalRequest(run)).id, { user: finance1, wait });
    const [{ id }] = (await run.result()).inDoubtCalls;
    await expect(resolveCall(id, "applied", { user: rejected })).rejects.toMatchObject({ code: "forbidden" });
    expect(await resolveCall(id, "applied", { user: accepted })).toMatchObject({ resolution: { user: accepted } });
  });

  it("a repeat needs one of `inDoubt.roles`, and leaves the record unresolved", async ({ expect }) => {
    const { run } = await startRun({
      bodies: [throwTimeout, () => "paid"],
      turns: ["pay_with_roles", "pay_with_roles"],
    });
    const { id } = await waitForApprovalRequest(run);
    await expect(engine.client.approvals.approve(id, { user: finance1 })).rejects.toMatchObject({ code: "forbidden" });
    await engine.client.approvals.approve(id, { user: operator, wait });
    expect(await collectToolStatuses(run)).toEqual(["error", "ok"]);
    expect((await run.result()).inDoubtCalls).toHaveLength(1);
  });

  it("a repeat of a gated call needs its policy and `inDoubt.roles`", async ({ expect }) => {
    const name = "pay_gated_with_roles";
    const { run } = await startRun({ bodies: [throwTimeout, () => "paid"], turns: [name, name] });
    const approveAs = async (user, index) =>
      (await engine.client.approvals.approve((await waitForApprovalRequest(run, index)).id, { user, wait })).status;
    expect([await approveAs(finance1, 1), await approveAs(finance1, 2)]).toEqual(["approved", "counted"]);
    expect(await approveAs(operator, 2)).toBe("approved");
    expect(await collectToolStatuses(run)).toEqual(["error", "ok"]);
  });

  it("an approval with an `answer` is rejected, and the tool does not run", async ({ expect }) => {
    const { run, script } = await startRun({ turns: ["pay_gated"] });
    const { id } = await waitForApprovalRequest(run);
    const vote = engine.client.approvals.approve(id, { user: finance1, answer: "no" });
    await expect(vote).rejects.toMatchObject({ code: "invalid_args", message: expect.stringContaining("`answer`") });
    await engine.client.approvals.deny(id, { user: finance1, wait });
    expect(await collectToolStatuses(run)).toEqual(["denied"]);
    expect(script.executions).toEqual([]);
  });
});

describe.concurrent("`inDoubt.wait`", () => {
  it.for([
    ["applied", { result: { receipt: 7 } }, { status: "ok", content: '{"receipt":7}' }],
    ["not_applied", {}, { status: "error", code: "not_applied" }],
  ] as const)("suspends the call until it is resolved as %s", async ([outcome, options, expected], { expect }) => {
    const { run, script } = await startRun({ turns: ["pay_and_wait"] });
    const { id } = await waitForEvent(run, "tool.in_doubt");
    await expect.poll(async () => (await run.describe()).status).toBe("waiting");
    expect(script.prompts).toHaveLength(1);
    await resolveCall(id, outcome, options);
    const results = await collectToolResults(run);
    expect(results).toMatchObject([expected]);
    expect(results[0].doubtful).toBeUndefined();
    expect(script.executions).toHaveLength(1);
  });

  it("frees a batch slot, and leaves the record open if the job is cancelled", async ({ expect }) => {
    const ids = [1, 2].map(() => createScript({ turns: ["pay_and_wait"] }).id);
    const job = await engine.client.batch(
      "payer",
      ids.map((id) => ({ input: id, context: id })),
      { concurrency: 1 },
    );
    await expect.poll(async () => (await job.progress()).waiting).toBe(2);
    await job.cancel();
    const expected = { status: "cancelled", inDoubtCalls: [{ tool: "pay_and_wait" }] };
    expect(await Array.fromAsync(job.results())).toMatchObject([expected, expected]);
  });
});

describe.concurrent("`verify`", () => {
  it("makes an applied call ok, with its result passed through `afterTool`, and asks nobody", async ({ expect }) => {
    const keys: string[] = [];
    const verify = (ctx) => keys.push(ctx.idempotencyKey) && { outcome: "applied", result: "SECRET receipt" };
    const { run, script } = await startRun({ verify, turns: ["pay_verified"] });
    expect((await run.result()).inDoubtCalls).toEqual([]);
    expect(await collectToolResults(run)).toMatchObject([{ status: "ok", content: "redacted" }]);
    expect(keys).toEqual([script.executions[0].idempotencyKey]);
    expect(await collectEvents(run, "tool.in_doubt")).toEqual([]);
    const [{ id }] = await collectEvents(run, "tool.resolved");
    expect(await engine.client.inDoubtCalls.get(id)).toMatchObject({
      resolution: { outcome: "applied", by: "verify" },
    });
    expect(await readHistoryText(run.id)).not.toContain("SECRET");
  });

  it("permits another attempt after `not_applied`, up to `retry.attempts`", async ({ expect }) => {
    const verify = () => ({ outcome: "not_applied" });
    const recovered = await startRun({ verify, bodies: [throwTimeout, () => "paid"], turns: ["pay_verified"] });
    expect(await collectToolResults(recovered.run)).toMatchObject([{ status: "ok", content: "paid" }]);
    const exhausted = await startRun({ verify, turns: ["pay_verified"] });
    expect(await collectToolResults(exhausted.run)).toMatchObject([{ status: "error", code: "not_applied" }]);
    expect(exhausted.script.executions.map(({ attempt }) => attempt)).toEqual([1, 2]);
    expect((await exhausted.run.result()).inDoubtCalls).toEqual([]);
  });

  it.for([
    ["cannot tell", () => undefined],
    ["throws", throwTimeout],
    ["returns something else", () => false],
  ] as const)("leaves the call in doubt if it %s", async ([, verify], { expect }) => {
    const { run, script } = await startRun({ verify, turns: ["pay_verified"] });
    expect((await run.result()).inDoubtCalls).toHaveLength(1);
    expect(await collectToolResults(run)).toMatchObject([{ status: "error", doubtful: true }]);
    expect(script.executions).toHaveLength(1);
  });

  it("trusts `not_applied` after a timeout only once the body has ended", async ({ expect }) => {
    const verify = () => ({ outcome: "not_applied" });
    const turns = ["pay_briefly_verified"];
    const rejectOnAbort = ({ signal }) => new Promise((_, reject) => signal.addEventListener("abort", reject));
    const aborted = await startRun({ verify, bodies: [rejectOnAbort, () => "paid"], turns });
    expect(await collectToolStatuses(aborted.run)).toEqual(["ok"]);

    const breakpoint = createBreakpoint();
    const { run, script } = await startRun({ verify, bodies: [() => breakpoint.hit().then(throwTimeout)], turns });
    const [{ id }] = (await run.result()).inDoubtCalls;
    expect(script.executions).toHaveLength(1);
    breakpoint.release();
    await expect.poll(() => engine.client.inDoubtCalls.get(id)).toMatchObject({ resolution: { by: "verify" } });
  });

  it("does not trust `not_applied` while an earlier attempt is running, whose result then resolves the call", async ({
    expect,
  }) => {
    const breakpoint = createBreakpoint<void, string>();
    const bodies = [() => breakpoint.hit(), throwTimeout];
    const { run } = await startRun({
      verify: () => ({ outcome: "not_applied" }),
      bodies,
      turns: ["upsert_briefly_verified"],
    });
    const [{ id }] = (await run.result()).inDoubtCalls;
    breakpoint.release("paid");
    await expect
      .poll(() => engine.client.inDoubtCalls.get(id))
      .toMatchObject({ resolution: { by: "worker", result: "paid" } });
  });
});

describe.concurrent("identical calls in one response", () => {
  it("run once if they have an effect, even if they differ in a default", async ({ expect }) => {
    const createCall = (args) => ({ name: "pay", args });
    const calls = ["pay", "pay", createCall({ currency: "EUR", invoice: "A" }), createCall({ invoice: "B" })];
    const { run, script } = await startRun({ bodies: [() => "paid"], turns: [calls, "pay"] });
    const results = await collectToolResults(run);
    expect(results.map(({ status, code }) => code ?? status)).toEqual(["ok", "duplicate", "duplicate", "ok", "ok"]);
    expect(script.executions).toHaveLength(3);
  });

  it("all run if they are reads", async ({ expect }) => {
    const { run } = await startRun({ bodies: [() => "found"], turns: [["look_up", "look_up"]] });
    expect(await collectToolStatuses(run)).toEqual(["ok", "ok"]);
  });
});

it.for([
  [{ effect: "read", verify }, /never in doubt/],
  [{ verify: true }, /function as `verify`/],
  [{ inDoubt: true }, /as `inDoubt`/],
  [{ inDoubt: { wait: "yes" } }, /as `inDoubt`/],
  [{ inDoubt: { role: ["ops"] } }, /no option `role`/],
  [{ inDoubt: { roles: [] } }, /inDoubt.roles are \[\]/],
] as const)("rejects the tool options %j at start-up", async ([options, expected]) => {
  const starting = createTestEngine({ tools: [createPayTool("pay", options)] });
  await expect(starting).rejects.toThrow(expected);
  await expect(starting).rejects.toThrow('"pay"');
});
