import { agent, tool } from "perdure";
import { scriptedModel } from "perdure/testing";
import { afterAll, beforeAll, expect, it } from "vitest";
import { z } from "zod";
import { getButton, useBrowser, waitForText } from "./browser.js";
import { type ConsoleFixture, startConsoleFixture } from "./console-fixture.js";

const stepTool = tool({
  name: "step",
  description: "Step.",
  input: z.object({}),
  effect: "read",
  run: () => "Stepped.",
});
const multiTurnAgent = agent({
  name: "multi-turn",
  tools: [stepTool],
  model: scriptedModel([({ turn }) => ({ text: `Step ${turn}.`, calls: turn < 6 ? [{ name: "step" }] : [] })]),
});

const ship = tool({
  name: "ship",
  description: "Ship a parcel.",
  input: z.object({ parcel: z.int() }),
  approval: ({ parcel }) => ({ summary: `Ship parcel ${parcel}.`, expiresIn: parcel === 110 ? "1 hour" : "3 days" }),
  run() {},
});
const calls = Array.from({ length: 110 }, (_, index) => ({ name: "ship", args: { parcel: index + 1 } }));
const shippingAgent = agent({ name: "shipper", tools: [ship], model: scriptedModel([{ calls }]) });

const openPage = useBrowser();
let fixture: ConsoleFixture;
beforeAll(async () => {
  // Continue-as-new after every turn.
  fixture = await startConsoleFixture([multiTurnAgent, shippingAgent], { rolloverEvents: 1 });
});
afterAll(() => fixture.close());

it("opens a long run at its latest steps, and loads the earlier ones on demand", async () => {
  const run = await fixture.client.start(multiTurnAgent, "Start.");
  await run.result();
  const page = await openPage("ana", `${fixture.url}/#/runs/${run.id}`);
  const getTurnTexts = () => page.locator(".step.turn > p").allInnerTexts();
  await waitForText(page.getByRole("main"), "Step 6.");
  expect(await getTurnTexts()).not.toContain("Step 1.");

  await getButton(page, "Earlier steps").click();
  await expect.poll(getTurnTexts).toEqual([1, 2, 3, 4, 5, 6].map((turn) => `Step ${turn}.`));
  await waitForText(page.getByRole("main"), "Start.");
});

it("loads all of a long inbox before it opens the most urgent request", async () => {
  await fixture.client.start(shippingAgent, "Ship.");
  await expect.poll(async () => (await fixture.request("ana", "GET /approvals?limit=200")).body.items.length).toBe(110);
  const page = await openPage("ana", fixture.url);
  await waitForText(page.getByRole("navigation", { name: "Filter" }), "All 110");
  await waitForText(page.getByRole("article").getByRole("heading", { level: 1 }), "Ship parcel 110.");
});
