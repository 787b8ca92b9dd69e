import { randomUUID } from "node:crypto";
import { agent, connect, image, tool, toolResult } from "perdure";
import { scriptedModel } from "perdure/testing";
import { afterAll, beforeAll, expect, it, onTestFinished } from "vitest";
import { z } from "zod";
import { address, waitForEvent } from "../support/engine.js";
import { getButton, useBrowser, waitForText } from "./browser.js";
import { type ConsoleFixture, serveConsole, startConsoleFixture } from "./console-fixture.js";

const PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==";

const lookUp = tool({
  name: "look_up",
  description: "Look up an order.",
  input: z.object({}),
  effect: "read",
  retry: { attempts: 2, delay: 1 },
  run(_, { attempt }) {
    if (attempt === 1) throw new Error("Busy.");
    return toolResult({ content: ["Found.", image({ data: PIXEL, mediaType: "image/png" })], ui: { carrier: "Rail" } });
  },
});

const breakpoints = { "three ": Promise.withResolvers<void>(), five: Promise.withResolvers<void>() };
const baseModel = scriptedModel([
  { text: "Looking.", calls: [{ name: "look_up" }] },
  { text: "one two three four five" },
]);
const streamingAgent = agent({
  name: "streaming",
  tools: [lookUp],
  model: {
    ...baseModel,
    async doStream(options) {
      const { stream } = await (baseModel as any).doStream(options);
      async function* pauseAtBreakpoints() {
        for await (const part of stream) {
          await breakpoints[part.delta]?.promise;
          yield part;
        }
      }
      return { stream: pauseAtBreakpoints() };
    },
  },
});

const subAgent = agent({ name: "helper", description: "Helps.", model: scriptedModel([{ text: "It weighs 4 kg." }]) });
const parentAgent = agent({
  name: "manager",
  tools: [lookUp, subAgent],
  pricing: { input: 1000, output: 1000 },
  model: scriptedModel([
    {
      calls: [{ name: "look_up" }, { name: "helper", args: { task: "Weigh it." } }],
      usage: { inputTokens: 900, outputTokens: 100 },
    },
    { text: "It ships today.", usage: { inputTokens: 900, outputTokens: 100 } },
  ]),
});

const openPage = useBrowser();
let fixture: ConsoleFixture;
beforeAll(async () => {
  fixture = await startConsoleFixture([streamingAgent, parentAgent]);
});
afterAll(() => fixture.close());

it("resumes streamed text after a disconnect, with no text lost or duplicated", async () => {
  const run = await fixture.client.start(streamingAgent, "Where is my order?", { stream: true });
  const page = await openPage("ana", `${fixture.url}/#/runs/${run.id}`);
  const getTurnTexts = () => page.locator(".step.turn > p").allInnerTexts();
  await expect.poll(getTurnTexts).toEqual(["Looking.", "one two "]);

  const resumed = page.waitForRequest(/\/events/);
  fixture.server.closeAllConnections();
  await waitForText(page.getByRole("main"), "Reconnecting");
  breakpoints["three "].resolve();
  expect(await (await resumed).headerValue("last-event-id")).toBe((await waitForEvent(run, "tool.completed")).cursor);
  await expect.poll(getTurnTexts).toEqual(["Looking.", "one two three four "]);

  breakpoints.five.resolve();
  await waitForText(page.getByRole("heading", { level: 1 }), "Completed");
  await expect.poll(getTurnTexts).toEqual(["Looking.", "one two three four five"]);
  expect(await page.getByText("Where is my order?").count()).toBe(1);
  expect(await page.getByText("Reconnecting").count()).toBe(0);
});

it("shows retries, ui payloads, images, sub-agents and cost", async () => {
  const run = await fixture.client.start(parentAgent, "Ship it.");
  const page = await openPage("ana", `${fixture.url}/#/runs/${run.id}`);
  const main = page.getByRole("main");
  for (const text of ["It ships today.", "2 attempts", "Rail", "900 in · 100 out · $1.00", "$2.00"])
    await waitForText(main, text);
  await expect.poll(() => page.locator("img").evaluate((img: any) => img.naturalWidth)).toBe(1);
  await page.getByText("Sub-agent").click();
  await waitForText(page.locator(".conversation .conversation"), "It weighs 4 kg.");
});

