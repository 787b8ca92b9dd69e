// npm run bench:console -- [DATA_DIR]
// Times the console in Chromium, from navigation until a 2,000-turn run and an inbox of 2,000 approvals render.
// Populating the server takes minutes. With DATA_DIR the data is kept, and an interrupted setup resumes.
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { getRequestListener } from "@hono/node-server";
import { chromium } from "playwright-core";
import which from "which";
import { z } from "zod";
import { createConsole } from "../dist/console/index.js";
import { agent, startEngine, tool } from "../dist/index.js";
import { scriptedModel } from "../dist/testing/index.js";
import { forEachConcurrently } from "./measure/concurrency.js";
import { getMedian } from "./measure/metrics.js";
import { startHttpServer } from "./servers/http.js";
import { waitForApprovalRequest } from "./workload/approvals.js";

const RUN_COUNT = 2000;
const TRIAL_COUNT = 5;

const input = z.object({ invoice: z.string(), cents: z.int() });
const args = { invoice: "INV-2041", cents: 125_000 };
const usage = { inputTokens: 1000, outputTokens: 50 };
const readTool = tool({
  name: "read",
  description: "Read an invoice.",
  input,
  effect: "read",
  run: () => "x".repeat(500),
});
const approval = { roles: ["finance"], editable: true };
const payTool = tool({ name: "pay", description: "Pay an invoice.", input, approval, run: () => "Paid." });

/** Creates an agent that calls `read` until its last turn, then calls `pay` and waits for approval. */
const createClerk = (name: string, turnCount: number) =>
  agent({
    name,
    tools: [readTool, payTool],
    budget: { turns: turnCount + 1 },
    model: scriptedModel([
      ({ turn }) => ({ text: `Step ${turn}.`, calls: [{ name: turn < turnCount ? "read" : "pay", args }], usage }),
    ]),
  });

const persistentDataDir = process.argv[2];
const dataDir = persistentDataDir ?? mkdtempSync(join(tmpdir(), "perdure-console-"));
const { client, stop } = await startEngine({
  dataDir,
  agents: [createClerk("long", RUN_COUNT), createClerk("short", 1)],
});
try {
  await populateServer();
  await measureViews();
} finally {
  await stop();
  if (!persistentDataDir) rmSync(dataDir, { recursive: true, force: true });
}

/** Starts runs until each of `RUN_COUNT` runs, one of them the long run, has a pending approval request. */
async function populateServer(): Promise<void> {
  const waitingRunIds = new Set(await Array.fromAsync(client.approvals.list(), ({ runId }) => runId));
  console.error(`${waitingRunIds.size} of ${RUN_COUNT} runs are waiting for approval.`);
  const runIds = Array.from({ length: RUN_COUNT }, (_, index) => (index === 0 ? "long" : `short-${index}`));
  await forEachConcurrently(new Set(runIds).difference(waitingRunIds), 6, async (id) =>
    waitForApprovalRequest(await client.start(id === "long" ? id : "short", "Settle the invoices.", { id })),
  );
}

async function measureViews(): Promise<void> {
  const { fetch } = createConsole({ client, authenticate: () => ({ id: "bench", roles: ["finance"] }) });
  const server = await startHttpServer(getRequestListener(fetch));
  const browser = await chromium.launch({
    executablePath: await which("chromium"),
    args: ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"],
  });
  const views = [
    ["the run's latest turns", "runs/long", [`Step ${RUN_COUNT}.`]],
    ["the inbox's first rows", "inbox", [args.invoice]],
    ["the whole inbox, and its first approval", "inbox", [RUN_COUNT.toLocaleString("en"), "Step 1."]],
  ] as const;
  try {
    for (const [name, view, expectedTexts] of views) {
      const durationsMs: number[] = [];
      while (durationsMs.length < TRIAL_COUNT) {
        // Each page has a new browser context, so the cache is empty.
        const page = await browser.newPage();
        await page.goto(`${server.address}/#/${view}`);
        const containsText = `(text) => document.querySelector("main")?.textContent.includes(text)`;
        const isRendered = `${JSON.stringify(expectedTexts)}.every(${containsText})`;
        const renderedAtMs = await page.evaluate<number>(`new Promise((resolve, reject) => {
          setTimeout(() => reject(new Error("Timed out after 30 s: " + document.body.innerText.slice(-300))), 30_000);
          const checkFrame = () => (${isRendered} ? resolve(performance.now()) : requestAnimationFrame(checkFrame));
          checkFrame();
        })`);
        durationsMs.push(Math.round(renderedAtMs));
        await page.close();
      }
      console.log(`${name}: median ${getMedian(durationsMs)} ms (${durationsMs.join(", ")})`);
    }
  } finally {
    await browser.close();
    await server.stop();
  }
}
