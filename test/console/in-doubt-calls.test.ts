import { afterAll, beforeAll, describe, it } from "vitest";
import { waitForEvent } from "../support/engine.js";
import { type InDoubtFixture, startInDoubtFixture } from "./in-doubt-fixture.js";

let fixture: InDoubtFixture;
beforeAll(async () => {
  fixture = await startInDoubtFixture();
});
afterAll(() => fixture.close());

const getCallPath = (id: string) => `/in-doubt-calls/${encodeURIComponent(id)}`;
const getResolveRoute = (id: string) => `POST ${getCallPath(id)}/resolve`;
const getCall = async (id: string) => (await fixture.request("sam", `GET ${getCallPath(id)}`)).body;
const listIds = async (query: string) =>
  (await fixture.request("sam", `GET /in-doubt-calls?${query}`)).body.items.map(({ id }) => id);
const createError = (status: number, code: string) => ({ status, body: { error: { code } } });

async function startRepeat(toolName: string) {
  const { run } = await fixture.startTransferRun([toolName, toolName]);
  const { approval } = await waitForEvent(run, "approval.requested");
  return { run, route: `POST /approvals/${encodeURIComponent(approval.id)}` };
}

describe.concurrent("an in-doubt call", () => {
  it("is listed after its run has completed, until the caller resolves it", async ({ expect }) => {
    const [{ run, id }] = await Promise.all([1, 2].map(() => fixture.startTransferRun(["transfer"])));
    await run.result();
    await expect.poll(() => listIds("agent=treasury")).toContain(id);
    expect([await listIds(`runId=${run.id}`), await listIds("agent=payments")]).toEqual([[id], []]);
    expect(await getCall(id)).toMatchObject({ tool: "transfer", idempotencyKey: fixture.getIdempotencyKeys(run)[0] });

    const resolution = { outcome: "applied", result: { receipt: 7 }, note: "On the statement." };
    const response = await fixture.request("olga", getResolveRoute(id), { ...resolution, user: { id: "ben" } });
    expect(response).toMatchObject({ status: 200, body: { resolution: { ...resolution, user: { id: "olga" } } } });
    expect(await getCall(id)).toEqual(response.body);
    expect(await listIds("")).not.toContain(id);
  });

  it("needs an operator if it has no roles", async ({ expect }) => {
    const { id } = await fixture.startTransferRun(["transfer"]);
    const body = { outcome: "applied", user: { id: "olga", roles: ["ops"] } };
    expect(await fixture.request("ana", getResolveRoute(id), body)).toMatchObject(createError(403, "forbidden"));
    expect((await getCall(id)).resolution).toBeUndefined();
  });

  it("needs one of its roles, even from an operator, and keeps its first resolution", async ({ expect }) => {
    const route = getResolveRoute((await fixture.startTransferRun(["transfer_with_roles"])).id);
    const body = { outcome: "not_applied" };
    expect(await fixture.request("olga", route, body)).toMatchObject(createError(403, "forbidden"));
    expect(await fixture.request("ana", route, body)).toMatchObject({ status: 200 });
    expect(await fixture.request("ana", route, body)).toMatchObject({ status: 200 });
    expect(await fixture.request("ben", route, { outcome: "applied" })).toMatchObject(createError(409, "not_pending"));
  });

  it("is not resolved by an invalid request", async ({ expect }) => {
    const { id } = await fixture.startTransferRun(["transfer"]);
    for (const body of [
      {},
      { outcome: "yes" },
      { outcome: "not_applied", result: 1 },
      { outcome: "applied", notes: "" },
    ])
      expect(await fixture.request("olga", getResolveRoute(id), body)).toMatchObject(createError(400, "invalid"));
    const unknown = await fixture.request("olga", getResolveRoute("absent"), { outcome: "applied" });
    expect(unknown).toMatchObject(createError(404, "not_found"));
    expect((await getCall(id)).resolution).toBeUndefined();
  });
});

describe.concurrent("a repeat", () => {
  it("needs an operator's approval if no policy has roles", async ({ expect }) => {
    const { run, route } = await startRepeat("transfer");
    expect(await fixture.request("ana", `${route}/approve`)).toMatchObject(createError(403, "forbidden"));
    expect(await fixture.request("ana", `${route}0/approve`)).toMatchObject(createError(409, "not_pending"));
    expect((await fixture.request("olga", `${route}/approve`)).body.status).toBe("approved");
    await run.result();
    expect(fixture.getIdempotencyKeys(run)).toHaveLength(2);
  });

  it("can be denied by a user who is not an operator", async ({ expect }) => {
    const { route } = await startRepeat("transfer");
    expect((await fixture.request("ana", `${route}/deny`)).body.status).toBe("denied");
  });

  it("needs one of `inDoubt.roles`, and then no operator", async ({ expect }) => {
    const { route } = await startRepeat("transfer_with_roles");
    expect(await fixture.request("olga", `${route}/approve`)).toMatchObject(createError(403, "forbidden"));
    expect((await fixture.request("ana", `${route}/approve`)).body.status).toBe("approved");
  });
});
