import { join } from "node:path";
import { parse } from "csv-parse/sync";
import { describe, it } from "vitest";
import { parseJsonLines, REPOSITORY_ROOT } from "../support/cli-fixture.js";
import { APP_PATH, createBatchFixture } from "./support.js";

const ids = ["001", "002", "003", "004", "005"];
const createCsv = (rows: string[]) => `id,team\n${rows.map((id) => `${id},sales\n`).join("")}`;
const parseCsv = (csv: string): any[] => parse(csv, { columns: true });
const getColumn = (csv: string, name: string) => parseCsv(csv).map((row) => row[name]);

describe.concurrent("perdure batch", { timeout: 240_000 }, () => {
  it("appends each result to its row, and runs the same rows only once across file formats", async (context) => {
    const { expect } = context;
    const { writeFile, readFile, runCli, readLedger } = createBatchFixture(context);
    writeFile("saved.csv", '\uFEFFClaims\r\n\r\nid;say\r\n007;"two\r\nlines"\r\n;\r\n008;=1+1\r\n');
    const first = await runCli("batch", APP_PATH, "saved.csv", "--out", "results.csv");
    expect(first).toMatchObject({ code: 0, stdout: "", stderr: expect.stringMatching(/2 completed.*\$4\.00/) });
    const completedCells = { status: "completed", error: "", runId: expect.stringMatching(/^clerk-/) };
    expect(parseCsv(readFile("results.csv"))).toEqual([
      { id: "007", say: "two\nlines", output: "two\nlines", ...completedCells },
      { id: "008", say: "'=1+1", output: "'=1+1", ...completedCells },
    ]);

    writeFile("clean.json", '[{"id": "007", "say": "two\\nlines"}, {"id": "008", "say": "=1+1"}]');
    const second = await runCli("batch", APP_PATH, "clean.json");
    expect(second.stderr).toContain("already ended");
    expect(parseJsonLines(second.stdout)).toMatchObject([{ id: "007" }, { id: "008", output: "=1+1" }]);
    expect(readLedger()).toEqual(["007", "008"]);
  });

  it("reruns the unchanged rows of an edited file only with a new --id", async (context) => {
    const { expect } = context;
    const { writeFile, runCli, readLedger } = createBatchFixture(context);
    writeFile("rows.csv", createCsv(["001", "002"]));
    await runCli("batch", APP_PATH, "rows.csv");
    writeFile("rows.csv", createCsv(["003", "002"]));
    const rejected = await runCli("batch", APP_PATH, "rows.csv");
    expect([rejected.code, rejected.stderr]).toEqual([
      2,
      expect.stringContaining("1 row of this file, such as line 3"),
    ]);
    writeFile("rows.csv", createCsv(["003"]));
    await runCli("batch", APP_PATH, "rows.csv");
    expect(readLedger()).toEqual(["001", "002", "003"]);
    await runCli("batch", APP_PATH, "rows.csv", "--id", "again");
    expect(readLedger()).toEqual(["001", "002", "003", "003"]);
  });

  it("finishes in-flight writes on Ctrl-C, and resumes the job when rerun", async (context) => {
    const { expect } = context;
    // Uses the embedded server, which stops between the two commands.
    const { writeFile, removeFile, spawnCli, runCli, readLedger } = createBatchFixture(context, { embedded: true });
    const command = ["batch", APP_PATH, "rows.csv", "--concurrency", "1"];
    writeFile("rows.csv", createCsv(ids));
    writeFile("hold-003");
    const first = spawnCli(...command);
    await expect.poll(readLedger).toContain("003");
    void first.killGroup("SIGINT");
    await expect.poll(() => first.output.stderr).toContain("Rerun this command to resume it");
    removeFile("hold-003");
    expect(await first.exited).toMatchObject({ code: 130, stdout: "" });
    expect(readLedger()).toEqual(["001", "002", "003"]);

    const second = await runCli(...command);
    expect(second).toMatchObject({ code: 0, stderr: expect.stringContaining("Resuming the job at 2/5") });
    expect(getColumn(second.stdout, "output")).toEqual(ids.map((id) => `Posted ${id}`));
    expect(readLedger()).toEqual(ids);
    const shown = await runCli("show", getColumn(second.stdout, "runId")[2], "--json");
    expect(shown.stdout).toMatch(/"status": "ok"/);
  });

  it("repeats no write after it is killed", async (context) => {
    const { expect } = context;
    const { writeFile, spawnCli, runCli, readLedger } = createBatchFixture(context);
    writeFile("rows.csv", createCsv(ids));
    writeFile("hold-002");
    const first = spawnCli("batch", APP_PATH, "rows.csv", "--concurrency", "1");
    await expect.poll(readLedger).toContain("002");
    await first.killGroup("SIGKILL");
    const { stdout } = await runCli("batch", APP_PATH, "rows.csv");
    expect(getColumn(stdout, "status")).toEqual(ids.map(() => "completed"));
    expect(readLedger()).toEqual(ids);
  });

  it("reports failed and skipped rows, and retries them with --retry", async (context) => {
    const { expect } = context;
    const { writeFile, removeFile, runCli, readLedger } = createBatchFixture(context);
    const command = ["batch", APP_PATH, "rows.csv", "--concurrency", "1"];
    writeFile("rows.csv", createCsv(ids.slice(0, 3)));
    writeFile("fail-001");
    const first = await runCli(...command, "--max-usd", "3");
    expect(first).toMatchObject({ code: 1, stderr: expect.stringContaining("--retry") });
    expect(parseCsv(first.stdout)).toMatchObject([
      { status: "failed", error: "model_error: The provider refused." },
      { status: "completed" },
      { status: "skipped", error: expect.stringMatching(/^budget_exceeded/) },
    ]);
    removeFile("fail-001");
    const second = await runCli(...command, "--max-usd", "10", "--retry");
    expect([second.code, ...getColumn(second.stdout, "status")]).toEqual([0, "completed", "completed", "completed"]);
    expect(readLedger()).toEqual(ids.slice(0, 3));
  });

  it("shows rate, cost, remaining time and waiting rows on a terminal, and exits with 3 on cancel", async (context) => {
    const { expect } = context;
    const forceTtyOption = "--import data:text/javascript,process.stderr.isTTY=true";
    const { writeFile, removeFile, spawnCli, runCli, runCliJson } = createBatchFixture(context, {
      env: { NODE_OPTIONS: forceTtyOption },
    });
    writeFile("rows.csv", createCsv(["large", "001", "002"]));
    for (const id of ["001", "002"]) writeFile(`hold-${id}`);
    const job = spawnCli("batch", APP_PATH, "rows.csv", "--id", "shown");
    await expect.poll(() => job.output.stderr).toMatch(/perdure approvals.*░ 0\/3/s);
    removeFile("hold-001");
    await expect.poll(() => job.output.stderr).toMatch(/█░+ 1\/3 · [\d.]+\/(s|min) · \$\d\.00 · .+ left · 1 waiting/);
    removeFile("hold-002");
    await expect.poll(() => runCliJson("jobs")).toMatchObject([{ id: "shown", status: "waiting" }]);
    expect(parseJsonLines((await runCli("jobs", "results", "shown")).stdout)).toHaveLength(2);
    await runCli("jobs", "cancel", "shown");
    const { code, stdout } = await job.exited;
    expect([code, ...getColumn(stdout, "status")]).toEqual([3, "cancelled", "completed", "completed"]);
  });

  it("leaves the work to other workers with --no-worker, and warns if there are none", async (context) => {
    const { expect } = context;
    const { spawnCli } = createBatchFixture(context);
    const job = spawnCli("batch", APP_PATH, "-", "--no-worker");
    job.child.stdin.end('{"id": "007"}\n');
    await expect.poll(() => job.output.stderr).toContain("No worker is polling");
    spawnCli("worker", APP_PATH);
    expect(parseJsonLines((await job.exited).stdout)).toMatchObject([{ id: "007", output: "Posted 007" }]);
  });

  it.for([
    ["", [], 0, "has no rows, so nothing was started"],
    [createCsv(["001", "002", "001"]), ["--key", "id"], 2, 'rows.csv, line 4: the key "001" is also on line 2'],
    [Buffer.from("id,say\n001,ok\n002,caf\xe9\n", "latin1"), [], 2, "rows.csv, line 3: this is not UTF-8"],
    [createCsv(ids), ["--out", "rows.csv"], 2, "is the input file"],
    [createCsv(ids), ["--out", "results.xlsx"], 2, "has an unsupported extension"],
  ] as const)(
    "starts nothing for an empty file or a usage error (%#)",
    async ([content, flags, code, message], context) => {
      const { writeFile, runCli, readLedger } = createBatchFixture(context);
      writeFile("rows.csv", content);
      const result = await runCli("batch", APP_PATH, "rows.csv", ...flags);
      context
        .expect([result.code, result.stderr, readLedger()])
        .toEqual([code, context.expect.stringContaining(message), []]);
    },
  );
});

describe.concurrent("the nightly audit example", () => {
  const resolveExamplePath = (name: string) => join(REPOSITORY_ROOT, "examples/nightly-audit", name);

  it("audits the other claims while one waits for approval", async (context) => {
    const { spawnCommand } = createBatchFixture(context, { embedded: true });
    const tsxPath = join(REPOSITORY_ROOT, "node_modules/tsx/dist/cli.mjs");
    const { code, stdout } = await spawnCommand(process.execPath, tsxPath, resolveExamplePath("main.ts")).exited;
    context.expect(stdout).toContain("11 claims are done, while 1 waits.");
    context
      .expect(stdout)
      .toMatch(/12 of 12 claims audited\.\s+003: It has no receipt\.\s+007: Its receipt is for 18400/);
    context.expect(code).toBe(0);
  });

  it("audits a file, with a column for each field of the output", async (context) => {
    const { stdout } = await createBatchFixture(context).runCli(
      "batch",
      resolveExamplePath("app.ts"),
      resolveExamplePath("claims.csv"),
    );
    context.expect(getColumn(stdout, "output.verdict")).toEqual(["clear", "clear", "held", "held"]);
  });
});
