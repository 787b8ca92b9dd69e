import type { Page } from "playwright-core";
import { afterAll, beforeAll, expect, it } from "vitest";
import { waitForEvent } from "../support/engine.js";
import { getButton, useBrowser, waitForText } from "./browser.js";
import { type InDoubtFixture, startInDoubtFixture } from "./in-doubt-fixture.js";

const openPage = useBrowser();
let fixture: InDoubtFixture;
beforeAll(async () => {
  fixture = await startInDoubtFixture();
});
afterAll(() => fixture.close());

const getUrl = (view: string, id = "") => `${fixture.url}/#/${view}/${encodeURIComponent(id)}`;
const getDetailPane = (page: Page) => page.getByRole("region", { name: "Request", exact: true });
const getResolution = async (id: string) => (await fixture.client.inDoubtCalls.get(id)).resolution;

it("marks a completed run's in-doubt call in every view, until it is resolved by keyboard", async () => {
  const payee = `<img id="injected" src="x">`;
  const { run, id } = await fixture.startTransferRun([["transfer", "transfer"]], payee);
  await run.result();
  const page = await openPage("olga", getUrl("runs"));
  const main = page.getByRole("main");
  await waitForText(page.getByRole("row", { name: run.id }), "Completed In doubt");
  await waitForText(page.getByRole("navigation", { name: "Views" }), "Inbox 1");
  await page.getByRole("link", { name: run.id }).click();
  for (const text of ["1 call in doubt", "In doubt: it may have taken effect.", "an identical call came first"])
    await waitForText(main, text);

  await page.keyboard.press("1");
  for (const text of [payee, fixture.getIdempotencyKeys(run)[0]!, run.id, "may or may not have taken effect"])
    await waitForText(getDetailPane(page), text);
  for (const key of ["*", "x", "a"]) await page.keyboard.press(key);
  expect(await page.getByRole("button", { name: "Approve" }).count()).toBe(0);
  await page.keyboard.press("y");
  await page.getByLabel("Result").waitFor();
  await page.keyboard.type(payee);
  await page.getByLabel("Result").fill('{ "receipt": 12345678901234567890 }');
  await page.getByLabel("Note").press("Enter");
  await waitForText(page.getByRole("dialog"), "too large to store exactly");
  await page.getByLabel("Result").fill('{ "receipt": 7 }');
  await page.getByLabel("Note").press("Enter");
  await waitForText(main, "All clear");
  expect(await getResolution(id)).toMatchObject({ outcome: "applied", note: payee, result: { receipt: 7 } });

  await page.goto(getUrl("runs", run.id));
  await waitForText(main, `It took effect. Resolved by olga just now. Note ${payee}`);
  expect(await main.innerText()).not.toContain("1 call in doubt");
  expect(await page.locator("#injected").count()).toBe(0);
});

it("leads from a repeat to its in-doubt call, whose resolution withdraws the repeat", async () => {
  const { run } = await fixture.startTransferRun(["transfer", "transfer"]);
  const repeatUrl = getUrl("inbox", (await waitForEvent(run, "approval.requested")).approval.id);
  const ana = await openPage("ana", repeatUrl);
  await waitForText(getDetailPane(ana), "Only an operator may approve");
  await waitForText(ana.getByRole("listitem").first(), "In doubt");
  expect([await getButton(ana, "Approve").isDisabled(), await getButton(ana, "Deny").isDisabled()]).toEqual([
    true,
    false,
  ]);
  await ana.getByRole("link", { name: "Resolve the earlier call first" }).click();
  await waitForText(getDetailPane(ana), "Only an operator may resolve this call.");
  expect(await getButton(ana, "It took effect").isDisabled()).toBe(true);

  const [{ id }] = (await run.describe()).inDoubtCalls;
  await fixture.client.inDoubtCalls.resolve(id, { user: { id: "olga" }, outcome: "applied" });
  await waitForText(getDetailPane(ana), "It took effect. Nothing is left to decide. Resolved by olga");
  await ana.goto(repeatUrl);
  await waitForText(getDetailPane(ana), "Withdrawn, because the call that it repeats took effect.");
  await ana.goto(getUrl("runs", run.id));
  await waitForText(ana.getByRole("main"), "Did not run, because it repeats a call that took effect.");
});

it("warns that a repeat of an applied call takes effect a second time", async () => {
  const { run, id } = await fixture.startTransferRun(["transfer", "transfer", "transfer"]);
  await waitForEvent(run, "approval.requested");
  await fixture.client.inDoubtCalls.resolve(id, { user: { id: "olga" }, outcome: "applied" });
  const { approval } = await waitForEvent(run, "approval.requested", ({ approval }) => !!approval.doubts![0]!.applied);
  const page = await openPage("olga", getUrl("inbox", approval.id));
  await waitForText(getDetailPane(page), "already took effect. Approving this one does it a second time.");
  await getButton(page, "Approve").click();
  await waitForText(page.getByRole("dialog"), "The earlier call took effect");
});

it("tells a user that someone else resolved the call while their dialog was open", async () => {
  const { id } = await fixture.startTransferRun(["transfer_with_roles"]);
  const page = await openPage("ana", getUrl("inbox", id));
  await getButton(page, "It did not take effect").click();
  await fixture.client.inDoubtCalls.resolve(id, { user: { id: "ben", roles: ["finance"] }, outcome: "applied" });
  await getButton(page, "Confirm").click();
  await waitForText(page.getByRole("dialog"), "already resolved as applied by ben");
  await getButton(page, "Back").click();
  await waitForText(getDetailPane(page), "Resolved by ben");
  expect(await getButton(page, "It did not take effect").count()).toBe(0);
});

it("marks a batch's item, and resumes a waiting run, in a mobile viewport", async () => {
  const job = await fixture.client.batch("treasury", [{ key: "first", input: { payee: "A", turns: ["transfer"] } }]);
  const { run, id } = await fixture.startTransferRun(["transfer_and_wait"], "x".repeat(200));
  const page = await openPage("olga", getUrl("batches", job.id), { viewport: { width: 375, height: 667 } });
  await waitForText(page.getByRole("row", { name: "first" }), "Completed In doubt");
  await page.goto(getUrl("runs", run.id));
  await page.getByRole("link", { name: "Resolve", exact: true }).click();
  await waitForText(getDetailPane(page), "Idempotency key");
  const getHorizontalOverflow = () =>
    [...document.querySelectorAll("html, main, article, .actions > button")].map((e) => e.scrollWidth - e.clientWidth);
  expect(await page.evaluate(getHorizontalOverflow)).toEqual([0, 0, 0, 0, 0]);
  await getButton(page, "It did not take effect").click();
  await getButton(page, "Confirm").click();
  await run.result();
  expect(await getResolution(id)).toMatchObject({ outcome: "not_applied", user: { id: "olga" } });
});
