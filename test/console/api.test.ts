import { randomUUID } from "node:crypto";
import { afterAll, beforeAll, describe, expect, it } from "vitest";
import { z } from "zod";
import { waitForEvent } from "../support/engine.js";
import { type ConsoleFixture, startConsoleFixture } from "./console-fixture.js";

let fixture: ConsoleFixture;
let operations: { route: RegExp; schema: z.ZodType }[];
let errorSchema: z.ZodType;
beforeAll(async () => {
  fixture = await startConsoleFixture();
  const { paths, components } = (await fixture.request("ana", "GET /openapi.json")).body;
  operations = Object.entries<any>(paths).flatMap(([path, methods]) =>
    Object.entries<any>(methods).map(([method, { responses }]) => ({
      route: new RegExp(`^${method} ${path.replace("{id}", "[^/]+")}(\\?|$)`, "i"),
      schema: toStrictSchema(responses[200]),
    })),
  );
  errorSchema = toStrictSchema(components.responses.Problem);
});
afterAll(() => fixture.close());

/** Compiles an OpenAPI response. Objects reject undocumented fields, unless their schema explicitly allows them. */
function toStrictSchema({ content }: any): z.ZodType {
  const [{ schema }] = Object.values<any>(content);
  const closeObject = (_: string, node: any) =>
    node?.type === "object" ? { additionalProperties: false, ...node } : node;
  return z.fromJSONSchema(JSON.parse(JSON.stringify(schema), closeObject));
}

const getResponseSchema = (route: string) => operations.find((operation) => operation.route.test(route))!.schema;

/** Sends a request, and asserts a 200 response that strictly matches the OpenAPI document. */
async function requestOk(route: string, body?: unknown) {
  const response = await fixture.request("ana", route, body);
  expect(response, route).toMatchObject({ status: 200 });
  getResponseSchema(route).parse(response.body);
  return response.body;
}

const listIds = async (route: string) => (await requestOk(route)).items.map(({ id }) => id);
const ACME_PAYMENT = { payee: "Acme", cents: 100 };

describe.concurrent("runs", () => {
  it("starts a run idempotently under an id with special characters, then lists and gets it", async ({ expect }) => {
    const id = "orders/7 ?#%é";
    const start = { agent: "payments", input: [], id };
    expect([await requestOk("POST /runs", start), await requestOk("POST /runs", start)]).toEqual([{ id }, { id }]);
    expect(await fixture.request("ana", "POST /runs", { ...start, input: [ACME_PAYMENT] })).toMatchObject({
      status: 409,
    });
    await fixture.client.run(id).result();
    expect(await requestOk(`GET /runs/${encodeURIComponent(id)}`)).toMatchObject({
      status: "completed",
      usage: { turns: 1 },
    });
    await expect.poll(() => listIds("GET /runs?status=completed&agent=payments&since=1+day")).toContain(id);
    expect(await listIds("GET /runs?agent=x'OR'1'='1")).toEqual([]);
  });

  it("returns the open run that has the key", async ({ expect }) => {
    const start = { agent: "payments", input: [ACME_PAYMENT], key: "INV-7" };
    const { id } = await requestOk("POST /runs", start);
    expect(await requestOk("POST /runs", { ...start, input: [] })).toEqual({ id });
    expect(await requestOk(`GET /runs/${id}`)).toMatchObject({ key: "INV-7" });
    await requestOk(`POST /runs/${id}/cancel`);
  });

  it("steers, pauses, resumes and cancels", async ({ expect }) => {
    const { run } = await fixture.startPaymentRun(ACME_PAYMENT);
    const getStatus = async () => (await requestOk(`GET /runs/${run.id}`)).status;
    await requestOk(`POST /runs/${run.id}/steer`, { text: "Be brief." });
    await requestOk(`POST /runs/${run.id}/pause`);
    await expect.poll(getStatus).toBe("paused");
    await requestOk(`POST /runs/${run.id}/resume`);
    await expect.poll(getStatus).toBe("waiting");
    await requestOk(`POST /runs/${run.id}/cancel`);
    await expect.poll(getStatus).toBe("cancelled");
    expect(await fixture.request("ana", `POST /runs/${run.id}/pause`)).toMatchObject({ status: 409 });
  });

  it("retries with a larger budget", async ({ expect }) => {
    const { id } = await requestOk("POST /runs", { agent: "payments", input: [{ payee: 1 }], budget: { turns: 1 } });
    await expect(fixture.client.run(id).result()).rejects.toMatchObject({ code: "budget_exceeded" });
    expect(await requestOk(`GET /runs/${id}`)).toMatchObject({ status: "failed", error: { code: "budget_exceeded" } });
    await requestOk(`POST /runs/${id}/retry`, { budget: { turns: 2 } });
    expect((await fixture.client.run(id).result()).usage.turns).toBe(2);
  });

  it("streams events, resumes after any of them, and responds 204 after the last", async ({ expect }) => {
    const { run, id } = await fixture.startPaymentRun(ACME_PAYMENT);
    const openStream = (headers = {}, query = "") =>
      fetch(`${fixture.url}/api/runs/${run.id}/events${query}`, { headers: { cookie: "user=ana", ...headers } });
    const readEvents = async (response: Response) =>
      [...(await response.text()).matchAll(/^id: (.*)\ndata: (.*)\n\n/gm)].map(([, id, data]) => [
        id,
        JSON.parse(data!),
      ]);

    const live = await openStream();
    expect(live.headers.get("content-type")).toBe("text/event-stream");
    await requestOk(`POST /approvals/${encodeURIComponent(id)}/approve`);
    const stored = (await Array.fromAsync(run.events())).map((event) => [event.cursor, event] as const);
    const streamed = await readEvents(live);
    expect(streamed).toEqual(stored);
    for (const [, event] of streamed) getResponseSchema(`GET /runs/${run.id}/events`).parse(event);
    for (const [index, [cursor]] of stored.entries()) {
      const resumed = await openStream({ "last-event-id": cursor }, `?after=${stored[0]![0]}`);
      expect(resumed.status).toBe(index === stored.length - 1 ? 204 : 200);
      expect(await readEvents(resumed)).toEqual(stored.slice(index + 1));
    }
    expect(await readEvents(await openStream({}, `?after=${stored[1]![0]}`))).toEqual(stored.slice(2));
    expect((await openStream({ "last-event-id": "nonsense" })).status).toBe(400);
  });
});

