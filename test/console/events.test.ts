import { randomBytes } from "node:crypto";
import { afterAll, expect, it } from "vitest";
import { createTestEngine } from "../support/engine.js";
import {
  collectOutcomes,
  createEventCall,
  createKey,
  createWaiter,
  listQueuedData,
  startWaiting,
} from "../waits/support.js";
import { serveConsole } from "./console-fixture.js";

const engine = await createTestEngine({ agents: [createWaiter("waiter")] });
const { client } = engine;
const { request, close } = await serveConsole({ client, operators: ["ops"] });
afterAll(() => {
  close();
  return engine.stop();
});

it("resumes a waiting run with an operator's event, and rejects another user's", async () => {
  const key = createKey();
  const run = await startWaiting(client, [createEventCall(key)]);
  expect(await request("ana", "POST /events", { key, data: "ana" })).toMatchObject({ status: 403 });
  expect(await request("olga", "POST /events", { key, data: "olga" })).toEqual({ status: 200, body: { ok: true } });
  expect(await collectOutcomes(run)).toMatchObject([{ type: "event", key, data: "olga" }]);
});

it("lists a key's queued events, and counts a repeated id once", async () => {
  const key = `${createKey()} /?#&é`;
  for (const body of [{ id: "a", data: 1, ttl: "2h" }, { id: "a", data: 2 }, {}])
    await request("olga", "POST /events", { key, ...body });
  const route = `GET /events?key=${encodeURIComponent(key)}`;
  await expect.poll(async () => (await request("ana", route)).body.items).toHaveLength(2);
  const { body } = await request("ana", route);
  expect(body).toMatchObject({
    items: [
      { key, data: 1 },
      { key, data: null },
    ],
    more: false,
  });
  expect(Date.parse(body.items[0].expiresAt) - Date.parse(body.items[0].sentAt)).toBe(7_200_000);
  expect((await request("ana", `${route}&limit=1`)).body).toEqual({ items: [body.items[0]], more: true });
  expect(await request("ana", "GET /events")).toMatchObject({ status: 400 });
});

it("rejects an invalid event with 400, and stores nothing", async () => {
  const key = createKey();
  for (const [body, message] of [
    [{ data: 1 }, "body.key"],
    [{ key: "a\nb" }, "on one line"],
    [{ key, payload: 1 }, "payload"],
    [{ key, ttl: "soon" }, "body.ttl"],
    [{ key, data: "x".repeat(300_000) }, "the limit is 256 KB"],
    [`{"key":"${key}","data":[{"account":9007199254740993}]}`, '"account" in the data is too large'],
  ] as const)
    expect(await request("olga", "POST /events", body)).toMatchObject({
      status: 400,
      body: { error: { code: "invalid", message: expect.stringContaining(message) } },
    });
  expect(await listQueuedData(client, key)).toEqual([]);
});

it("responds 503 with the cause when a key's queue is full", async () => {
  const key = createKey();
  // Small enough to stay in the queue's history, instead of in `storage`.
  const sendEvent = () => request("olga", "POST /events", { key, data: randomBytes(22_000).toString("base64") });
  let response = await sendEvent();
  for (let count = 0; count < 200 && response.status === 200; count++) response = await sendEvent();
  expect(response).toMatchObject({
    status: 503,
    body: { error: { code: "unavailable", message: expect.stringContaining("has reached its limit") } },
  });
});

it("accepts a body with a byte-order mark, and rejects one that is not UTF-8", async () => {
  const key = createKey();
  const text = JSON.stringify({ key, data: "Müller" });
  expect(await request("olga", "POST /events", Buffer.from(text, "latin1"))).toMatchObject({ status: 400 });
  await request("olga", "POST /events", `\ufeff${text}`);
  expect(await listQueuedData(client, key)).toEqual(["Müller"]);
});
