import { once } from "node:events";
import { get } from "node:http";
import { expect, it, type TestContext } from "vitest";
import { createCliFixture } from "../support/cli-fixture.js";
import { address } from "../support/engine.js";

/** Creates a project whose `spawnCli` serves the console on a free port. */
function createProject(context: TestContext, files: Record<string, string>) {
  const fixture = createCliFixture(context, { files, embedded: true });
  function spawnCli(...args: string[]) {
    const cli = fixture.spawnCli(...args, "--port=0");
    return { ...cli, waitForLink: async () => new URL((await cli.waitForOutput(/http:\S+(?=\n)/))[0]) };
  }
  return { ...fixture, spawnCli };
}

/** Returns a function that calls the API with the token in `link`. */
const createApiCaller =
  (link: URL) =>
  async (path: string, body?: object): Promise<any> => {
    const headers = { authorization: `Bearer ${link.searchParams.get("token")}` };
    const response = await fetch(`${link.origin}/api/${path}`, {
      method: body && "POST",
      headers,
      body: JSON.stringify(body),
    });
    return response.json();
  };

const APP_SOURCE = `
import { appendFileSync } from "node:fs";
import { agent, tool } from "perdure";
import { scriptedModel } from "perdure/testing";
import { z } from "zod";
import { version } from "./version.js";

const getToolOptions = (name: string) => ({
  name,
  description: name,
  input: z.object({}),
  run: () => appendFileSync("ledger", name + " by " + version + "\\n"),
});

export const paymentAgent = agent({
  name: "payments",
  tools: [
    tool(getToolOptions("reserve")),
    tool({ ...getToolOptions("pay"), approval: { roles: ["finance"], allowSelf: true } }),
  ],
  model: scriptedModel([{ calls: [{ name: "reserve" }] }, { calls: [{ name: "pay" }] }, { text: "Done." }]),
});`;

it("perdure dev reloads the app, even after a syntax error, while a run waits for approval", async (context) => {
  const { spawnCli, writeFile, readFile } = createProject(context, {
    "app.ts": APP_SOURCE,
    "version.ts": 'export const version = "first";',
  });
  const dev = spawnCli("dev", "app.ts");
  const requestApi = createApiCaller(await dev.waitForLink());
  await dev.waitForOutput(/Worker ready/);
  await requestApi("runs", { agent: "payments", input: "Pay.", id: "waiting" });
  await expect.poll(async () => (await requestApi("approvals")).items).toHaveLength(1);
  const waitingRun = await requestApi("runs/waiting");

  writeFile("version.ts", "export const version = ;");
  await dev.waitForOutput(/version\.ts changed/);
  await dev.waitForOutput(/app\.ts did not load/, "stderr");
  await dev.waitForOutput(/starts again when the app changes/, "stderr");
  writeFile("version.ts", 'export const version = "second";');
  await dev.waitForOutput(/Worker ready/);
  expect(await requestApi("runs/waiting")).toEqual(waitingRun);

  const vote = await requestApi(`approvals/${encodeURIComponent(waitingRun.approvals[0].id)}/approve`, {});
  expect(vote).not.toHaveProperty("error");
  await expect.poll(() => requestApi("runs/waiting")).toMatchObject({ status: "completed", output: "Done." });
  expect(readFile("ledger")).toBe("reserve by first\npay by second\n");
  dev.child.kill("SIGINT");
  const { code, stdout } = await dev.exited;
  expect([code, stdout.match(/Worker ready/g)!.length]).toEqual([0, 2]);
}, 240_000);

it("perdure dev lets its user resolve an in-doubt call that needs a role", async (context) => {
  const source = APP_SOURCE.replace(
    'tool(getToolOptions("reserve"))',
    'tool({ ...getToolOptions("reserve"), inDoubt: { roles: ["treasury"] }, run: () => Promise.reject(new Error()) })',
  );
  const dev = createProject(context, { "app.ts": source, "version.ts": 'export const version = "";' }).spawnCli(
    "dev",
    "app.ts",
  );
  const requestApi = createApiCaller(await dev.waitForLink());
  await dev.waitForOutput(/Worker ready/);
  await requestApi("runs", { agent: "payments", input: "Pay." });
  await expect.poll(async () => (await requestApi("in-doubt-calls")).items).toHaveLength(1);
  const [{ id }] = (await requestApi("in-doubt-calls")).items;
  const response = await requestApi(`in-doubt-calls/${encodeURIComponent(id)}/resolve`, { outcome: "applied" });
  expect(response).not.toHaveProperty("error");
  await expect.poll(async () => (await requestApi("in-doubt-calls")).items).toEqual([]);
}, 240_000);

it("perdure console binds to loopback, requires the token in its link, and rejects a non-loopback Host", async (context) => {
  const link = await createProject(context, {})
    .spawnCli("console", `--address=${address}`, "--user=ana", "--roles=finance")
    .waitForLink();
  expect(link.hostname).toBe("127.0.0.1");
  const fetchStatus = (headers = {}) => fetch(`${link.origin}/api/status`, { headers });
  for (const unauthenticated of [
    fetch(`${link.origin}/?token=guess`),
    fetchStatus(),
    fetchStatus({ authorization: "Bearer guess" }),
  ])
    expect((await unauthenticated).status).toBe(401);

  const redirect = await fetch(link, { redirect: "manual" });
  expect(redirect.headers.get("location")).toBe("/");
  const [cookie, ...attributes] = redirect.headers.get("set-cookie")!.split("; ");
  expect(attributes).toContain("HttpOnly");
  expect(await (await fetchStatus({ cookie })).json()).toMatchObject({ user: { id: "ana", roles: ["finance"] } });

  for (const [host, expected] of Object.entries({ localhost: 200, "evil.example": 403, "127.0.0.1.example": 403 })) {
    const [response] = await once(get(link.origin, { headers: { cookie, host: `${host}:${link.port}` } }), "response");
    expect(response.resume().statusCode, host).toBe(expected);
  }
});

it.for(["console", "dev"])(
  "perdure %s rejects a non-loopback address unless the app exports `authenticate`",
  async (name, context) => {
    const { spawnCli } = createProject(context, { "app.ts": "export const nothing = 0;" });
    const { code, stderr } = await spawnCli(name, "app.ts", "--host=0.0.0.0", `--address=${address}`).exited;
    expect(code).not.toBe(0);
    expect(stderr).toContain("exports `authenticate(request)`");
  },
);

it("perdure console authenticates users with the app's `authenticate`", async (context) => {
  const authenticateSource =
    'export const authenticate = ({ headers }) => headers.has("userId") ? { id: headers.get("userId") } : null;';
  const link = await createProject(context, { "app.js": authenticateSource })
    .spawnCli("console", "app.js", `--address=${address}`)
    .waitForLink();
  expect(link.search).toBe("");
  expect((await fetch(`${link}api/status`)).status).toBe(401);
  expect(await (await fetch(`${link}api/status`, { headers: { userId: "ben" } })).json()).toMatchObject({
    user: { id: "ben" },
  });
});
