import { describe, it } from "vitest";
import { parseJsonLines } from "../support/cli-fixture.js";
import { createScriptInput, createTestProject, createToolCallResponse } from "./helpers.js";

describe.concurrent("perdure run", () => {
  it("prints a timeline, which show reproduces after the process has exited", async (context) => {
    const { expect } = context;
    const { runCli } = createTestProject(context, { embedded: true });
    const input = createScriptInput({ text: "One moment.", ...createToolCallResponse("whoami") });
    const result = await runCli("run", "app.ts", input, "--id", "first", "--user", "clerk-1");
    expect(result).toMatchObject({ code: 0, stderr: "Logged by a tool.\n" });
    const toolOutput = '{"user":{"id":"clerk-1"},"context":{},"deps":{"region":"north"}}';
    const normalizedOutput = result.stdout
      .replace(/^[\d:-]+ ?/gm, "")
      .replace(/[\d.]+ (ms|s|min|tokens)$|\d+ tokens/gm, "…");
    expect(normalizedOutput.trim().split("\n")).toEqual([
      "● support  run first · for clerk-1",
      `           ${input}`,
      "│ One moment.",
      "→ whoami {}",
      `✓ whoami ${toolOutput}  …`,
      `│ Result: ${toolOutput}`,
      "■ completed  2 turns · … · …",
    ]);

    const [shown, listed] = await Promise.all([runCli("show", "first"), runCli("runs")]);
    expect(shown).toEqual({ code: 0, stdout: result.stdout, stderr: "" });
    expect(listed.stdout).toMatch(/^ID +AGENT +STATUS +STARTED +DURATION\nfirst +support +completed +\d{4}-.*\n$/);
  });

  it("prints only events with --json, and passes the user, the context and .env to tools", async (context) => {
    const { expect } = context;
    const { runCli } = createTestProject(context, {
      files: {
        ".env": '\ufeff# The region\r\nexport REGION="sud-é"\r\nPERDURE_TASK_QUEUE=\r\n',
        "context.json": '\ufeff{\r\n  "tenant": "t-1"\r\n}\r\n',
      },
    });
    const actorFlags = ["--user", "clerk-1", "--roles", "support, lead", "--context", "@context.json"];
    const { code, stdout } = await runCli(
      "run",
      "app.ts",
      createScriptInput(createToolCallResponse("whoami")),
      "--json",
      ...actorFlags,
    );
    const events = parseJsonLines(stdout);
    expect([code, events[0].type, events.at(-1).type]).toEqual([0, "run.started", "run.completed"]);
    expect(JSON.parse(events.find(({ type }) => type === "tool.completed").content)).toEqual({
      user: { id: "clerk-1", roles: ["support", "lead"] },
      context: { tenant: "t-1" },
      deps: { region: "sud-é" },
    });
  });

  it("prints a working approve command and waits when there is no terminal", async (context) => {
    const { expect } = context;
    const { spawnCli, runShell } = createTestProject(context);
    const runProcess = spawnCli(
      "run",
      "app.ts",
      createScriptInput(createToolCallResponse("pay", { cents: 900 })),
      "--id",
      "it's $(odd)",
    );
    const [command] = await runProcess.waitForOutput(/perdure approve .*/);
    expect(await runShell(command)).toMatchObject({ code: 0, stdout: expect.stringContaining("is approved by") });
    expect(await runProcess.exited).toMatchObject({ code: 0, stdout: expect.stringContaining("Result: paid 900") });
  });
});
