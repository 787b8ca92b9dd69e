import { readFileSync } from "node:fs";
import { describe, it, type TestContext, vi } from "vitest";
import { hasPseudoTerminal, parseJsonLines } from "../support/cli-fixture.js";
import { createTestProject } from "./helpers.js";

const APP_SOURCE = readFileSync(new URL("./fixtures/rules-app.ts", import.meta.url), "utf8");

const createProject = (context: TestContext) =>
  createTestProject(context, { files: { "app.ts": APP_SOURCE, iban: "DE01" } });

/** The arguments of a `perdure run` whose model makes `calls`, one in each turn. */
const createRunArgs = (agent: string, id: string, ...calls: [name: string, id: string, cents?: number][]) => [
  ...["run", "app.ts", "--agent", agent, "--id", id],
  JSON.stringify({ calls: calls.map(([name, id, cents]) => ({ name, args: { id, cents } })) }),
];

describe.concurrent("rules across runs", { timeout: 300_000 }, () => {
  it("shows keys, duplicates and limits, and exports a release with the write that it released", async (context) => {
    const { expect } = context;
    const { runCli, runCliJson, taskQueue: id } = createProject(context);
    const key = "INV/7\x1b[2J";
    const { stdout } = await runCli(...createRunArgs("clerk", id, ["book", key], ["book", key], ["book", "2", 950]));
    expect(stdout).toContain('book holds the key "INV/7\\u001b[2J"');
    expect(stdout).toMatch(new RegExp(`did not run: duplicate of \\S+ of run ${id}`));
    expect(stdout).toContain('it needs 950 of the limit "daily" for "a/b", with 100 of 1,000 per 1 day already used');
    await vi.waitFor(
      async () =>
        expect((await runCli("keys", "book", "--status", "used")).stdout).toMatch(
          /\nbook +INV\/7\\u001b\[2J +used.*\n$/,
        ),
      60_000,
    );
    expect((await runCli("limits")).stdout).toMatch(/daily +a\/b +100 +1,000 +1 day/);
    expect(await runCliJson("limits", "daily", "a/b")).toMatchObject({ used: 100, max: 1000 });
    expect(await runCli("limits", "daily", "other")).toMatchObject({ code: 1 });
    expect(await runCli("release-key", "book", "absent")).toMatchObject({ code: 1 });

    const release = await runCli("release-key", "book", key, "--user", "olga", "--note", "Bounced.");
    expect(release.stdout).toMatch(/free\n.* released by olga: Bounced\./);
    expect(await runCliJson("keys", "book", key)).toMatchObject({ status: "free", releases: [{ runId: id }] });
    const events = parseJsonLines((await runCli("export", id)).stdout);
    expect(events.filter(({ type }) => type === "key.released")).toMatchObject([
      { runId: id, agent: "clerk", name: "book", key, user: { id: "olga" }, note: "Bounced." },
    ]);
  });

  it.runIf(hasPseudoTerminal())("shows stages, changed evidence and the holder of a key", async (context) => {
    const { expect } = context;
    const { spawnInTerminal, spawnCli, runCli, writeFile, taskQueue: id } = createProject(context);
    const terminal = spawnInTerminal("perdure", ...createRunArgs("clerk", id, ["pay", "INV-7"]));
    await terminal.waitForOutput(/Approve stage 1 of 2 as \S+ \(manager\)/);
    const second = spawnCli(...createRunArgs("clerk", `${id}-2`, ["pay", "INV-7"]), "--no-worker");
    await second.waitForOutput(new RegExp(`waits for the key "INV-7", held by \\S+ of run ${id}\n`));
    expect((await runCli("keys", "pay", "INV-7")).stdout).toMatch(new RegExp(`held\n.*${id},.*\n.*waiter.*${id}-2`));
    terminal.sendKeys("yes\r");
    await terminal.waitForOutput(/advanced[\s\S]*User id of the next voter/);
    terminal.sendKeys("\r");
    await terminal.waitForOutput(/--user NAME --roles finance/);

    writeFile("iban", "XX99");
    await runCli("approve", `${id}~1`, "--user", "fay", "--roles", "finance");
    await terminal.waitForOutput(/Approve stage 1 of 2/);
    await vi.waitFor(async () => {
      const { stdout } = await runCli("approvals");
      expect(stdout).toContain('EVIDENCE CHANGED: bank.iban: "DE01" → "XX99"');
      expect(stdout).toContain("needs 1 approval from manager in stage 1 of 2 · then 1 approval from finance");
    }, 60_000);
    const vote = await runCli("approve", `${id}~2`, "--user", "max", "--roles", "manager");
    expect(vote.stdout).toContain("needs 1 approval from finance in stage 2 of 2 · has max (stage 1)");
  });

  it("compensates past an in-doubt call and a failure, and exports the compensation once", async (context) => {
    const { expect } = context;
    const { spawnCli, runCli, runCliJson, writeFile, removeFile, taskQueue: id } = createProject(context);
    await runCli(...createRunArgs("clerk", id, ["book", "1"], ["notify", "1"], ["book", "lost"]));
    writeFile("locked");
    const first = spawnCli("compensate", id, "--user", "olga");
    spawnCli("worker", "app.ts");
    const [, recordId] = await first.waitForOutput(/waits until these are resolved[\s\S]*?resolve (\S+)/, "stderr");
    await runCli("resolve", recordId!, "--not-applied");
    const { code, stdout } = await first.exited;
    expect(code).toBe(1);
    expect(stdout).toMatch(/NOT undone: book, .*its compensate failed[\s\S]*The ledger is locked[\s\S]*To continue/);
    removeFile("locked");
    const compensation = await runCliJson("compensate", id);
    expect(compensation).toMatchObject({ status: "completed", undone: [{ tool: "book" }] });
    expect((await runCli("show", id)).stdout).toMatch(/✓ undone: book.*NOT undone: notify/s);
    expect((await runCli("show", compensation.runId)).stdout).toMatch(/↶ book undone .*\n.*■ completed/);
    for (const args of [[id], [], ["--agent", "clerk"], ["--agent", "clerk", "--status", "completed"]]) {
      const events = parseJsonLines((await runCli("export", ...args)).stdout);
      expect(
        events.filter(({ type }) => type === "tool.compensated"),
        String(args),
      ).toHaveLength(1);
    }
  });

  it("keeps `run` open for `compensateOn`, and leaves a compensation stored without a worker", async (context) => {
    const { expect } = context;
    const { runCli, taskQueue: id } = createProject(context);
    const failed = await runCli(...createRunArgs("strict", id, ["book", "1"]), "--max-turns", "1");
    expect(failed).toMatchObject({ code: 1, stderr: expect.not.stringContaining("retry") });
    expect(failed.stdout).toMatch(/Compensation completed +because the run failed.*\n +✓ undone: book/);

    await runCli(...createRunArgs("clerk", `${id}-2`, ["book", "2"]));
    const begun = await runCli("compensate", `${id}-2`, "--no-wait");
    expect(begun).toMatchObject({ code: 0, stdout: expect.stringContaining("Compensation running") });
    // The open compensation is of an agent that the app exports, so `run` starts its worker.
    expect((await runCli("run", "app.ts", "--id", `${id}-2`)).stdout).toContain("✓ undone: book");
  });
});
