import { readFile } from "node:fs/promises";
import type { Context } from "hono";

/** The UI is one self-contained HTML document, so it works under any base path. */
export interface UiBundle {
  html: string;
  contentSecurityPolicy: string;
}

let uiBundle: UiBundle | undefined;

export async function serveUi(c: Context, status: 200 | 401): Promise<Response> {
  uiBundle ??= JSON.parse(await readFile(new URL("./ui.json", import.meta.url), "utf8")) as UiBundle;
  c.header("content-security-policy", uiBundle.contentSecurityPolicy);
  return c.html(uiBundle.html, status);
}
