import { existsSync, mkdtempSync, rmSync, statSync, writeFileSync } from "node:fs";
import { availableParallelism, tmpdir } from "node:os";
import { join } from "node:path";
import { scriptedModel } from "perdure/testing";
import { afterAll, expect, it } from "vitest";
import { lockTool, threadLockTool } from "./fixtures/native-tools.js";
import { actionTool, spinTool, spinUntilTimeoutTool } from "./fixtures/thread-tools.js";
import { createSpyTool, engine, observeRun, registerAgent } from "./scenario.js";

const tempDirectory = mkdtempSync(join(tmpdir(), "perdure-threads-"));
afterAll(() => rmSync(tempDirectory, { recursive: true }));
const getTempPath = (name) => join(tempDirectory, name);

const unexportedTool = createSpyTool("nested", undefined, {
  thread: new URL("./fixtures/native-tools.js", import.meta.url).href,
  retry: { attempts: 1 },
});

// The model issues the tool calls listed in the run's input.
const agent = registerAgent({
  model: scriptedModel([({ prompt }: any) => ({ calls: JSON.parse(prompt[0].content[0].text) }), { text: "Done." }]),
  tools: [
    actionTool,
    spinTool,
    spinUntilTimeoutTool,
    lockTool,
    threadLockTool,
    createSpyTool("inline"),
    unexportedTool,
  ],
});
const startRun = (...calls) => engine.client.start(agent, calls, { user: { id: "clerk-1" } });
const executeCalls = async (...calls) => (await observeRun(await startRun(...calls))).results;

it("runs a tool module that imports node:fs and a native addon, without configuration", async () => {
  const results = await executeCalls(
    { name: "lock", args: { path: getTempPath("a") } },
    { name: "lock_on_thread", args: { path: getTempPath("b") } },
  );
  expect(results.map((result) => result.content)).toEqual(['{"locked":true}', '{"locked":true}']);
});

it("passes ctx to a thread tool, and handles its results and errors like those of other tools", async () => {
  const actions = ["returnContext", "returnImage", "throwToolError", "useDeps", "returnCycle", "exitThread"];
  const results = await executeCalls(...actions.map((action) => ({ name: "run_action", args: { action } })));
  expect(results).toMatchObject([
    { status: "ok", content: "clerk-1", ui: { attempt: 1, idempotencyKey: expect.any(String) } },
    { status: "ok", content: [{ type: "image", data: "AQID" }] },
    { status: "error", content: "No such report." },
    { status: "error", error: { message: expect.stringContaining("`deps` cannot reach") } },
    { status: "error", content: expect.stringContaining("cannot be stored as JSON") },
    { status: "error", doubtful: true },
  ]);
  expect(results[0].ui.threadId).toBeGreaterThan(0);
});

it("reports an error if a thread tool's module does not declare it", async () => {
  const [result] = await executeCalls({ name: "nested" });
  expect(result.error.message).toContain("Declare a thread tool at the top level");
  expect(result.doubtful).toBeUndefined();
});

it("terminates a busy-looping thread at its timeout", async () => {
  const [result] = await executeCalls({
    name: "spin_until_timeout",
    args: { progressFile: getTempPath("timeout"), stopFile: "" },
  });
  expect(result).toMatchObject({ status: "timeout", doubtful: true });
  const { size } = statSync(getTempPath("timeout"));
  await executeCalls({ name: "run_action", args: { action: "returnImage" } });
  expect(statSync(getTempPath("timeout")).size).toBeLessThanOrEqual(size + 1);
});

it("bounds the thread pool, does not block other runs, and excludes queue time from a call's timeout", async () => {
  const progressFiles = Array.from({ length: Math.max(2, availableParallelism()) }, (_, index) =>
    getTempPath(`busy-${index}`),
  );
  const createSpinCall = (progressFile) => ({ name: "spin", args: { progressFile, stopFile: getTempPath("release") } });
  const blockingRun = await startRun(...progressFiles.map(createSpinCall));
  await expect.poll(() => progressFiles.every((progressFile) => existsSync(progressFile))).toBe(true);
  const queuedResults = executeCalls({ name: "run_action", args: { action: "returnImage" } });
  const cancelledRun = await startRun(createSpinCall(getTempPath("never-started")));

  expect(await executeCalls({ name: "inline" })).toMatchObject([{ status: "ok" }]);
  // Each byte takes at least 20 ms, so 250 bytes take 5 s, which exceeds the queued call's 2 s timeout.
  const targetSize = statSync(progressFiles[0]).size + 250;
  await expect.poll(() => statSync(progressFiles[0]).size).toBeGreaterThan(targetSize);
  await cancelledRun.cancel();
  expect((await observeRun(cancelledRun)).statuses).toEqual(["cancelled"]);

  writeFileSync(getTempPath("release"), "");
  expect(await queuedResults).toMatchObject([{ status: "ok" }]);
  expect((await observeRun(blockingRun)).statuses).toEqual(progressFiles.map(() => "ok"));
  expect(existsSync(getTempPath("never-started"))).toBe(false);
});

it("stops a cancelled thread at its safepoint, although it never yields to the event loop", async () => {
  const run = await startRun({
    name: "spin",
    args: { progressFile: getTempPath("cancelled"), stopFile: getTempPath("never") },
  });
  await expect.poll(() => existsSync(getTempPath("cancelled"))).toBe(true);
  await run.cancel();
  expect((await observeRun(run)).results).toMatchObject([
    { status: "cancelled", content: expect.stringContaining("safe") },
  ]);
});
