import { afterAll, expect, it } from "vitest";
import {
  createCall,
  createCaller,
  createId,
  createWriteTool,
  executeScripted,
  getLog,
  setScript,
  startCalls,
  waitForApproval,
  waitForKeyWait,
} from "../rules/support.js";
import { createTestEngine } from "../support/engine.js";
import { getButton, useBrowser, waitForText } from "./browser.js";
import { serveConsole } from "./console-fixture.js";

const MARKUP = '<img id="injected" src="x">';
let iban = "DE89 3704 0044 0532 0130 00";

const tools = [
  createWriteTool("pay", {
    key: ({ id }) => id,
    approval: () => ({
      stages: [{ roles: ["support"] }, { roles: ["finance"], quorum: 2 }],
      evidence: { supplier: "Acme", bank: { iban } },
      expiresIn: "3 days",
    }),
  }),
  createWriteTool("book", {
    key: ({ id }) => id,
    limits: [
      { name: "daily", amount: ({ cents }) => cents, max: 1000, period: "1 day", approval: { roles: ["support"] } },
    ],
    compensate: ({ id }) => executeScripted(id, { isUndo: true }),
  }),
  createWriteTool("notify"),
];
const openPage = useBrowser();
const engine = await createTestEngine({ agents: [createCaller("clerk", tools)] });
const { client } = engine;
const { url, request, close } = await serveConsole({ client, operators: ["ops"] });
afterAll(() => {
  close();
  return engine.stop();
});

const approve = (id: string, userId: string, role: string) =>
  client.approvals.approve(id, { user: { id: userId, roles: [role] }, wait: "1 minute" });

it("shows stages, changed evidence and an exceeded limit, and excludes them from bulk approval", async () => {
  const call = createCall("pay", { id: createId() });
  const run = await startCalls(client, "clerk", call);
  const { id } = await waitForApproval(run);
  const page = await openPage("ana", `${url}/#/inbox/${id}`);
  const main = page.getByRole("main");
  await waitForText(main, "The request is at stage 1 of 2, which needs support, so ana cannot approve it now.");
  await waitForText(main, "Stage 1 of 2: Needs 1 approval from support Stage 2: then 2 approvals from finance");
  expect(await getButton(page, "Approve").isDisabled()).toBe(true);
  await approve(id, "sam", "support");
  await approve(id, "ben", "finance");
  await waitForText(main, "sam approved in stage 1");
  await waitForText(main, "Stage 2 of 2: Needs 1 more approval from finance");
  await waitForText(page.locator(".rows"), "Stage 2 of 2");

  const waiter = await startCalls(client, "clerk", call);
  await waitForKeyWait(waiter);
  const waiterPage = await openPage("ana", `${url}/#/runs/${waiter.id}`);
  await waitForText(waiterPage.getByLabel("Open waits"), `held by ${run.id}`);
  await waiterPage.getByRole("link", { name: call.args.id }).click();
  await waitForText(waiterPage.getByLabel("Waiting calls"), waiter.id);

  iban = MARKUP;
  await getButton(page, "Approve").click();
  await getButton(page.getByRole("dialog"), "Approve").click();
  const reopened = await waitForApproval(run, (approval) => approval.id !== id);
  const excess = await waitForApproval(await startCalls(client, "clerk", createCall("book", { id: "1", cents: 1001 })));
  const samPage = await openPage("sam", `${url}/#/inbox/${reopened.id}`);
  await waitForText(
    samPage.getByRole("alert"),
    `bank.iban Was "DE89 3704 0044 0532 0130 00" Now ${JSON.stringify(MARKUP)}`,
  );
  expect(await samPage.locator("#injected").count()).toBe(0);
  for (const text of ["Evidence changed", "Over limit"]) await waitForText(samPage.locator(".rows"), text);
  await samPage.goto(`${url}/#/inbox/${excess.id}`);
  await waitForText(samPage.getByRole("main"), 'Over a limit. It needs 1,001 of the limit "daily"');
  await samPage.getByLabel("Select all").check();
  await getButton(samPage, "Approve 2").click();
  await waitForText(samPage.getByRole("dialog"), "Approve 0 requests 2 left out");
});

it("links a duplicate to the first call, shows a limit's use, and releases a key as an operator", async () => {
  const key = `../a/b?c=%2F#${MARKUP}`;
  const first = await startCalls(client, "clerk", createCall("book", { id: key, cents: 250 }));
  await first.result();
  const second = await startCalls(client, "clerk", createCall("book", { id: key, cents: 250 }));
  const page = await openPage("olga", `${url}/#/runs/${second.id}`);
  const main = page.getByRole("main");
  await waitForText(main, `Did not run: it has the result of the first call, in ${first.id}`);
  await page.getByRole("link", { name: "Limits" }).click();
  await waitForText(main, "250 of 1,000 per 1 day");
  expect((await request("ana", "GET /limits/lookup?name=daily")).body).toMatchObject({ used: 250 });
  expect(await request("ana", "GET /limits/lookup?name=absent")).toMatchObject({ status: 404 });
  expect(await request("olga", "POST /keys/release", { tool: "book", key, runId: second.id })).toMatchObject({
    status: 409,
  });

  await page.getByRole("link", { name: "Keys" }).click();
  await page.getByRole("link", { name: key }).click();
  await getButton(page, "Release key").click();
  await page.getByRole("dialog").getByRole("textbox").fill("Bounced.");
  await getButton(page.getByRole("dialog"), "Release key").click();
  await waitForText(page.getByLabel("Earlier writes"), `${first.id} released by olga: Bounced.`);
  expect(await client.getKey("book", key)).toMatchObject({ status: "free" });
});

it("compensates a failed run, continues after a failure, and no longer offers a retry", async () => {
  const id = createId();
  setScript(id, "succeed", "refuse");
  const calls = [
    createCall("book", { id }),
    createCall("book", { id: createId() }),
    createCall("notify", { id: createId() }),
  ];
  const run = await client.start("clerk", { turns: calls.map((call) => [call]) }, { budget: { turns: 3 } });
  const page = await openPage("olga", `${url}/#/runs/${run.id}`);
  const [dialog, summary] = [page.getByRole("dialog"), page.getByRole("region", { name: "Compensation" })];
  await getButton(page, "Retry").waitFor();
  await getButton(page, "Compensate").click();
  await getButton(dialog, "Compensate").click();
  for (const text of [
    "The bank refused it.",
    "book Undone",
    "book Not undone: its compensate failed",
    "notify Not undone",
  ])
    await waitForText(summary, text);
  expect(await getButton(page, "Retry").count()).toBe(0);
  await getButton(page, "Continue compensation").click();
  await getButton(dialog, "Continue compensation").click();
  await waitForText(summary, "Completed");
  expect(getLog(id)).toHaveLength(3);
  expect((await run.describe()).compensation).toMatchObject({ user: { id: "olga" } });
  await summary.getByRole("link", { name: "Open its run" }).click();
  for (const text of [`Undoes ${run.id}`, "Undone: book"]) await waitForText(page.getByRole("main"), text);
});
