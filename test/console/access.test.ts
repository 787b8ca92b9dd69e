import { connect } from "perdure";
import { createConsole } from "perdure/console";
import { afterAll, beforeAll, expect, it, onTestFinished, vi } from "vitest";
import { address } from "../support/engine.js";
import { authenticate, type ConsoleFixture, serveConsole, startConsoleFixture } from "./console-fixture.js";

let fixture: ConsoleFixture;
/** Every operation in the OpenAPI document, so that these tests cover new endpoints automatically. */
let routes: string[];
beforeAll(async () => {
  fixture = await startConsoleFixture();
  const { paths } = (await fixture.request("ana", "GET /openapi.json")).body;
  routes = Object.entries<object>(paths).flatMap(([path, methods]) =>
    Object.keys(methods).map((method) => `${method.toUpperCase()} ${path.replace("{id}", "absent")}`),
  );
  expect(routes).toContain("POST /approvals/absent/approve");
});
afterAll(() => fixture.close());

const ACME_PAYMENT = { payee: "Acme", cents: 100 };
const getApproveRoute = (id: string) => `POST /approvals/${encodeURIComponent(id)}/approve`;
const getWriteRoutes = () => routes.filter((route) => !route.startsWith("GET"));

async function startConsole(options: object) {
  const consoleServer = await serveConsole({ client: fixture.client, ...options });
  onTestFinished(consoleServer.close);
  return consoleServer;
}

it("responds 401 on every route to an unauthenticated caller", async () => {
  for (const route of [...routes, "GET /openapi.json"])
    expect((await fixture.request(undefined, route)).status, route).toBe(401);
  expect((await fetch(fixture.url)).status).toBe(401);
});

it("takes a voter's identity and roles from `authenticate`, never from the body", async () => {
  const { run, id } = await fixture.startPaymentRun(ACME_PAYMENT);
  const user = { id: "ben", roles: ["finance"] };
  expect(await fixture.request("olga", getApproveRoute(id), { user })).toMatchObject({ status: 403 });
  expect(await fixture.request("ana", getApproveRoute(id), { user })).toMatchObject({ status: 200 });
  await run.result();
  expect(fixture.getPayments(run)).toMatchObject([{ approvedBy: ["ana"] }]);
});

it("starts a run for the caller, who then cannot approve it", async () => {
  const { body } = await fixture.request("ana", "POST /runs", {
    agent: "payments",
    input: [ACME_PAYMENT],
    user: { id: "sam" },
  });
  const getApprovals = async () => (await fixture.client.run(body.id).describe()).approvals;
  await expect.poll(getApprovals).toHaveLength(1);
  const rejection = await fixture.request("ana", getApproveRoute((await getApprovals())[0]!.id));
  expect(rejection).toMatchObject({
    status: 403,
    body: { error: { message: expect.stringContaining("someone else") } },
  });
});

it("rejects every cross-origin write", async () => {
  const crossOriginHeaders = [
    { origin: "https://elsewhere.example" },
    { origin: "null" },
    { origin: "http://127.0.0.1:1" },
    { origin: fixture.url, "sec-fetch-site": "same-site" },
    { "sec-fetch-site": "cross-site" },
  ];
  for (const headers of crossOriginHeaders)
    for (const route of getWriteRoutes())
      expect((await fixture.request("ana", route, {}, headers)).status, route).toBe(403);

  const behindProxy = { origin: "https://console.example", "sec-fetch-site": "same-origin" };
  for (const headers of [{ origin: fixture.url }, behindProxy])
    expect((await fixture.request("ana", "POST /runs/absent/pause", {}, headers)).status).toBe(404);
});

it("requires an `operators` role for everything except reads, votes and resolutions", async () => {
  const { request } = await startConsole({ operators: ["ops"] });
  for (const route of routes) {
    const needsOperator = !/^GET|\/(approve|deny|resolve)$/.test(route);
    expect((await request("ana", route)).status === 403, route).toBe(needsOperator);
    expect((await request("olga", route)).status, route).not.toBe(403);
  }
});

it("rejects a body over the size limit, with or without Content-Length", async () => {
  const createBody = (length: number) => new Blob([JSON.stringify({ text: "x".repeat(length) })]);
  const sendSteerRequest = async (body: RequestInit["body"]) => {
    const init = { method: "POST", headers: { cookie: "user=ana" }, body, duplex: "half" };
    const response = await fetch(`${fixture.url}/api/runs/absent/steer`, init);
    return [response.status, await response.text()];
  };
  const rejection = [413, expect.stringContaining("limit of 1 MB")];
  expect(await sendSteerRequest(createBody(2 ** 20))).toEqual(rejection);
  expect(await sendSteerRequest(createBody(2 ** 20).stream())).toEqual(rejection);
  expect(await sendSteerRequest(createBody(1).stream())).toEqual([404, expect.stringContaining("no run")]);
});

it("serves the UI with a CSP that allows only its own code, and forbids caching of data", async () => {
  const [page, data] = await Promise.all(
    ["/", "/api/status"].map((path) => fetch(fixture.url + path, { headers: { cookie: "user=ana" } })),
  );
  const policy = page!.headers.get("content-security-policy");
  expect(policy).toMatch(/^default-src 'none'; script-src 'sha256-[^ ]+'; style-src 'sha256-[^ ]+';/);
  expect(policy).toContain("frame-ancestors 'none'");
  expect(policy).not.toMatch(/unsafe-|https?:|\*/);
  expect(Object.fromEntries(data!.headers)).toMatchObject({
    "cache-control": "no-store",
    "x-content-type-options": "nosniff",
  });
});

it("logs an unexpected error, and hides its details from the caller", async () => {
  const log = vi.spyOn(console, "error").mockImplementation(() => {});
  onTestFinished(() => log.mockRestore());
  const closedClient = await connect({ address });
  await closedClient.close();
  const failingOptions = [
    { authenticate: () => Promise.reject(new Error("The password of the sessions table is wrong.")) },
    { authenticate: () => ({ name: "no id" }) },
    { client: closedClient },
  ];
  for (const options of failingOptions) {
    const { status, body } = await (await startConsole(options)).request("ana", "GET /runs");
    expect(status).toBeGreaterThanOrEqual(500);
    expect(body.error.message).toMatch(/^(Internal server error|Temporal cannot be reached)\. [\w' ]+\.$/);
  }
  expect(log).toHaveBeenCalledTimes(failingOptions.length);
});

it("ends the event stream of a user who is signed out", async () => {
  const { run } = await fixture.startPaymentRun(ACME_PAYMENT);
  let signedIn = true;
  const { url } = await startConsole({ authenticate: () => (signedIn ? { id: "ana" } : undefined) });
  vi.useFakeTimers({ toFake: ["setInterval", "clearInterval"] });
  onTestFinished(() => void vi.useRealTimers());
  const stream = await fetch(`${url}/api/runs/${run.id}/events`);
  signedIn = false;
  await vi.advanceTimersByTimeAsync(15_000);
  await stream.text();
  expect((await run.describe()).status).toBe("waiting");
});

it("cannot be created without `authenticate`, or with a misspelled or malformed option", () => {
  const { client } = fixture;
  expect(() => createConsole({ client } as never)).toThrow("requires `authenticate`");
  expect(() => createConsole({ client, authenticate, operator: ["ops"] } as never)).toThrow("operator");
  expect(() => createConsole({ client, authenticate, operators: "ops" } as never)).toThrow("array of roles");
});