describe.concurrent("approvals", () => {
  it("lists, counts, edits and approves", async ({ expect }) => {
    const { run, id } = await fixture.startPaymentRun({ payee: "Acme", cents: 500_000 });
    const getPath = (id: string) => `/approvals/${encodeURIComponent(id)}`;
    await expect.poll(() => listIds("GET /approvals?role=finance")).toContain(id);
    expect(await listIds(`GET /approvals?runId=${run.id}&role=support`)).toEqual([]);

    const args = { payee: "Acme", cents: 400_000 };
    const { status, approvalId } = await requestOk(`POST ${getPath(id)}/approve`, { args });
    expect(status).toBe("counted");
    expect(await requestOk(`GET ${getPath(id)}`)).toMatchObject({ status: "replaced", replacedBy: approvalId });
    expect(await fixture.request("ben", `POST ${getPath(id)}/approve`)).toMatchObject({
      status: 409,
      body: { error: { code: "not_pending" } },
    });
    expect((await fixture.request("ben", `POST ${getPath(approvalId)}/approve`)).body.status).toBe("approved");
    await run.result();
    expect(fixture.getPayments(run)).toMatchObject([{ args, approvedBy: ["ana", "ben"] }]);
  });

  it("returns the in-doubt calls of an approval request", async ({ expect }) => {
    const lostPayment = { ...ACME_PAYMENT, memo: "lose the response" };
    const { run } = await fixture.startPaymentRun(lostPayment, { ...ACME_PAYMENT, cents: 200 }, lostPayment);
    const inDoubtCalls: unknown[] = [];
    for await (const event of run.events()) {
      if (event.type !== "approval.requested") continue;
      const path = `/approvals/${encodeURIComponent(event.approval.id)}`;
      inDoubtCalls.push((await requestOk(`GET ${path}`)).doubts);
      await requestOk(`POST ${path}/approve`);
    }
    expect(inDoubtCalls).toMatchObject([undefined, [{ args: lostPayment }], [{ args: lostPayment, seen: true }]]);
  });

  it("approves nothing on a misspelled or invalid edit, and denies with a note", async ({ expect }) => {
    const { run, id } = await fixture.startPaymentRun(ACME_PAYMENT);
    const path = `POST /approvals/${encodeURIComponent(id)}`;
    for (const body of [
      { arguments: { ...ACME_PAYMENT, cents: 1 } },
      { args: { ...ACME_PAYMENT, cents: "1" } },
      { args: { ...ACME_PAYMENT, cent: 1 } },
    ])
      expect(await fixture.request("ana", `${path}/approve`, body)).toMatchObject({ status: 400 });
    expect(await requestOk(`${path}/deny`, { note: "Not ours." })).toMatchObject({ status: "denied" });
    expect((await run.result()).output).toContain("Not ours.");
    expect(fixture.getPayments(run)).toEqual([]);
  });
});

