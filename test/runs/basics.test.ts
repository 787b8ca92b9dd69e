import { agent, tool } from "perdure";
import { scriptedModel } from "perdure/testing";
import { afterAll, describe, expect, it } from "vitest";
import { z } from "zod";
import { createTestEngine, waitForEvent } from "../support/engine.js";

const refunds: string[] = [];
const input = z.object({ orderId: z.string() });
const lookup = tool({
  name: "lookup",
  description: "",
  input,
  effect: "read",
  run: ({ orderId }) => `${orderId} shipped`,
});
const refund = tool({
  name: "refund",
  description: "",
  input,
  approval: true,
  run(_, ctx) {
    refunds.push(ctx.runId);
    return "refunded";
  },
});
const supportAgent = agent({
  name: "support",
  tools: [lookup, refund],
  model: scriptedModel([
    { calls: ["A", "B"].map((orderId) => ({ name: "lookup", args: { orderId } })) },
    { calls: [{ name: "refund", args: { orderId: "A" } }] },
    { text: "Refunded A." },
  ]),
});
const greeter = agent({ name: "greeter", model: scriptedModel([({ turn }) => ({ text: `Hello ${turn}.` })]) });

const engine = await createTestEngine({ agents: [supportAgent, greeter] });
const { client } = engine;
afterAll(() => engine.stop());

describe.concurrent("a run", () => {
  it("executes reads in parallel, waits for approval, and returns the final answer", async () => {
    const run = await client.start(supportAgent, "Order A arrived broken.");
    const { approval } = await waitForEvent(run, "approval.requested");
    expect(await run.describe()).toMatchObject({
      status: "waiting",
      usage: { turns: 2 },
      approvals: [{ id: approval.id }],
    });
    expect(refunds).not.toContain(run.id);
    const voteResult = await client.approvals.approve(approval.id, { user: { id: "finance-1" }, wait: "1 minute" });
    expect(voteResult.status).toBe("approved");
    expect(await run.result()).toMatchObject({ output: "Refunded A.", usage: { turns: 3 } });
    expect(refunds.filter((id) => id === run.id)).toHaveLength(1);
    expect((await run.transcript()).map(({ role, content }) => `${role}: ${content}`)).toEqual([
      "user: Order A arrived broken.",
      "assistant: ",
      "tool: A shipped",
      "tool: B shipped",
      "assistant: ",
      "tool: refunded",
      "assistant: Refunded A.",
    ]);
  });

  it("resumes its event stream from any cursor", async () => {
    const run = await client.start(greeter, "Hi.");
    const events = await Array.fromAsync(run.events());
    expect(events.map(({ type }) => type)).toEqual(["run.started", "model.completed", "run.completed"]);
    for (const [index, { cursor }] of events.entries()) {
      expect(await Array.fromAsync(run.events({ after: cursor }))).toEqual(events.slice(index + 1));
    }
  });

  it("is idempotent for one ID, and rejects that ID with a different input", async () => {
    const id = `${engine.taskQueue}-once`;
    await (await client.start(greeter, { a: 1, b: 2 }, { id })).result();
    const duplicateRun = await client.start("greeter", { b: 2, a: 1 }, { id });
    expect((await duplicateRun.result()).usage.turns).toBe(1);
    await expect(client.start(greeter, { a: 2 }, { id })).rejects.toMatchObject({ code: "conflict" });
  });

  it("is listed by agent and status, and can be cancelled", async ({ expect }) => {
    const run = await client.start(supportAgent, "Order A arrived broken.");
    const listRunIds = async (filter) => (await Array.fromAsync(client.runs(filter))).map(({ id }) => id);
    await expect.poll(() => listRunIds({ agent: "support", status: "waiting", since: "1 hour" })).toContain(run.id);
    expect(await listRunIds({ agent: "x' OR PerdureAgent = 'support" })).toEqual([]);
    await run.cancel();
    await expect(run.result()).rejects.toMatchObject({ name: "RunError", code: "cancelled" });
    await expect.poll(() => listRunIds({ status: "cancelled", activeSince: new Date(0) })).toContain(run.id);
    expect(refunds).not.toContain(run.id);
  });

  it("rejects with not_found if it does not exist", async () => {
    const run = client.run("no-such-run");
    for (const rejection of [
      run.result(),
      run.describe(),
      run.transcript(),
      Array.fromAsync(run.events()),
      run.cancel(),
      run.steer("x"),
    ].map((operation) => operation.catch((error) => error))) {
      expect(await rejection).toMatchObject({ code: "not_found" });
    }
  });

  it("answers successive messages as a session", async () => {
    const session = client.session(greeter, engine.taskQueue);
    for (const turn of [1, 2]) expect((await (await session.send("Hi.")).result()).output).toBe(`Hello ${turn}.`);
    await session.close();
  });
});
