import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { batch } from "perdure";
import { describe, it, type TestContext, vi } from "vitest";
import { createCallStep, createScriptedAgent, createTool, getToolResultTexts } from "../runs/support.js";
import { collectEvents, createTestEngine } from "../support/engine.js";
import { createFaultyStorage, createLargeText, type FaultyStorage, failGetsAfterPut } from "./faulty-storage.js";

/** Longer than the heartbeat timeout, a workflow task's timeout and a put's timeout. */
const OUTAGE_MS = 12_000;

async function startEngine({ onTestFinished }: TestContext, options: object, storage = createFaultyStorage()) {
  const engine = await createTestEngine({ storage, ...options });
  onTestFinished(engine.stop);
  return { ...engine, storage };
}

/** Waits for the first failed `operation`, and ends the outage `OUTAGE_MS` later. */
async function waitForOutageEnd(storage: FaultyStorage, operation: "put" | "get") {
  await vi.waitUntil(() => storage.faultCounts[operation] > 0, 60_000);
  await sleep(OUTAGE_MS);
  storage.faults[operation] = undefined;
}

describe.concurrent.each(["reject", "hang"] as const)("while storage operations %s", (fault) => {
  it("keeps model responses and tool results, and collects a batch's items", async (context) => {
    const { expect } = context;
    const text = createLargeText();
    const [read, write] = [vi.fn(() => text), vi.fn(() => text)];
    const createCaller = (name: string, run: () => string, options: object) =>
      createScriptedAgent(name, [createCallStep("call"), { text: "Done." }], {
        tools: [createTool("call", run, options)],
      });
    const writer = createScriptedAgent("writer", [{ text }]);
    const reader = createCaller("reader", read, { effect: "read", retry: { attempts: 1 } });
    const payer = createCaller("payer", write, {});
    const summarizer = createScriptedAgent("summarizer", [{ text: "Done." }]);
    const declared = batch({ name: "declared", agent: summarizer, items: () => [{ input: text }] });
    const agents = [writer, reader, payer, summarizer];
    const { client, storage } = await startEngine(context, { agents, batches: [declared] });

    storage.faults.put = fault;
    const runs = await Promise.all([writer, reader, payer].map((agent) => client.start(agent, "Go.")));
    const reply = await client.session(writer, randomUUID()).send("Go.");
    const job = await client.batch(declared);
    // A run that stores no blob is unaffected.
    expect((await (await client.start(summarizer, "Go.")).result()).output).toBe("Done.");
    await waitForOutageEnd(storage, "put");

    const results = await Promise.all([...runs, reply].map((run) => run.result()));
    expect(results.map(({ output }) => output)).toEqual([text, "Done.", "Done.", text]);
    expect((await job.ended()).progress).toMatchObject({ completed: 1, failed: 0 });
    expect(writer.requests).toHaveLength(2);
    expect(write).toHaveBeenCalledTimes(1);
    // Once in a local activity, which cannot keep a result, and once in a regular activity.
    expect(read.mock.calls.length).toBeLessThanOrEqual(2);
    for (const agent of [reader, payer])
      expect(getToolResultTexts(agent.requests.at(-1)!)[0]).toContain(text.slice(0, 100));
  });

  it("runs a call once, and not in doubt, after its input was unreadable", async (context) => {
    const { expect } = context;
    const [text, storage] = [createLargeText(), createFaultyStorage()];
    const [read, write] = [vi.fn(() => "Read."), vi.fn(() => "Paid.")];
    const calls = ["read", "write"].map((name) => ({ name, args: { text } }));
    const caller = createScriptedAgent("caller", [{ calls }, { text: "Done." }], {
      tools: [createTool("read", read, { effect: "read" }), createTool("write", write)],
    });
    // The first put is of the model's response, and the second of a tool activity's input.
    const { client } = await startEngine(context, { agents: [caller] }, failGetsAfterPut(storage, 2, fault));

    const run = await client.start(caller, "Go.");
    await waitForOutageEnd(storage, "get");
    expect((await run.result()).output).toBe("Done.");
    expect((await collectEvents(run, "tool.completed")).map(({ status }) => status)).toEqual(["ok", "ok"]);
    expect([read.mock.calls.length, write.mock.calls.length, caller.requests.length]).toEqual([1, 1, 2]);
  });

  it("rejects start() and send() with the cause", async (context) => {
    const { expect } = context;
    const idle = createScriptedAgent("idle", []);
    const { client, storage } = await startEngine(context, { agents: [idle] });
    storage.faults.put = fault;
    const requests = [
      client.start(idle, createLargeText()),
      client.session(idle, randomUUID()).send(createLargeText()),
    ];
    const message = expect.stringMatching(/^`storage` failed to put .*(503 Slow Down|no response within 10 s)/);
    await Promise.all(
      requests.map((request) => expect(request).rejects.toMatchObject({ code: "unavailable", message })),
    );
  });

  it("cancels a run and shuts down, leaving other runs to the next worker", async (context) => {
    const { expect } = context;
    const [text, taskQueue] = [createLargeText(), randomUUID()];
    const read = vi.fn(() => text);
    const writer = createScriptedAgent("writer", [{ text }]);
    const reader = createScriptedAgent("reader", [createCallStep("read"), { text: "Done." }], {
      tools: [createTool("read", read, { effect: "read", retry: { attempts: 1 } })],
    });
    const options = { agents: [writer, reader], taskQueue };
    const { client, storage, stop } = await startEngine(context, options);
    storage.faults.put = fault;
    const runs = await Promise.all([writer, writer, reader].map((agent) => client.start(agent, "Go.")));
    await expect.poll(() => [writer.requests.length, read.mock.calls.length]).toEqual([2, 2]);
    await runs[0].cancel();
    await expect(runs[0].result()).rejects.toMatchObject({ code: "cancelled" });
    await stop();

    storage.faults.put = undefined;
    const next = await startEngine(context, options, storage);
    expect((await next.client.run(runs[1].id).result()).output).toBe(text);
    expect(await collectEvents(next.client.run(runs[2].id), "tool.completed")).toMatchObject([{ status: "ok" }]);
  });
});

it("shuts down while a local activity cannot read its input", async (context) => {
  const storage = createFaultyStorage();
  const options = { agents: [createScriptedAgent("summarizer", [{ text: "Done." }])], taskQueue: randomUUID() };
  // The first put is of the run's input, and the second of the input of its first local activity.
  const { client, stop } = await startEngine(context, options, failGetsAfterPut(storage, 2, "reject"));
  const { id } = await client.start("summarizer", createLargeText());
  await context.expect.poll(() => storage.faultCounts.get).toBeGreaterThan(0);
  await stop();

  storage.faults.get = undefined;
  const next = await startEngine(context, options, storage);
  context.expect((await next.client.run(id).result()).output).toBe("Done.");
});

it("logs the cause of an outage once, and its recovery", async (context) => {
  const log = vi.spyOn(console, "error").mockImplementation(() => {});
  context.onTestFinished(() => log.mockRestore());
  const writer = createScriptedAgent("writer", [{ text: createLargeText() }]);
  const { client, storage } = await startEngine(context, { agents: [writer] });
  storage.faults.put = "reject";
  const run = await client.start(writer, "Go.");
  await context.expect.poll(() => storage.faultCounts.put).toBeGreaterThan(3);
  storage.faults.put = undefined;
  await run.result();
  context
    .expect(log.mock.calls.flat())
    .toEqual([
      context.expect.stringMatching(/^`storage` failed to put blob \w+ \(503 Slow Down\)/),
      context.expect.stringMatching(/^`storage` has recovered/),
    ]);
});
