import { stripVTControlCharacters } from "node:util";
import { describe, it } from "vitest";
import { hasPseudoTerminal } from "../support/cli-fixture.js";
import { createScriptInput, createTestProject, createToolCallResponse } from "./helpers.js";

/** Returns each line as the terminal shows it, after carriage returns have overwritten earlier text. */
const renderScreenLines = (output: string) =>
  output.split(/\r*\n/).map((line) => stripVTControlCharacters(line.split("\r").at(-1) ?? ""));

const createPaymentInput = (cents: number) => createScriptInput(createToolCallResponse("pay", { cents }));

describe.skipIf(!hasPseudoTerminal())("perdure run on a terminal", () => {
  it("wraps streamed text within its margin, and prints the app's logs on separate lines", async (context) => {
    const { expect } = context;
    const text = `${"Many words go here. ".repeat(12)}\x1b[2J${"界".repeat(40)}`;
    const { code, stdout } = await createTestProject(context).spawnInTerminal(
      "perdure",
      "run",
      "app.ts",
      createScriptInput({ text, ...createToolCallResponse("whoami") }),
    ).exited;
    const lines = renderScreenLines(stdout);
    const modelText = lines.flatMap((line) => /^.{9}│ (.*)/.exec(line)?.[1] ?? []).join("");
    expect(modelText.replaceAll(" ", "")).toContain(text.replace("\x1b", "\\u001b").replaceAll(" ", ""));
    expect(lines.filter((line) => line.replaceAll("界", "  ").length > 72)).toEqual([]);
    expect([code, stdout.includes("\x1b[2J")]).toEqual([0, false]);
    expect(lines).toContain("Logged by a tool.");
  });

  it("casts no vote on an empty line, rejects an invalid edit, and accepts a valid one", async (context) => {
    const { expect } = context;
    const { waitForOutput, sendKeys, exited } = createTestProject(context).spawnInTerminal(
      "perdure",
      "run",
      "app.ts",
      createPaymentInput(900),
    );
    const answers = [
      [/Approve as .*›/, "\r"],
      [/\n.*Approve as .*›/, "edit\r"],
      [/Approve with.*900/, '\x15{"cents":-1}\r'],
      [/cents: .*Approve as .*›/s, "edit\r"],
      [/Approve with.*900/, '\x15{"cents":500}\r'],
    ] as const;
    for (const [prompt, keys] of answers) await waitForOutput(prompt).then(() => sendKeys(keys));
    const { code, stdout } = await exited;
    expect([
      code,
      renderScreenLines(stdout)
        .join(" ")
        .replace(/[\s│]+/g, " "),
    ]).toEqual([0, expect.stringContaining("paid 500")]);
  });

  it("prompts for a second voter for a sub-agent's quorum, and forwards the denial reason", async (context) => {
    const { expect } = context;
    const input = createScriptInput(createToolCallResponse("cashier", { task: createPaymentInput(200_000) }));
    const { waitForOutput, sendKeys, exited } = createTestProject(context).spawnInTerminal(
      "perdure",
      "run",
      "app.ts",
      input,
    );
    await waitForOutput(/Approve as .*›/).then(() => sendKeys("yes\r"));
    await waitForOutput(/next voter.*›/).then(() => sendKeys("finance-2\r"));
    await waitForOutput(/Approve as finance-2.*›/).then(() => sendKeys("no, wrong-supplier\r"));
    const { code, stdout } = await exited;
    expect([code, renderScreenLines(stdout).join("\n")]).toEqual([
      0,
      expect.stringMatching(/⊘ pay denied.*wrong-supplier/s),
    ]);
  });

  it("cancels the prompt when another user decides the approval request", async (context) => {
    const { expect } = context;
    const { spawnInTerminal, runCli, taskQueue: id } = createTestProject(context);
    const { waitForOutput, exited } = spawnInTerminal("perdure", "run", "app.ts", createPaymentInput(900), "--id", id);
    await waitForOutput(/Approve as/);
    await runCli("approve", `${id}~1`, "--user", "finance-2", "--roles", "finance");
    const { code, stdout } = await exited;
    expect([code, renderScreenLines(stdout).join("\n")]).toEqual([0, expect.stringContaining("Result: paid 900")]);
  });

  it("leaves the approval request pending on Ctrl-C", async (context) => {
    const { expect } = context;
    const { spawnInTerminal, runCli, taskQueue: id } = createTestProject(context);
    const { waitForOutput, sendKeys, exited } = spawnInTerminal(
      "perdure",
      "run",
      "app.ts",
      createPaymentInput(900),
      "--id",
      id,
    );
    await waitForOutput(/Approve as .*›/).then(() => sendKeys("\x03"));
    expect(await exited).toMatchObject({ code: 130, stdout: expect.stringContaining("The run is saved") });
    expect(JSON.parse((await runCli("show", id, "--json")).stdout).approvals).toMatchObject([{ votes: [] }]);
  });
});
