// A turn with a wait can last for months, so its run continues as new while calls are suspended.
import { afterAll, describe, expect, it } from "vitest";
import { collectEvents, createTestEngine } from "../support/engine.js";
import {
  collectResults,
  createCall,
  createEventCall,
  createKey,
  createWaiter,
  finance,
  getExecutions,
  manager,
  startWaiting,
  waitUntilPassing,
} from "./support.js";

const waiter = createWaiter("waiter");
const agents = [createWaiter("parent", { tools: [waiter] }), createWaiter("serial", { parallelToolCalls: false })];
const engine = await createTestEngine({ agents, rolloverEvents: 40 });
const { client } = engine;
afterAll(() => engine.stop());

const createPollCall = (count: number) => createCall("poll", { count, interval: 0 });

/** The number of executions in which the run has stored events. */
const countExecutions = async (run) =>
  new Set((await Array.fromAsync(run.events({ follow: false }))).map(({ cursor }: any) => cursor.split(".")[0])).size;

describe.concurrent("continue-as-new in mid-turn", () => {
  it("carries a poll, an event wait, a question and an approval request together", async () => {
    const key = createKey();
    const calls = [
      createPollCall(250),
      createEventCall(key, { name: "write_event" }),
      createCall("write_question"),
      createCall("pay"),
    ];
    const run = await client.start(waiter, { turns: [calls] });
    await waitUntilPassing(async () => expect(await countExecutions(run)).toBeGreaterThan(2));
    await waitUntilPassing(async () =>
      expect((await run.describe()).waits.map(({ type }) => type).sort()).toEqual(["answer", "event"]),
    );
    const { approvals } = await run.describe();
    await client.sendEvent(key, "carried");
    for (const { id, question } of approvals)
      await client.approvals.approve(id, question ? { user: manager, answer: "Ship." } : { user: finance });
    const { output, inDoubtCalls } = await run.result();
    expect(JSON.parse(output)).toEqual([
      "250",
      expect.stringContaining("carried"),
      expect.stringContaining("Ship."),
      "Paid.",
    ]);
    expect(inDoubtCalls).toEqual([]);
    expect(getExecutions(run).sort()).toEqual(["pay", "poll", "write_event"]);
    expect(await collectEvents(run, "approval.requested")).toHaveLength(2);
  });

  it("keeps a wait through many signals, and still gives it a result when the run is cancelled", async () => {
    const run = await startWaiting(client, [createEventCall(createKey(), { name: "write_event" })]);
    while ((await countExecutions(run)) < 3) await run.pause().then(() => run.resume());
    await run.cancel();
    expect(await collectResults(run)).toMatchObject([{ status: "unknown", doubtful: true }]);
    expect(await collectEvents(run, "tool.suspended")).toHaveLength(1);
  });

  it("keeps a question in the inbox", async () => {
    const run = await startWaiting(client, [createCall("write_question")]);
    while ((await countExecutions(run)) < 3) await run.pause().then(() => run.resume());
    await waitUntilPassing(async () => {
      const inbox = await Array.fromAsync(client.approvals.list());
      expect(inbox.map(({ id }: any) => id)).toContain(`${run.id}~1`);
    });
    await client.approvals.approve(`${run.id}~1`, { user: manager, answer: "Ship." });
    expect((await run.result()).output).toContain("Ship.");
  });

  it("carries the calls that have not started, and runs them in order", async () => {
    const run = await client.start("serial", {
      turns: [[createPollCall(150), createEventCall(createKey(), { timeout: 1 })]],
    });
    expect(JSON.parse((await run.result()).output)).toEqual(["150", '{"type":"timeout"}']);
    expect(getExecutions(run)).toEqual(["poll", "read_event"]);
    expect(await countExecutions(run)).toBeGreaterThan(1);
  });

  it("keeps a sub-agent's polls out of its parent's history", async () => {
    const task = JSON.stringify({ turns: [[createPollCall(250)]] });
    const run = await client.start("parent", { turns: [[createCall("waiter", { task })]] });
    expect((await run.result()).output).toContain("250");
    const { events } = await client.store.temporal.workflow
      .getHandle(run.id, (await collectEvents(run, "run.started"))[0].cursor.split(".")[0])
      .fetchHistory();
    expect(events.length).toBeLessThan(250);
  });
});
