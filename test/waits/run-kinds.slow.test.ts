// Waits in each kind of run, with encryption, and through continue-as-new.
import { randomBytes, randomUUID } from "node:crypto";
import { afterAll, describe, expect, it } from "vitest";
import { createTestEngine } from "../support/engine.js";
import { createCall, createEventCall, createKey, createWaiter, waitUntilPassing } from "./support.js";

const encryptionKeys = [{ id: "main", key: randomBytes(32).toString("base64") }];
const engine = await createTestEngine({ agents: [createWaiter("waiter")], encryptionKeys, rolloverEvents: 40 });
const { client, taskQueue } = engine;
afterAll(() => engine.stop());

const pollCall = createCall("poll", { count: 110, interval: 0 });

describe.concurrent("a wait", () => {
  it("does not block its schedule's next start", async ({ onTestFinished }) => {
    const key = createKey();
    await client.schedules.set("chase", {
      cron: "0 2 1 1 *",
      agent: "waiter",
      input: { turns: [[createEventCall(key)]] },
    });
    onTestFinished(() => client.schedules.delete("chase"));
    for (const count of [1, 2]) {
      await waitUntilPassing(() => client.schedules.trigger("chase"));
      await waitUntilPassing(async () => {
        const runs: any[] = await Array.fromAsync(client.runs({ status: "waiting" }));
        expect(runs.filter(({ id }) => id.startsWith("chase-"))).toHaveLength(count);
      });
    }
  });

  it("holds a session's answer, and stores neither its key nor its data in plain text", async () => {
    const key = createKey();
    const session = client.session("waiter", randomUUID());
    const reply = await session.send(JSON.stringify({ turns: [[pollCall, createEventCall(key)]] }));
    await waitUntilPassing(async () =>
      expect((await client.run(session.runId).describe()).waits).toMatchObject([{ keys: [key] }]),
    );
    await client.sendEvent(key, "confidential");
    expect((await reply.result()).output).toMatch(/"110".*confidential/);
    for await (const { history } of client.store.temporal.workflow
      .list({ query: `TaskQueue = '${taskQueue}'` })
      .intoHistories()) {
      const text = JSON.stringify(history.events, function (name, value) {
        return this[name] instanceof Uint8Array ? Buffer.from(this[name]).toString() : value;
      });
      expect([text.includes(key), text.includes("confidential")]).toEqual([false, false]);
    }
  });

  it("polls in an invoked tool", async () => {
    const workflowId = randomUUID();
    const args = [{ v: 2, agent: "poll", invoked: true, input: pollCall.args }];
    await client.store.temporal.workflow.start("perdureRun", { workflowId, taskQueue, args });
    expect((await client.run(workflowId).result()).output).toBe(110);
  });

  it("gives batch items their results", async () => {
    const items = [1, 2].map(() => ({
      input: { turns: [[pollCall], [createCall("poll", { count: 1, interval: 0 })]] },
    }));
    const job = await client.batch("waiter", items, { concurrency: 1 });
    expect((await Array.fromAsync(job.results())).map(({ output }: any) => output)).toEqual([
      '["110","1"]',
      '["110","1"]',
    ]);
  });
});
