import { randomUUID } from "node:crypto";
import { toolResult } from "perdure";
import { afterAll, describe, expect, it } from "vitest";
import { createBreakpoint } from "../support/breakpoint.js";
import { createTestEngine, waitForEvent } from "../support/engine.js";
import {
  createCallStep,
  createRange,
  createScriptedAgent,
  createTool,
  expiredKeyStep,
  getExecutionSizes,
  getToolResultTexts,
  getUserTexts,
} from "./support.js";

const breakpointsByText = new Map<string, ReturnType<typeof createBreakpoint<void>>>();
const whoami = createTool("whoami", (_, { user }) => toolResult({ content: user.id, ui: { badge: user.id } }));
const whereami = createTool("whereami", (_, { sessionId }) => `in ${sessionId ?? "no session"}`);
const chatAgent = createScriptedAgent(
  "chat",
  [
    async (request) => {
      const { role, text } = request.messages.at(-1)!;
      await breakpointsByText.get(text)?.hit();
      if (role === "tool") return { text: `You are ${getToolResultTexts(request).at(-1)}.` };
      if (text === "Where am I?") return createCallStep("whereami");
      if (text === "Fail.") return expiredKeyStep;
      return text === "Who am I?"
        ? createCallStep("whoami")
        : { text: `${getUserTexts(request).length}: ${text.slice(0, 12)}` };
    },
  ],
  { tools: [whoami, whereami] },
);

const { client, stop } = await createTestEngine({ agents: [chatAgent], rolloverEvents: 20, storage: false });
afterAll(stop);

const waitForOutput = async (pendingReply) => (await (await pendingReply).result()).output;

/** Sends a message and suspends its model call until the test calls `release`. */
async function sendAndSuspend(session) {
  const [text, breakpoint] = [randomUUID(), createBreakpoint()];
  breakpointsByText.set(text, breakpoint);
  const reply = await session.send(text, { id: "busy" });
  await breakpoint.reached;
  return { reply, release: breakpoint.release };
}

describe.concurrent("a session", () => {
  it("passes its ID to tools as ctx.sessionId, which is undefined for a plain run", async () => {
    const id = randomUUID();
    expect(await waitForOutput(client.session(chatAgent, id).send("Where am I?"))).toBe(`You are in ${id}.`);
    expect(await waitForOutput(client.start(chatAgent, "Where am I?"))).toBe("You are in no session.");
  });

  it("answers concurrent senders separately, each with that sender as ctx.user", async () => {
    const id = randomUUID();
    const [firstSender, secondSender] = ["user-1", "user-2"].map((user) =>
      client.session(chatAgent, id, { user: { id: user } }),
    );
    const answers = await Promise.all(
      [firstSender!, secondSender!].map((session) => waitForOutput(session.send("Who am I?"))),
    );
    expect(answers).toEqual(["You are user-1.", "You are user-2."]);
    const badges = (await firstSender!.transcript()).flatMap((message) => (message.role === "tool" ? message.ui : []));
    expect(badges).toEqual([{ badge: "user-1" }, { badge: "user-2" }]);
  });

  it("deduplicates a message ID that is in progress, queued or completed", async () => {
    const session = client.session(chatAgent, randomUUID());
    const { reply, release } = await sendAndSuspend(session);
    const sent = ["busy", "a", "a", "b", "c", "d"].map((id) => session.send(id, { id }));
    await Promise.all(sent);
    release();
    const first = await waitForOutput(reply);
    expect(await Promise.all(sent.map(waitForOutput))).toEqual([first, "2: a", "2: a", "3: b", "4: c", "5: d"]);
    expect((await getExecutionSizes(session.runId)).length).toBeGreaterThan(1);
    expect(await waitForOutput(session.send("Other text.", { id: "a" }))).toBe("2: a");
    expect(await session.transcript()).toHaveLength(10);
  });

  it("preserves the order of a queue larger than one payload across continue-as-new", async () => {
    const session = client.session(chatAgent, randomUUID());
    const { release } = await sendAndSuspend(session);
    const texts = createRange(6).map((number) => `message ${number}`.padEnd(number % 3 ? 600_000 : 12));
    const replies = await Promise.all(texts.map((text) => session.send(text)));
    await session.close();
    release();
    expect(await Promise.all(replies.map(waitForOutput))).toEqual(
      texts.map((text, index) => `${index + 2}: ${text.slice(0, 12)}`),
    );
    expect((await getExecutionSizes(session.runId)).length).toBeGreaterThan(1);
    await client.run(session.runId).result();
    await expect(session.send("More.")).rejects.toMatchObject({ code: "conflict" });
  });

  it("stays open after a failed answer, and resets the budget for each answer", async () => {
    const session = client.session(chatAgent, randomUUID(), { budget: { turns: 1 }, user: { id: "user-1" } });
    await expect(waitForOutput(session.send("Fail."))).rejects.toMatchObject({ code: "model_error" });
    await expect(waitForOutput(session.send("Who am I?"))).rejects.toMatchObject({ code: "budget_exceeded" });
    expect(await (await session.send("Hi.")).result()).toMatchObject({ output: "3: Hi.", usage: { turns: 1 } });
    expect((await client.run(session.runId).describe()).usage.turns).toBe(2);
  });

  it("streams events to a subscriber from before its first message until it is closed", async () => {
    const session = client.session(chatAgent, randomUUID());
    expect([await session.transcript(), await Array.fromAsync(session.events({ follow: false }))]).toEqual([[], []]);
    const collectedEvents = Array.fromAsync(session.events());
    for (const number of createRange(4)) await waitForOutput(session.send(`m${number}`));
    await session.close();
    const turnEventTypes = ["message.received", "model.completed", "answer.completed"];
    const types = (await collectedEvents).map(({ type }) => type);
    expect(types).toEqual(["run.started", ...createRange(4).flatMap(() => turnEventTypes), "run.completed"]);
  });

  it("delivers a steering message in the current answer, before queued messages", async () => {
    const session = client.session(chatAgent, randomUUID());
    const { reply, release } = await sendAndSuspend(session);
    const queued = await session.send("Queued.");
    await client.run(session.runId).steer("Steered.");
    release();
    expect([await waitForOutput(reply), await waitForOutput(queued)]).toEqual(["2: Steered.", "3: Queued."]);
  });

  it("rejects every pending reply when it is cancelled", async () => {
    const session = client.session(chatAgent, randomUUID());
    const { reply } = await sendAndSuspend(session);
    const queued = await session.send("Queued.");
    await client.run(session.runId).cancel();
    await waitForEvent(session, "run.cancelled");
    for (const pendingReply of [reply, queued])
      await expect(pendingReply.result()).rejects.toMatchObject({ code: "cancelled" });
  });
});
