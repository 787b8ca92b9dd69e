import { afterAll, expect, it } from "vitest";
import { createTestEngine } from "../support/engine.js";
import {
  collectOutcomes,
  createCall,
  createEventCall,
  createKey,
  createWaiter,
  listQueuedData,
  startWaiting,
} from "../waits/support.js";
import { getButton, useBrowser, waitForText } from "./browser.js";
import { serveConsole } from "./console-fixture.js";

const openPage = useBrowser();
const engine = await createTestEngine({ agents: [createWaiter("waiter")] });
const { client } = engine;
const { url, close } = await serveConsole({
  client,
  operators: ["manager"],
  authenticate: ({ headers }) =>
    headers.get("cookie") === "user=olga" ? { id: "olga", roles: ["manager"] } : { id: "sam" },
});
afterAll(() => {
  close();
  return engine.stop();
});

it("shows a run's waits, sends its event once despite a lost response, and answers its question", async () => {
  const keys = [createKey(), `<img id="injected" src="x">`];
  const calls = [
    createEventCall(keys),
    createCall("ask_question", { question: "Waive the fee?", options: ["yes", "no"] }),
    createCall("poll", { count: 12, interval: 1 }),
  ];
  const run = await startWaiting(client, calls, { waitCount: 0 });
  const runUrl = `${url}/#/runs/${run.id}`;
  const viewerPage = await openPage("sam", runUrl);
  await waitForText(viewerPage.getByLabel("Open waits"), `read_event waits for event ${keys.join(" or ")} until`);
  expect(await getButton(viewerPage, "Send event").count()).toBe(0);

  const page = await openPage("olga", runUrl);
  const [main, dialog] = [page.getByRole("main"), page.getByRole("dialog")];
  for (const text of ["7 earlier waits", "Waive the fee? Needs 1 answer from manager"]) await waitForText(main, text);
  await getButton(page, "Send event").click();
  expect(await dialog.getByRole("combobox").inputValue()).toBe(keys[0]);
  await dialog.getByRole("combobox").selectOption(keys[1]!);
  for (const [data, error] of [
    ["{cents: 1}", "The data is not JSON"],
    ['{"account": 12345678901234567890}', "too large to store exactly"],
  ] as const) {
    await dialog.getByRole("textbox").fill(data);
    await getButton(dialog, "Send").click();
    await waitForText(dialog, error);
  }

  const sentIds: string[] = [];
  page.on("request", (request) => request.url().endsWith("/api/events") && sentIds.push(request.postDataJSON().id));
  // The server stores the event, and the browser receives no response.
  await page.route("**/api/events", (route) => route.fetch().then(() => route.abort()), { times: 1 });
  await dialog.getByRole("textbox").fill('{"memo": "<b>paid</b>"}');
  await getButton(dialog, "Send").click();
  await waitForText(dialog, "Retry is safe");
  await waitForText(main, `Received ${keys[1]}`);
  await getButton(dialog, "Retry").dblclick();
  await dialog.waitFor({ state: "detached" });
  expect(sentIds.slice(0, 2)).toEqual([expect.any(String), sentIds[0]]);
  expect(new Set(sentIds).size).toBe(1);
  expect(await listQueuedData(client, keys[1]!)).toEqual([]);
  await waitForText(main, "Memo <b>paid</b>");
  expect(await page.locator("#injected").count()).toBe(0);

  await main.getByRole("link", { name: "Review", exact: true }).click();
  await getButton(page, "Answer").click();
  await dialog.getByRole("radio", { name: "no" }).check();
  await getButton(dialog, "Answer").click();
  expect(await collectOutcomes(run)).toMatchObject([{ data: { memo: "<b>paid</b>" } }, { answer: "no" }, 12]);
  await page.goto(runUrl);
  await waitForText(main, "Answered by olga");
});
