import { afterAll, describe, expect, it } from "vitest";
import { createBreakpoint } from "../support/breakpoint.js";
import { collectEvents, createTestEngine, waitForEvent } from "../support/engine.js";
import {
  collectLifecycleTypes,
  createCallStep,
  createRange,
  createScriptedAgent,
  createTool,
  getExecutionSizes,
  getUserTexts,
} from "./support.js";

const tickCounts = new Map<string, number>();
const tickTool = createTool("tick", (_, { runId }) => void tickCounts.set(runId, (tickCounts.get(runId) ?? 0) + 1));
const loopingAgent = createScriptedAgent(
  "looping",
  [
    (request) =>
      getUserTexts(request).includes("Stop.") ? { text: getUserTexts(request).join(" ") } : createCallStep("tick"),
  ],
  { tools: [tickTool], budget: { turns: Infinity } },
);

const [finalAnswerBreakpoint, modelBreakpoint] = [createBreakpoint(), createBreakpoint()];
const finalAnswerAgent = createScriptedAgent("final_answer", [
  () => finalAnswerBreakpoint.hit().then(() => ({ text: "In English." })),
  (request) => ({ text: `Then: ${getUserTexts(request).at(-1)}` }),
]);
const suspendedAgent = createScriptedAgent(
  "suspended",
  [() => modelBreakpoint.hit().then(() => createCallStep("tick")), { text: "Done." }],
  {
    tools: [tickTool],
  },
);

// With `rolloverEvents: 1`, every turn ends in continue-as-new.
const { client, stop } = await createTestEngine({
  agents: [loopingAgent, finalAnswerAgent, suspendedAgent],
  rolloverEvents: 1,
});
afterAll(stop);

describe.concurrent("steering", () => {
  it("delivers each message once and in order across continue-as-new", async () => {
    const run = await client.start(loopingAgent, "Go.");
    const texts = createRange(24).map((number) => `m${number}`);
    for (const [index, text] of texts.entries()) {
      if (index % 6 === 0) await waitForEvent(run, "model.completed", ({ turn }) => turn > (index / 6) * 2);
      await run.steer(text);
    }
    await run.steer("Stop.");
    const { output, usage } = await run.result();
    expect(output).toBe(["Go.", ...texts, "Stop."].join(" "));
    expect((await getExecutionSizes(run.id)).length).toBeGreaterThan(6);
    expect(tickCounts.get(run.id)).toBe(usage.turns - 1);
    const events = await Array.fromAsync(run.events());
    const received = events.filter((event) => event.type === "message.received");
    expect(received.map(({ content }) => content)).toEqual([...texts, "Stop."]);
    expect(await Array.fromAsync(run.events({ after: received[10]!.cursor }))).toEqual(
      events.slice(events.indexOf(received[10]!) + 1),
    );
  });

  it("adds a turn for a message received during the final model call, and rejects one after the run ends", async () => {
    const run = await client.start(finalAnswerAgent, "Hi.");
    await finalAnswerBreakpoint.reached;
    await run.steer("In French.", { user: { id: "clerk-1" } });
    finalAnswerBreakpoint.release();
    expect(await run.result()).toMatchObject({ output: "Then: In French.", usage: { turns: 2 } });
    expect((await run.transcript())[2]).toEqual({ role: "user", content: "In French.", user: { id: "clerk-1" } });
    await expect(run.steer("More.")).rejects.toMatchObject({
      code: "conflict",
      message: expect.stringMatching(/has ended \(completed\)/),
    });
  });

  it("either delivers or rejects a message that races the run's completion", async () => {
    const run = await client.start(loopingAgent, "Stop.");
    const accepted: string[] = [];
    for (const number of createRange(12)) {
      await run.steer(`m${number}`).then(
        () => accepted.push(`m${number}`),
        (error) => expect(error.code).toBe("conflict"),
      );
      await waitForEvent(run, "model.completed", ({ text }) => text.endsWith(accepted.at(-1) ?? ""));
    }
    expect((await run.result()).output).toBe(["Stop.", ...accepted].join(" "));
  });

  it("rejects an empty or oversized message", async () => {
    await expect(client.run("any").steer(" ")).rejects.toThrow("needs some text");
    await expect(client.run("any").steer("x".repeat(40_000))).rejects.toThrow("the limit is 32 KB");
  });
});

describe.concurrent("pausing and cancelling", () => {
  it("dispatches no tool call while paused", async () => {
    const run = await client.start(suspendedAgent, "Go.");
    await modelBreakpoint.reached;
    await run.pause();
    await waitForEvent(run, "run.paused");
    modelBreakpoint.release();
    await waitForEvent(run, "model.completed");
    expect((await run.describe()).status).toBe("paused");
    await run.resume();
    await run.result();
    expect((await Array.fromAsync(run.events())).map(({ type }) => type)).toEqual([
      ...["run.started", "run.paused", "model.completed", "run.resumed"],
      ...["tool.started", "tool.completed", "model.completed", "run.completed"],
    ]);
  });

  it("preserves pause, resume and cancel signals across continue-as-new", async () => {
    const run = await client.start(loopingAgent, "Go.");
    for (const round of createRange(5)) {
      await waitForEvent(run, "tool.completed", ({ callId }) => callId === `call-${round * 2}-1`);
      await run.pause();
      await run.resume();
    }
    await run.cancel();
    await expect(run.result()).rejects.toMatchObject({ code: "cancelled" });
    const lifecycleTypes = await collectLifecycleTypes(run);
    expect(lifecycleTypes).toEqual([
      "run.started",
      ...createRange(5).flatMap(() => ["run.paused", "run.resumed"]),
      "run.cancelled",
    ]);
    expect((await run.describe()).usage.turns).toBe((await collectEvents(run, "model.completed")).length);
  });

  it.for([1, 2, 3])("stops when cancelled during the continue-as-new after turn %i", async (turn) => {
    const run = await client.start(loopingAgent, "Go.");
    await waitForEvent(run, "tool.started", ({ callId }) => callId === `call-${turn}-1`);
    await run.cancel();
    await expect(run.result()).rejects.toMatchObject({ code: "cancelled" });
    const succeeded = (await collectEvents(run, "tool.completed")).filter(({ status }) => status === "ok");
    expect(succeeded).toHaveLength(tickCounts.get(run.id) ?? 0);
  });
});
