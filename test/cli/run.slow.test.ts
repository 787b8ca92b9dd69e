import { existsSync, readFileSync } from "node:fs";
import { describe, it } from "vitest";
import { parseJsonLines } from "../support/cli-fixture.js";
import { createScriptInput, createTestProject, createToolCallResponse, TEST_APP_SOURCE } from "./helpers.js";

const extractSuggestedCommands = (text: string) => text.match(/^ {2}perdure .*/gm)?.join(" && ") ?? "false";

describe("perdure run", () => {
  it("exits with 1 when the run fails, and the suggested commands resume the run", async (context) => {
    const { expect } = context;
    const { runCli, runShell, writeFile } = createTestProject(context, { embedded: true });
    const failed = await runCli(
      "run",
      "app.ts",
      createScriptInput({ error: "credit" }),
      "--id",
      "bad",
      "--data-dir",
      "my data",
    );
    expect(failed).toMatchObject({ code: 1, stdout: expect.stringContaining("■ failed model_error: credit\n") });
    expect(failed.stderr.trim().split("\n")).toEqual([
      "Once the cause is fixed, to resume from the last step:",
      "  perdure retry bad --data-dir 'my data'",
      "  perdure run app.ts --id bad --data-dir 'my data'",
    ]);
    writeFile("credit");
    expect(await runShell(extractSuggestedCommands(failed.stderr))).toMatchObject({
      code: 0,
      stdout: expect.stringMatching(/■ completed/),
    });
  });

  it("fails when the budget is exceeded, and completes after retry raises it", async (context) => {
    const { expect } = context;
    const { runCli, runShell, taskQueue: id } = createTestProject(context);
    const overBudget = await runCli(
      "run",
      "app.ts",
      createScriptInput(createToolCallResponse("whoami")),
      "--id",
      id,
      "--max-turns",
      "1",
    );
    expect([overBudget.code, overBudget.stderr]).toEqual([1, expect.stringContaining("With a higher --max-turns")]);
    const { code, stdout } = await runShell(`perdure retry ${id} --max-turns 2 && perdure run app.ts --id ${id}`);
    expect([code, stdout]).toEqual([0, expect.stringContaining("■ completed  2 turns")]);
  });

  it("exits with 3 when the run is cancelled", async (context) => {
    const { expect } = context;
    const { spawnCli, runCli, taskQueue: id } = createTestProject(context);
    const runProcess = spawnCli(
      "run",
      "app.ts",
      createScriptInput(createToolCallResponse("pay", { cents: 1 })),
      "--id",
      id,
    );
    await runProcess.waitForOutput(/perdure deny/);
    expect(await runCli("cancel", id)).toMatchObject({ code: 0, stdout: `Cancelling ${id}\n` });
    expect(await runProcess.exited).toMatchObject({ code: 3, stdout: expect.stringContaining("■ cancelled") });
  });

  it("finishes an in-flight write on Ctrl-C, rejects another app, and resumes with --id", async (context) => {
    const { expect } = context;
    const otherAppSource = TEST_APP_SOURCE.replace('name: "support"', 'name: "other"');
    const { spawnCli, runCli, resolvePath, writeFile } = createTestProject(context, {
      files: { "other.ts": otherAppSource },
      embedded: true,
    });
    const runProcess = spawnCli(
      "run",
      "app.ts",
      createScriptInput(createToolCallResponse("wire", { log: "log" })),
      "--id",
      "wired",
    );
    await expect.poll(() => existsSync(resolvePath("log")), { timeout: 100_000 }).toBe(true);
    runProcess.child.kill("SIGINT");
    await runProcess.waitForOutput(/Waiting for in-flight calls/, "stderr");
    writeFile("log.go");
    expect(await runProcess.exited).toMatchObject({ code: 130, stderr: expect.stringContaining("The run is saved") });

    for (const rejected of await Promise.all(
      [["Hello."], ["--id", "wired"]].map((args) => runCli("run", "other.ts", ...args)),
    ))
      expect(rejected).toMatchObject({
        code: 2,
        stderr: expect.stringContaining('Run "wired" needs the agent "support"'),
      });
    const resumed = await runCli("run", "app.ts", "--id", "wired");
    expect(resumed).toMatchObject({ code: 0, stdout: expect.stringContaining("Result: wired") });
    expect(readFileSync(resolvePath("log"), "utf8")).toBe("wired\n");
  });

  it("reads standard input, and distinguishes text files from attachments by content", async (context) => {
    const { expect } = context;
    const files = { "notes.ts": "\ufeffconst é = 1;", "a.pdf": "%PDF-1.4", "a.png": Uint8Array.of(0x89, 0x50, 0, 1) };
    const flags = Object.keys(files).map((name) => `--file ${name}`);
    const { stdout } = await createTestProject(context, { files }).runShell(
      `printf Look. | perdure run app.ts - --json ${flags.join(" ")}`,
    );
    expect(parseJsonLines(stdout).at(-1).output).toBe(
      "Heard: Look. | File notes.ts:\nconst é = 1; | <application/pdf> | <image/png>",
    );
  });

  it("exits without an error message when stdout is closed", async (context) => {
    const { expect } = context;
    const { spawnCli, runCli, taskQueue: id } = createTestProject(context);
    const runProcess = spawnCli(
      "run",
      "app.ts",
      createScriptInput(createToolCallResponse("pay", { cents: 1 })),
      "--id",
      id,
    );
    runProcess.child.stdout.destroy();
    expect(await runProcess.exited).toMatchObject({ code: 130, stderr: expect.stringMatching(/^\nThe run is saved/) });
    expect((await runCli("cancel", id)).code).toBe(0);
  });
});

describe("an app", () => {
  const replaceExports = (line: string) => `${TEST_APP_SOURCE.replaceAll("export const", "const")}\n${line}`;
  const commonJsSource = `const { agent } = require("perdure");
    const model = require("perdure/testing").scriptedModel([{ text: "Result: north" }]);
    module.exports = { support: agent({ name: "support", model }) };`;

  it.for([
    ["in a CommonJS project", "app.ts", { "package.json": "{}" }],
    ["written with require", "app.cjs", { "app.cjs": commonJsSource }],
    ["with one default export", "app.ts", { "app.ts": replaceExports("export default support; export { deps };") }],
    [
      "with a default export of arrays",
      "my app #1.mts",
      { "my app #1.mts": replaceExports("export default { agents: [support], deps };") },
    ],
  ] as const)("runs %s", async ([, path, files], context) => {
    const { expect } = context;
    const { code, stdout, stderr } = await createTestProject(context, { files }).runCli(
      "run",
      path,
      createScriptInput(createToolCallResponse("whoami")),
    );
    expect([code, stdout], stderr).toEqual([0, expect.stringMatching(/Result: .*north/)]);
  });
});
