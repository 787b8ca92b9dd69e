import { readFileSync } from "node:fs";
import { describe, it, type TestContext, vi } from "vitest";
import { hasPseudoTerminal, parseJsonLines } from "../support/cli-fixture.js";
import { createTestProject, createToolCallResponse, TEST_APP_SOURCE } from "./helpers.js";

const APP_SOURCE = readFileSync(new URL("./fixtures/waits-app.ts", import.meta.url), "utf8");

const createProject = (context: TestContext, files = {}) =>
  createTestProject(context, { files: { "app.ts": APP_SOURCE, ...files } });
const createInput = (...responses: object[]) => JSON.stringify({ responses });
const questionCall = createToolCallResponse("ask_question", { question: "Waive the fee?", options: ["yes", "no"] });

describe.concurrent("perdure send-event", { timeout: 300_000 }, () => {
  it("queues data from an argument, a file with a BOM or stdin, and ignores a repeated id", async (context) => {
    const { expect } = context;
    const { runCli, runCliJson, runShell } = createProject(context, { "data.json": '\ufeff{"n": 2}\r\n' });
    const first = await runCli("send-event", "paid", '{"n":1}', "--id", "a", "--ttl", "2h");
    expect(first).toMatchObject({ code: 0, stderr: expect.stringContaining("No worker") });
    expect(await runCliJson("send-event", "paid", "9", "--id", "a")).toEqual({ ok: true, key: "paid", id: "a" });
    await runCli("send-event", "paid", "@data.json");
    await runShell(`printf %s '"\\u001b[2J"' | perdure send-event paid -`);
    const events = await runCliJson("queued-events", "paid");
    expect(events.map(({ data }) => data)).toEqual([{ n: 1 }, { n: 2 }, "\x1b[2J"]);
    expect(Date.parse(events[0].expiresAt) - Date.parse(events[0].sentAt)).toBe(7_200_000);
    expect((await runCli("queued-events", "paid")).stdout).toMatch(/{"n":1}\n.*{"n":2}\n.*"\\u001b\[2J"\n$/);
  });

  it("rejects invalid data and options, and stores nothing", async (context) => {
    const { expect } = context;
    const { runShell, runCliJson } = createProject(context, {
      "utf16.json": Buffer.from("\ufeff{}", "utf16le"),
      "large.json": JSON.stringify("x".repeat(300_000)),
    });
    for (const [words, message] of [
      ["hello", "The data is not JSON"],
      ["- < /dev/null", "Standard input is not JSON"],
      ["@utf16.json", "Save it as UTF-8"],
      ["@large.json", "the limit is 256 KB"],
      ["[9007199254740993]", "contains 9007199254740993"],
      ["9007199254740993.0", "Pass it as a string"],
      ["1e999", "contains 1e999"],
      ["--ttl 30", '--ttl is "30"'],
    ])
      expect(await runShell(`set -f; perdure send-event paid ${words}`), words).toMatchObject({
        code: 2,
        stderr: expect.stringContaining(message!),
      });
    expect(await runCliJson("queued-events", "paid")).toEqual([]);
  });
});

describe.concurrent("a waiting run", { timeout: 300_000 }, () => {
  it("shows its wait, resumes by the printed command, and exports the outcome", async (context) => {
    const { expect } = context;
    const {
      spawnCli,
      runCli,
      runShell,
      taskQueue: id,
    } = createProject(context, { "next.ts": APP_SOURCE.replace("await_payment", "renamed") });
    const key = "-paid: it's $(odd)";
    const run = spawnCli(
      "run",
      "app.ts",
      createInput(createToolCallResponse("await_payment", { keys: [key] })),
      "--id",
      id,
    );
    await run.waitForOutput(/… await_payment waits for event "-paid: it's \$\(odd\)" until \d{4}-/);
    const [command] = await run.waitForOutput(/perdure send-event .*/);
    expect((await runCli("show", id)).stdout).toContain(command);
    expect(await runCli("check", "next.ts")).toMatchObject({
      code: 1,
      stdout: expect.stringMatching(/await_payment +The tool no longer exists/),
    });
    expect(await runShell(`${command} '{"cents":1200}'`)).toMatchObject({ code: 0 });
    expect(await run.exited).toMatchObject({
      code: 0,
      stdout: expect.stringContaining(`← await_payment received event "${key}": {"cents":1200}`),
    });
    expect((await runCli("show", id, "--follow")).stdout).not.toContain("send-event");
    expect(
      parseJsonLines((await runCli("export", id)).stdout).filter(({ wait, outcome }) => wait ?? outcome),
    ).toMatchObject([
      { type: "tool.suspended", wait: { type: "event", keys: [key] } },
      { type: "tool.resumed", outcome: { type: "event", key, data: { cents: 1200 } } },
    ]);
  });

  it("collapses polls unless --full is set, and shows a timeout", async (context) => {
    const { expect } = context;
    const { runCli, taskQueue: id } = createProject(context);
    const input = createInput(
      createToolCallResponse("poll", { count: 25 }),
      createToolCallResponse("await_payment", { keys: ["paid"], timeout: "1s" }),
    );
    const { stdout } = await runCli("run", "app.ts", input, "--id", id);
    expect(stdout.match(/… poll waits until/g)).toHaveLength(3);
    expect(stdout).toMatch(/keeps waiting.*\n.*← poll wait elapsed\n.*✓ poll settled .* 25 waits\n/);
    expect(stdout).toContain("← await_payment wait timed out");
    expect((await runCli("show", id, "--full")).stdout.match(/… poll waits until/g)).toHaveLength(25);
  });

  it("lists a tool's question, which the printed command answers", async (context) => {
    const { expect } = context;
    const { spawnCli, runCli, runShell, taskQueue: id } = createProject(context);
    const run = spawnCli("run", "app.ts", createInput(questionCall), "--id", id);
    const [, command] = await run.waitForOutput(/Waiting for an answer.*\n *(perdure approve .*)/);
    await vi.waitFor(
      async () =>
        expect((await runCli("approvals")).stdout).toMatch(/Waive the fee\?\n.*yes, no\n.*1 answer from manager/),
      { timeout: 100_000 },
    );
    expect(await runShell(command!)).toMatchObject({ code: 0 });
    expect(await run.exited).toMatchObject({ code: 0, stdout: expect.stringContaining('"answer":"yes"') });
  });

  it.skipIf(!hasPseudoTerminal())("prompts for a tool's question on a terminal", async (context) => {
    const { expect } = context;
    const terminal = createProject(context).spawnInTerminal("perdure", "run", "app.ts", createInput(questionCall));
    await terminal.waitForOutput(/Answer as .*\(manager\).*›/);
    terminal.sendKeys("no\r");
    expect(await terminal.exited).toMatchObject({ code: 0, stdout: expect.stringContaining("answered no") });
  });

  it("is not given to the in-process worker of an app that lacks its agent", async (context) => {
    const { expect } = context;
    const { spawnCli, runCli, runCliJson } = createProject(context, { "other.ts": TEST_APP_SOURCE });
    const run = spawnCli("run", "app.ts", createInput(createToolCallResponse("sleep", { duration: "2 days" })));
    await run.waitForOutput(/… sleep waits until/);
    await vi.waitFor(async () => expect(await runCliJson("runs", "--status", "waiting")).toHaveLength(1), {
      timeout: 100_000,
    });
    expect(await run.killGroup("SIGINT")).toMatchObject({ code: 130 });
    expect(await runCli("run", "other.ts", "[]")).toMatchObject({
      code: 2,
      stderr: expect.stringContaining('needs the agent "collector"'),
    });
  });
});
