import { readFileSync } from "node:fs";
import { stripVTControlCharacters } from "node:util";
import { parse } from "csv-parse/sync";
import { describe, it, type TestContext } from "vitest";
import { hasPseudoTerminal, parseJsonLines } from "../support/cli-fixture.js";
import { createTestProject, createToolCallResponse } from "./helpers.js";

const APP_SOURCE = readFileSync(new URL("./fixtures/in-doubt-app.ts", import.meta.url), "utf8");

const createProject = (context: TestContext, files = {}) =>
  createTestProject(context, { files: { "app.ts": APP_SOURCE, ...files } });
const createInput = (...responses: object[]) => JSON.stringify({ responses });
const createPayment = (name = "pay", invoice = "A") => createToolCallResponse(name, { invoice });

describe.concurrent("an in-doubt call", { timeout: 240_000 }, () => {
  it("is reported after its run has completed, until a printed command resolves it", async (context) => {
    const { expect } = context;
    const { runCli, runCliJson, runShell, taskQueue } = createProject(context);
    const runId = `${taskQueue} it's $(odd)`;
    const run = await runCli("run", "app.ts", createInput(createPayment("pay", "A\x1b[2J")), "--id", runId);
    expect(run).toMatchObject({
      code: 0,
      stdout: expect.stringMatching(/! pay in doubt.*■ completed.*IN DOUBT: 1 call/s),
    });
    expect(run.stdout).not.toMatch(/Waiting for a person/);
    expect(run.stdout).not.toContain("\x1b");
    const [call] = await runCliJson("in-doubt", "--run", runId);
    expect(call).toMatchObject({ runId, tool: "pay", args: { invoice: "A\x1b[2J" } });
    const [command] = /perdure resolve .* --applied .*/.exec(run.stdout)!;
    expect((await runCli("show", runId)).stdout).toContain(command);
    expect((await runCli("runs")).stdout).toContain("completed · 1 in doubt");
    expect((await runCli("in-doubt", "--agent", "payer")).stdout).toContain(`idempotency key: ${call.idempotencyKey}`);
    const followed = await runCli("show", runId, "--follow", "--json");
    expect(parseJsonLines(followed.stdout).at(-1)).toMatchObject({ type: "run.completed", inDoubtCalls: [call] });
    expect(followed.stderr).toContain(command);

    const forbidden = await runCli("resolve", call.id, "--applied");
    expect(forbidden).toMatchObject({ code: 1, stderr: expect.stringContaining("ops. Pass your roles with --roles.") });
    const resolved = await runShell(`${command} --result '{"transfer":7}' --note 'Seen.\x1b[2J'`);
    expect(resolved).toMatchObject({ code: 0, stderr: "" });
    const conflicting = await runCli("resolve", call.id, "--not-applied", "--roles", "ops");
    expect(conflicting).toMatchObject({ code: 1, stderr: expect.stringContaining("already resolved as applied") });
    expect((await runCli("in-doubt", call.id)).stdout).toMatch(
      /resolved as applied by .*\n {2}result: {"transfer":7}\n {2}note: Seen.\\u001b\[2J\n$/,
    );
    const { stdout: timeline } = await runCli("show", runId);
    expect(timeline).toMatch(/■ completed.*✓ pay resolved as applied/s);
    expect(timeline).not.toContain("IN DOUBT");
    expect(parseJsonLines((await runCli("export")).stdout).slice(-2)).toMatchObject([
      { type: "run.completed" },
      { type: "tool.resolved", id: call.id, runId, agent: "payer", outcome: "applied", result: { transfer: 7 } },
    ]);
  });

  it("is named by the approval request of its repeat, which a resolution withdraws", async (context) => {
    const { expect } = context;
    const { spawnCli, runCli, runShell, taskQueue: runId } = createProject(context);
    const { calls } = createPayment();
    const run = spawnCli("run", "app.ts", createInput({ calls: [...calls, ...calls] }, { calls }), "--id", runId);
    const [, id] = await run.waitForOutput(/CHECK FIRST.*\n +in-doubt call: (.*)\n/);
    const [command] = await run.waitForOutput(/perdure resolve .* --applied .*(?=\n)/);
    const [approveCommand] = await run.waitForOutput(/perdure approve .*(?=\n)/);
    expect(await runShell(`${approveCommand} --answer no`)).toMatchObject({
      code: 1,
      stderr: expect.stringContaining("not a question, so it takes no `answer`. Approve it without one, or deny it."),
    });
    await runShell(command);
    const { code, stdout } = await run.exited;
    expect(code).toBe(0);
    expect(stdout).toMatch(/⊘ pay duplicate.*resolved as applied.*approval request withdrawn.*⊘ pay duplicate/s);
    expect(stdout).not.toContain("IN DOUBT");
    const events = parseJsonLines((await runCli("export", runId)).stdout);
    expect(events.filter(({ type }) => type === "tool.resolved")).toMatchObject([{ id }]);
  });

  it("of a sub-agent with `inDoubt.wait` makes `run` print the commands and wait", async (context) => {
    const { expect } = context;
    const { spawnCli, runCli, runShell, taskQueue: runId } = createProject(context);
    const delegation = createToolCallResponse("clerk", { task: createInput(createPayment("pay_and_wait")) });
    const run = spawnCli("run", "app.ts", createInput(delegation), "--id", runId);
    const [notice] = await run.waitForOutput(/Waiting for a person .* pay_and_wait took effect/);
    const [command] = await run.waitForOutput(/perdure resolve .* --not-applied .*(?=\n)/);
    expect((await runCli("show", runId)).stdout).toContain(notice);
    await runShell(command);
    expect(await run.exited).toMatchObject({
      code: 0,
      stdout: expect.stringMatching(/resolved as not applied.*Result: .*did not take effect/s),
    });
  });

  it.skipIf(!hasPseudoTerminal())("with `inDoubt.wait` prompts on a terminal, with no default", async (context) => {
    const { expect } = context;
    const input = createInput(createPayment("pay_and_wait"), createPayment("pay_and_wait", "B"));
    const { spawnInTerminal, runCli, taskQueue: runId } = createProject(context);
    const { waitForOutput, sendKeys, exited } = spawnInTerminal("perdure", "run", "app.ts", input, "--id", runId);
    for (const keys of ["\r", "yes\r", "not applied: no transfer\r"])
      await waitForOutput(/\n.*Resolve as .* \(ops\).*›/).then(() => sendKeys(keys));
    // Cancelling the run closes the second call's prompt, and leaves that call unresolved.
    await waitForOutput(/idempotency key.*Resolve as/s);
    await runCli("cancel", runId);
    const { code, stdout } = await exited;
    expect(code).toBe(3);
    expect(stripVTControlCharacters(stdout).replace(/\s+/g, " ")).toMatch(
      /resolved as not applied by \S+ · no transfer.*■ cancelled.*IN DOUBT: 1 call.*"invoice":"B"/,
    );
  });

  it("shows in a batch's notices, summary and results, unless it is resolved before the job ends", async (context) => {
    const { expect } = context;
    const payments = [
      createPayment(),
      createPayment("pay", "ok"),
      createPayment("pay", "B"),
      createPayment("pay_and_wait"),
    ];
    const rows = payments.map((payment) => createInput(payment)).join("\n");
    const { spawnCli, runCli, runCliJson, readFile, taskQueue: id } = createProject(context, { "rows.jsonl": rows });
    const args = ["batch", "app.ts", "rows.jsonl", "--id", id];
    const batch = spawnCli(...args, "--out", "results.csv");
    await batch.waitForOutput(/Some rows are waiting.*perdure in-doubt/s, "stderr");
    await batch.waitForOutput(/1 waiting · 2 in doubt/, "stderr");
    const calls = (await runCliJson("in-doubt")).sort((a, b) => a.runId.localeCompare(b.runId));
    expect(calls).toHaveLength(3);
    for (const call of calls.slice(1)) await runCli("resolve", call.id, "--applied", "--roles", "ops");
    const { code, stderr } = await batch.exited;
    expect(code).toBe(0);
    expect(stderr).toMatch(/4 completed · 1 in doubt.*IN DOUBT: 1 call/s);
    expect(stderr).toContain(`perdure resolve ${calls[0].id} --applied`);
    const [header, ...records] = parse(readFile("results.csv"));
    expect(header).toEqual(["responses", "status", "output", "error", "runId", "inDoubtCalls"]);
    expect(records.map((record) => [record[1], record[5]])).toEqual([
      ["completed", `IN DOUBT: pay may have taken effect (${calls[0].id})`],
      ...Array(3).fill(["completed", ""]),
    ]);
    const results = parseJsonLines((await runCli(...args, "--no-worker")).stdout);
    expect(results.map(({ inDoubtCalls }) => inDoubtCalls)).toEqual([[calls[0]], undefined, undefined, undefined]);
    expect((await runCli("jobs")).stdout).toContain("completed · 1 in doubt");

    await runCli("resolve", calls[0].id, "--not-applied", "--roles", "ops");
    expect((await runCli(...args, "--no-worker", "--out", "results.csv")).stderr).toContain(
      "1 with a call that was not",
    );
    expect(parse(readFile("results.csv"))[1][5]).toBe(`NOT APPLIED: pay did not take effect (${calls[0].id})`);
  });

  it.for([
    [["resolve", "x"], "exactly one of --applied"],
    [["resolve", "x", "--applied", "--not-applied"], "exactly one of --applied"],
    [["resolve", "x", "--not-applied", "--result", "1"], "Remove --result"],
    [["in-doubt", "x", "--run", "y"], "id or filters, not both"],
  ] as const)("rejects %j as a usage error", async ([args, message], context) => {
    const result = await createProject(context).runCli(...args);
    context.expect(result).toMatchObject({ code: 2, stderr: context.expect.stringContaining(message) });
  });
});
