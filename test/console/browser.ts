import { type Browser, type BrowserContextOptions, chromium, type Locator, type Page } from "playwright-core";
import { afterAll, beforeAll, expect, onTestFinished } from "vitest";
import which from "which";
import type { UserId } from "./console-fixture.js";

/** Launches one Chromium for the test file. It resolves no host except 127.0.0.1. */
export function useBrowser() {
  let browser: Browser;
  beforeAll(async () => {
    browser = await chromium.launch({
      executablePath: await which("chromium"),
      args: [
        "--disable-background-networking",
        "--no-proxy-server",
        "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
      ],
    });
  });
  afterAll(() => browser?.close());

  /** Opens `url` as `userId`. An uncaught error, a CSP violation or a cross-origin request fails the test. */
  return async function openPage(
    userId: UserId | undefined,
    url: string,
    options?: BrowserContextOptions,
  ): Promise<Page> {
    const { origin } = new URL(url);
    const context = await browser.newContext(options);
    context.setDefaultTimeout(60_000);
    if (userId) await context.addCookies([{ name: "user", value: userId, url: origin }]);
    const page = await context.newPage();
    const violations: string[] = [];
    page.on("pageerror", (error) => violations.push(error.message));
    page.on("console", (message) => /Content Security Policy/.test(message.text()) && violations.push(message.text()));
    page.on("request", (request) => request.url().startsWith(origin) || violations.push(request.url()));
    onTestFinished(async () => {
      await context.close();
      expect(violations).toEqual([]);
    });
    await page.goto(url);
    return page;
  };
}

/** Waits until the text of `locator` contains `text`. */
export const waitForText = (locator: Locator, text: string): Promise<void> =>
  expect.poll(async () => String(await locator.allInnerTexts()).replace(/\s+/g, " ")).toContain(text);

export const getButton = (parent: Page | Locator, name: string): Locator =>
  parent.getByRole("button", { name, exact: true });
