import type { Page } from "playwright-core";
import { afterAll, beforeAll, expect, it } from "vitest";
import { waitForEvent } from "../support/engine.js";
import { getButton, useBrowser, waitForText } from "./browser.js";
import { type ConsoleFixture, startConsoleFixture, type UserId } from "./console-fixture.js";

const openPage = useBrowser();
let fixture: ConsoleFixture;
beforeAll(async () => {
  fixture = await startConsoleFixture();
});
afterAll(() => fixture.close());

const openApproval = (userId: UserId, id: string) =>
  openPage(userId, `${fixture.url}/#/inbox/${encodeURIComponent(id)}`);
const getDetailPane = (page: Page) => page.getByRole("region", { name: "Request", exact: true });
const getDialog = (page: Page) => page.getByRole("dialog");

async function clickApprove(page: Page) {
  await getButton(getDetailPane(page), "Approve").click();
  await getButton(getDialog(page), "Approve").click();
}

it("shows an approval request's summary, and approves it", async () => {
  const { run, id } = await fixture.startPaymentRun({ payee: "Acme", cents: 4200 });
  const page = await openApproval("ana", id);
  for (const text of ["Pay 4200 cents to Acme", "3 days left", "Needs 1 approval from finance", "for sam"])
    await waitForText(getDetailPane(page), text);
  expect(fixture.getPayments(run)).toEqual([]);

  await clickApprove(page);
  await run.result();
  expect(fixture.getPayments(run)).toEqual([
    { args: { payee: "Acme", cents: 4200, urgent: false }, approvedBy: ["ana"] },
  ]);
  await page.getByRole("listitem").filter({ hasText: "to Acme" }).waitFor({ state: "detached" });
});

it("edits arguments in a form built from the tool's schema, and preserves their types", async () => {
  const { run, id } = await fixture.startPaymentRun({ payee: "0042", cents: 9000 });
  const page = await openApproval("ana", id);
  await getButton(page, "Edit").click();
  const submitButton = getButton(page, "Approve with changes");

  await page.getByLabel("Cents").last().fill("1,250");
  await submitButton.click();
  await waitForText(getDialog(page), "Cents must be a number");
  await page.getByLabel("Cents").last().fill("-5");
  await submitButton.click();
  await expect.poll(() => getDialog(page).getByRole("alert").innerText()).toMatch(/cents.*>\s?0|>\s?0.*cents/s);
  expect(fixture.getPayments(run)).toEqual([]);

  await page.getByLabel("Cents").last().fill("1250");
  await page.getByLabel("Urgent").selectOption("Yes");
  await submitButton.click();
  await run.result();
  expect(fixture.getPayments(run)).toEqual([
    { args: { payee: "0042", cents: 1250, urgent: true }, approvedBy: ["ana"] },
  ]);
});

it("denies by keyboard, with a note that the agent reads", async () => {
  const { run, id } = await fixture.startPaymentRun({ payee: "Globex", cents: 100 });
  const page = await openApproval("ana", id);
  await waitForText(getDetailPane(page), "to Globex");
  await page.keyboard.press("d");
  await page.getByLabel("Note").waitFor();
  await page.keyboard.type("already paid and dealt with");
  await page.keyboard.press("Enter");
  expect((await run.result()).output).toContain("already paid and dealt with");
  expect(fixture.getPayments(run)).toEqual([]);
});

it("waits for the second approver of a quorum, who sees the first vote", async () => {
  const { run, id } = await fixture.startPaymentRun({ payee: "Initech", cents: 250_000 });
  const [ana, ben] = [await openApproval("ana", id), await openApproval("ben", id)];
  await waitForText(getDetailPane(ben), "Needs 2 approvals");

  await clickApprove(ana);
  await waitForText(getDetailPane(ana), "You have approved. Someone else must too.");
  expect(await getButton(getDetailPane(ana), "Approve").isDisabled()).toBe(true);
  await waitForText(getDetailPane(ben), "ana approved");
  await waitForText(getDetailPane(ben), "Needs 1 more approval");
  expect(fixture.getPayments(run)).toEqual([]);

  await clickApprove(ben);
  await run.result();
  expect(fixture.getPayments(run)).toMatchObject([{ approvedBy: ["ana", "ben"] }]);
});

it("does not let a stale page approve a request that was edited meanwhile", async () => {
  const { run, id } = await fixture.startPaymentRun({ payee: "Hooli", cents: 200_000 });
  const page = await openApproval("ben", id);
  await getButton(getDetailPane(page), "Approve").click();
  const args = { payee: "Hooli", cents: 900_000 };
  await fixture.client.approvals.approve(id, { user: { id: "ana", roles: ["finance"] }, args });

  await getButton(getDialog(page), "Approve").click();
  await waitForText(getDialog(page).getByRole("alert"), "was edited");
  expect((await run.describe()).approvals).toMatchObject([{ args, votes: [{ user: { id: "ana" } }] }]);

  await getButton(page, "Back").click();
  await waitForText(getDetailPane(page), "ana has edited this request");
  expect(await getButton(getDetailPane(page), "Approve").count()).toBe(0);
  await page.getByRole("link", { name: "Review the new request" }).click();
  await waitForText(getDetailPane(page), "Pay 900000 cents to Hooli");
  await waitForText(page.getByRole("deletion"), "200000");
  await clickApprove(page);
  await run.result();
  expect(fixture.getPayments(run)).toMatchObject([{ args, approvedBy: ["ana", "ben"] }]);
});