describe.concurrent("batches and schedules", () => {
  it("starts a batch for the caller, shows its outcomes, and cancels it", async ({ expect }) => {
    const items = [
      { key: "a", input: [] },
      { key: "b", input: [] },
      { key: "c", input: [ACME_PAYMENT] },
    ];
    const { id } = await requestOk("POST /batches", { agent: "payments", items });
    const getJob = () => requestOk(`GET /batches/${id}`);
    await expect.poll(getJob).toMatchObject({ progress: { total: 3, completed: 2, waiting: 1 } });
    await expect.poll(() => listIds("GET /batches?agent=payments")).toContain(id);
    expect((await waitForEvent(fixture.client.run(`${id}.2`), "approval.requested")).approval.requestedBy?.id).toBe(
      "ana",
    );
    expect(await requestOk(`GET /batches/${id}/results?limit=1`)).toMatchObject({
      items: [{ status: "completed" }],
      more: true,
    });
    await requestOk(`POST /batches/${id}/cancel`);
    await expect.poll(getJob).toMatchObject({ status: "cancelled" });
    expect(await requestOk(`GET /batches/${id}/results?status=cancelled`)).toMatchObject({
      items: [{ key: "c" }],
      more: false,
    });
  });

  it("retries the items that were skipped when the budget ran out", async ({ expect }) => {
    const items = [{ input: [] }, { input: [] }];
    const { id } = await requestOk("POST /batches", { agent: "payments", items, concurrency: 1, budget: { turns: 1 } });
    const getJob = () => requestOk(`GET /batches/${id}`);
    await expect.poll(getJob).toMatchObject({ progress: { completed: 1, skipped: 1 }, endedAt: expect.any(String) });
    await requestOk(`POST /batches/${id}/retry`, { budget: { turns: 10 } });
    await expect.poll(getJob).toMatchObject({ progress: { completed: 2 } });
  });

  it("sets, pauses, resumes, triggers and deletes a schedule", async ({ expect }) => {
    const id = randomUUID();
    const path = `/schedules/${id}`;
    await requestOk(`PUT ${path}`, { agent: "payments", input: [], cron: "0 2 29 2 *", timezone: "Europe/Paris" });
    await expect.poll(() => listIds("GET /schedules")).toEqual([id]);
    await requestOk(`POST ${path}/pause`);
    expect(await requestOk(`GET ${path}`)).toMatchObject({ paused: true, timezone: "Europe/Paris" });
    await requestOk(`POST ${path}/resume`);
    await requestOk(`POST ${path}/trigger`);
    await expect
      .poll(() => requestOk(`GET ${path}`))
      .toMatchObject({ paused: false, lastStartedAt: expect.any(String) });
    await requestOk(`DELETE ${path}`);
    expect(await fixture.request("ana", `GET ${path}`)).toMatchObject({ status: 404 });
  });
});

describe.concurrent("invalid requests", () => {
  it.for<[string, unknown, number, string]>([
    ["POST /runs", "{", 400, "not valid JSON"],
    ["POST /runs", null, 400, "body"],
    ["POST /runs", { input: "Hello" }, 400, "body.agent"],
    ["POST /runs", { agent: "payments" }, 400, "input"],
    ["POST /runs", { agent: "payments", input: "", budget: { time: "soon" } }, 400, "body.budget.time"],
    ["POST /runs", { agent: "payments", input: "", id: "x".repeat(500) }, 400, "200"],
    ["POST /batches", { agent: "payments", items: [{ input: "" }], concurrency: 0 }, 400, "concurrency"],
    ["PUT /schedules/s", { agent: "payments", input: "" }, 400, "one of `cron` and `every`"],
    ["PUT /schedules/s", { agent: "payments", input: "", cron: "daily" }, 400, "daily"],
    ["GET /runs?limit=0", undefined, 400, "query.limit"],
    ["GET /runs?state=failed", undefined, 400, "state"],
    ["GET /runs?since=whenever", undefined, 400, "since"],
    ["GET /nothing", undefined, 404, "no route for GET /api/nothing"],
  ])(
    "rejects invalid request %# to %s with a specific message",
    async ([route, body, status, expectedMessage], { expect }) => {
      const response = await fixture.request("ana", route, body);
      expect([response.status, response.body.error?.message]).toEqual([
        status,
        expect.stringContaining(expectedMessage),
      ]);
      errorSchema.parse(response.body);
    },
  );

  it.for(["absent", "%00", "%E0%A4%A", "x".repeat(2000)])(
    "responds 400 or 404 to unknown or malformed id %#",
    async (id, { expect }) => {
      for (const path of ["runs/:", "runs/:/events", "approvals/:", "batches/:", "batches/:/results", "schedules/:"]) {
        const { status } = await fixture.request("ana", `GET /${path.replace(":", id)}`);
        expect([400, 404], path).toContain(status);
      }
    },
  );
});