it("steers, pauses, resumes and cancels a run", async () => {
  const { run } = await fixture.startPaymentRun({ payee: "Acme", cents: 1 });
  const page = await openPage("ana", `${fixture.url}/#/runs?status=waiting`);
  await page.getByRole("link", { name: run.id }).click();
  const heading = page.getByRole("heading", { level: 1 });

  await page.getByLabel("Steer").fill("Be brief.");
  await getButton(page, "Send").click();
  await waitForText(page.getByRole("status"), "Sent.");
  await getButton(page, "Pause").click();
  await waitForText(heading, "Paused");
  await getButton(page, "Resume").click();
  await waitForText(heading, "Waiting");
  await getButton(page, "Cancel run").click();
  await getButton(page.getByRole("dialog"), "Cancel run").click();
  await waitForText(heading, "Cancelled");
  await expect(run.result()).rejects.toMatchObject({ code: "cancelled" });
});

it("retries a failed run with a larger budget, and follows it to its new end", async () => {
  const run = await fixture.client.start(parentAgent, "Ship it.", { budget: { turns: 2 } });
  const page = await openPage("ana", `${fixture.url}/#/runs/${run.id}`);
  await waitForText(page.getByRole("alert"), "budget_exceeded");
  await getButton(page, "Retry").click();
  await page.getByLabel("Turns").fill("10");
  await page.keyboard.press("Enter");
  await waitForText(page.getByRole("main"), "It ships today.");
  await waitForText(page.getByRole("heading", { level: 1 }), "Completed");
});

it("shows a batch's progress and outcomes, and pauses a schedule", async () => {
  const items = [{ key: "nothing-due", input: "[]" }, { input: { payee: "Acme", cents: 1 } }];
  const job = await fixture.client.batch("payments", items);
  const id = `nightly-${randomUUID()}`;
  await fixture.client.schedules.set(id, { every: "30 days", agent: "payments", input: "[]" });
  onTestFinished(() => fixture.client.schedules.delete(id));

  const page = await openPage("ana", `${fixture.url}/#/batches`);
  await waitForText(page.getByRole("table"), "1 of 2");
  await page.getByRole("link", { name: job.id }).click();
  for (const text of ["1 completed", "1 waiting", "nothing-due"]) await waitForText(page.getByRole("main"), text);

  await page.getByRole("link", { name: "Schedules" }).click();
  await getButton(page, "Pause").click();
  await getButton(page, "Resume").waitFor();
  expect(await fixture.client.schedules.get(id)).toMatchObject({ paused: true });
});

it("shows the empty, no-worker, unauthenticated and offline states under a base path", async () => {
  const client = await connect({ address, taskQueue: randomUUID() });
  onTestFinished(() => client.close());
  const emptyConsole = await serveConsole({ client, basePath: "/admin/agents" });
  onTestFinished(emptyConsole.close);

  await waitForText((await openPage(undefined, emptyConsole.url)).locator("body"), "You are not signed in");
  const page = await openPage("ana", emptyConsole.url);
  const expectedTextByView = {
    inbox: "All clear",
    runs: "No runs yet",
    batches: "No batches yet",
    schedules: "No schedules yet",
    "runs/absent": 'There is no run "absent"',
    "inbox/absent": "No such request",
    elsewhere: "No such page",
  };
  for (const [view, text] of Object.entries(expectedTextByView)) {
    await page.goto(`${emptyConsole.url}#/${view}`);
    await waitForText(page.getByRole("main"), text);
    await waitForText(page.getByRole("main"), "No worker is up.");
  }
  emptyConsole.close();
  await page.goto(`${emptyConsole.url}#/inbox/unread`);
  await waitForText(page.getByRole("region", { name: "Request", exact: true }), "This could not be loaded");
  await waitForText(page.getByRole("alert"), "The console cannot be reached.");
});