it("shows markup in a tool's arguments as text, wherever they appear", async () => {
  const payee = `<img id="injected" src="x" onerror="document.title='ran'">`;
  const memo = `</dd><script id="injected">document.title='ran'</script> \u202e0001`;
  const { run, id } = await fixture.startPaymentRun({ payee, cents: 1, memo });
  const page = await openApproval("ana", id);
  const expectEscapedText = async (locator: Parameters<typeof waitForText>[0]) => {
    await waitForText(locator, payee);
    expect(await page.locator("#injected").count()).toBe(0);
    expect(await page.title()).toContain("Perdure");
  };
  await expectEscapedText(page.getByRole("region", { name: "Requests" }));
  await expectEscapedText(page.getByRole("region", { name: "Arguments" }));
  await waitForText(page.getByRole("region", { name: "Arguments" }), "</script> ‹U+202E›0001");
  await getButton(getDetailPane(page), "Approve").click();
  await expectEscapedText(getDialog(page));
  await getButton(getDialog(page), "Approve").click();
  await run.result();

  await page.goto(`${fixture.url}/#/runs/${run.id}`);
  await expectEscapedText(page.getByText("Result: "));
  expect(fixture.getPayments(run)).toMatchObject([{ args: { payee, memo } }]);
});

it("approves in bulk by keyboard, but requires individual review of a possible repeat", async () => {
  const lostPayment = { payee: "Bulk", cents: 3, memo: "lose the response" };
  const [inDoubt, ...ordinary] = await Promise.all([
    fixture.startPaymentRun(lostPayment, lostPayment),
    fixture.startPaymentRun({ payee: "Bulk", cents: 1 }),
    fixture.startPaymentRun({ payee: "Bulk", cents: 2 }),
  ]);
  await fixture.request("ana", `POST /approvals/${encodeURIComponent(inDoubt.id)}/approve`);
  await waitForEvent(inDoubt.run, "approval.requested", ({ approval }) => approval.id !== inDoubt.id);

  const page = await openPage("ben", `${fixture.url}/#/inbox?q=Bulk`);
  await waitForText(page.getByRole("navigation", { name: "Filter" }), "All 4");
  await waitForText(page.getByRole("listitem").first(), "In doubt");
  await waitForText(page.getByRole("listitem").nth(1), "May repeat");
  await page.keyboard.press("*");
  await getButton(page, "Approve 3").waitFor();
  await page.keyboard.press("a");
  await waitForText(getDialog(page), "1 left out");
  await page.keyboard.press("Enter");
  await Promise.all(ordinary.map(({ run }) => run.result()));
  expect(ordinary.flatMap(({ run }) => fixture.getPayments(run))).toMatchObject([
    { approvedBy: ["ben"] },
    { approvedBy: ["ben"] },
  ]);

  await page.getByRole("link", { name: "May repeat" }).click();
  await waitForText(getDetailPane(page), "An identical call may already have gone through.");
  await clickApprove(page);
  expect(
    await getDialog(page)
      .getByRole("checkbox")
      .evaluate((box: any) => box.validity.valueMissing),
  ).toBe(true);
  expect(fixture.getPayments(inDoubt.run)).toHaveLength(1);
  await getDialog(page).getByRole("checkbox").check();
  await getButton(getDialog(page), "Approve").click();
  await inDoubt.run.result();
  expect(fixture.getPayments(inDoubt.run)).toHaveLength(2);
});

it("shows a user without the required role why they cannot vote", async () => {
  const { id } = await fixture.startPaymentRun({ payee: "Umbrella", cents: 5 });
  const page = await openApproval("olga", id);
  await waitForText(getDetailPane(page), "olga has none of the roles that may vote: finance.");
  expect([await getButton(page, "Approve").isDisabled(), await getButton(page, "Deny").isDisabled()]).toEqual([
    true,
    true,
  ]);
});

it("works in a mobile viewport", async () => {
  const { run } = await fixture.startPaymentRun({ payee: "Pocket", cents: 7, memo: "x".repeat(300) });
  const page = await openPage("ana", fixture.url, { viewport: { width: 375, height: 667 }, hasTouch: true });
  await page.getByRole("link", { name: "to Pocket" }).tap();
  await waitForText(getDetailPane(page), "What led here");
  const getHorizontalOverflow = () =>
    [...document.querySelectorAll("html, main, article")].map((e) => e.scrollWidth - e.clientWidth);
  expect(await page.evaluate(getHorizontalOverflow)).toEqual([0, 0, 0]);
  await clickApprove(page);
  await run.result();
  await page.getByRole("heading", { name: "Inbox" }).waitFor();
});
