// Tests the management commands against a running `perdure worker`.
import getPort from "get-port";
import { connect } from "perdure";
import { describe, it, type TestContext } from "vitest";
import { parseJsonLines } from "../support/cli-fixture.js";
import { address, waitForEvent } from "../support/engine.js";
import { createScriptInput, createTestProject, createToolCallResponse, TEST_APP_SOURCE } from "./helpers.js";

async function startWorkerFixture(context: TestContext, ...workerFlags: string[]) {
  const { onTestFinished, expect } = context;
  const project = createTestProject(context);
  const worker = project.spawnCli("worker", "app.ts", ...workerFlags);
  const client = await connect({ address, taskQueue: project.taskQueue });
  onTestFinished(() => client.close());
  await worker.waitForOutput(/Worker ready .* with agent support\./);
  return {
    ...project,
    worker,
    client,
    /** Polls, because run lists are eventually consistent. */
    waitForRunCount: (status, length: number) =>
      expect.poll(() => Array.fromAsync(client.runs({ status }))).toHaveLength(length),
    async startAndWaitForApproval(args: object) {
      const run = await client.start("support", createScriptInput(createToolCallResponse("pay", args)), {
        user: { id: "clerk-1" },
      });
      const { id } = (await waitForEvent(run, "approval.requested")).approval;
      await expect.poll(() => Array.fromAsync(client.approvals.list())).toContainEqual(expect.objectContaining({ id }));
      return { run, id };
    },
  };
}

const createVoterFlags = (user: string) => ["--user", user, "--roles", "finance"];

describe("the management commands", () => {
  it("list approval requests, approve, edit and deny them, and export the votes", async (context) => {
    const { expect } = context;
    const { runCli, runCliJson, startAndWaitForApproval } = await startWorkerFixture(context);
    const [large, small] = await Promise.all([
      startAndWaitForApproval({ cents: 200_000 }),
      startAndWaitForApproval({ cents: 900 }),
    ]);
    const { stdout: inbox } = await runCli("approvals", "--run", large.run.id);
    expect(inbox).toMatch(
      / {2}pay {2}support · for clerk-1 .*\n {2}arguments: {"cents":200000}\n {2}needs 2 approvals from finance\n$/,
    );
    expect(await runCliJson("approvals", "--role", "finance")).toHaveLength(2);

    const rejected = await runCli("approve", large.id, "--user", "finance-1");
    expect(rejected).toMatchObject({ code: 1, stderr: expect.stringMatching(/may vote: finance.*--roles/) });
    expect((await runCli("approve", large.id, ...createVoterFlags("finance-1"))).stdout).toContain(
      "still needs 1 approval",
    );
    expect(await runCliJson("deny", large.id, ...createVoterFlags("finance-2"), "--note", "Too much.")).toMatchObject({
      status: "denied",
    });
    expect(
      await runCliJson("approve", small.id, ...createVoterFlags("finance-1"), "--args", '{"cents":500}'),
    ).toMatchObject({
      status: "approved",
    });
    expect((await large.run.result()).output).toContain("Too much.");
    expect((await small.run.result()).output).toContain("paid 500");

    const auditEvents = parseJsonLines((await runCli("export", "--since", "1h")).stdout);
    const votes = auditEvents.filter(({ type }) => type === "approval.voted");
    expect(votes.map(({ runId, user, decision }) => `${runId} ${user.id} ${decision}`).sort()).toEqual(
      [
        `${large.run.id} finance-1 approve`,
        `${large.run.id} finance-2 deny`,
        `${small.run.id} finance-1 approve`,
      ].sort(),
    );
  });

  it("pause, steer, resume and cancel only the matching runs", async (context) => {
    const { expect } = context;
    const { runCli, runCliJson, startAndWaitForApproval, waitForRunCount, client } = await startWorkerFixture(context);
    const [first, second] = await Promise.all([
      startAndWaitForApproval({ cents: 1 }),
      startAndWaitForApproval({ cents: 2 }),
    ]);
    const finished = await client.start("support", "Hello.");
    await Promise.all([waitForRunCount("waiting", 2), waitForRunCount("completed", 1)]);
    const getSortedIds = async (...args: string[]) => (await runCliJson(...args)).map(({ id }) => id).sort();
    const waitingRunIds = [first.run.id, second.run.id].sort();

    expect(await getSortedIds("runs", "--status", "completed", "--since", "1h")).toEqual([finished.id]);
    expect((await runCli("cancel", "--agent", "cashier")).stdout).toBe("No run matches.\n");
    expect(await getSortedIds("pause", "--agent", "support")).toEqual(waitingRunIds);
    await waitForRunCount("paused", 2);
    expect(await getSortedIds("steer", "--status", "paused", "Be brief.")).toEqual(waitingRunIds);
    expect((await runCli("resume", first.run.id)).stdout).toBe(`Resumed ${first.run.id}\n`);
    await client.approvals.approve(first.id, { user: { id: "finance-1", roles: ["finance"] } });
    expect((await first.run.result()).output).toBe("Result: paid 1 Be brief.");
    await waitForRunCount("paused", 1);
    expect(await getSortedIds("cancel", "--status", "paused")).toEqual([second.run.id]);
    await expect(second.run.result()).rejects.toMatchObject({ code: "cancelled" });
    expect(await runCli("cancel", finished.id)).toMatchObject({
      code: 1,
      stderr: expect.stringContaining("already completed"),
    });
  });

  it("retry every failed run, and show a sub-agent nested in its parent", async (context) => {
    const { expect } = context;
    const { runCli, runCliJson, waitForRunCount, client, writeFile } = await startWorkerFixture(context);
    const steps = [createToolCallResponse("cashier", { task: "Count." }), { error: "credit" }];
    const runs = await Promise.all([0, 1].map(() => client.start("support", createScriptInput(...steps))));
    await waitForRunCount("failed", 2);
    writeFile("credit");
    expect(await runCliJson("retry", "--since", "1h")).toMatchObject([{ ok: true }, { ok: true }]);
    for (const run of runs) expect((await run.result()).output).toBe("Result: Heard: Count.");

    const { code, stdout } = await runCli("show", runs[0].id, "--follow");
    expect([code, stdout]).toEqual([
      0,
      expect.stringMatching(/→ cashier.*┆ │ Heard: Count\..*✓ cashier.*■ failed.*· retried.*■ completed/s),
    ]);
    const auditEvents = parseJsonLines((await runCli("export")).stdout);
    const agents = auditEvents.filter(({ type }) => type === "run.started").map(({ agent }) => agent);
    expect(agents.sort()).toEqual(["cashier", "cashier", "support", "support"]);
  });

  it("check a new deployment against pending approvals, and store a vote, while the worker is stopped", async (context) => {
    const { expect } = context;
    const healthAddress = `127.0.0.1:${await getPort({ host: "127.0.0.1" })}`;
    const { runCli, runCliJson, startAndWaitForApproval, worker, writeFile } = await startWorkerFixture(
      context,
      "--health",
      healthAddress,
    );
    const { run, id } = await startAndWaitForApproval({ cents: 900 });
    expect((await fetch(`http://${healthAddress}/`)).status).toBe(200);
    worker.child.kill("SIGTERM");
    expect(await worker.exited).toMatchObject({ code: 0, stdout: expect.stringMatching(/Stopped\.\n$/), stderr: "" });

    writeFile("next.ts", TEST_APP_SOURCE.replace("z.int().positive()", "z.int().max(100)"));
    expect(await runCli("check", "app.ts")).toMatchObject({
      code: 0,
      stdout: expect.stringContaining("1 waiting call, none broken"),
    });
    const checked = await runCli("check", "next.ts", "--json");
    expect([checked.code, JSON.parse(checked.stdout).broken]).toMatchObject([
      1,
      [{ id, problem: expect.stringContaining("cents") }],
    ]);

    expect(await runCliJson("show", run.id)).toMatchObject({ status: "waiting", approvals: [{ id }] });
    expect(await runCli("approve", id, ...createVoterFlags("finance-1"))).toMatchObject({
      code: 0,
      stdout: expect.stringContaining("stored, but unconfirmed"),
      stderr: expect.stringContaining("No worker is polling"),
    });
    expect((await runCli("run", "app.ts", "--id", run.id)).stdout).toContain("Result: paid 900");
  });

  it("escape terminal control codes from every source", async (context) => {
    const { expect } = context;
    const { runCli, client, waitForRunCount } = await startWorkerFixture(context);
    const controlCodes = "\x1b[31mred\x1b[2J\x1b]0;title\x07\x9b1A\r\b\u202e\n12:00:00 ■ completed";
    const calls = [{ name: controlCodes }, { name: "pay", args: { cents: 1, memo: controlCodes } }];
    const user = { id: controlCodes };
    const run = await client.start("support", createScriptInput({ text: controlCodes, calls }), { user });
    await run.steer(controlCodes, { user });
    await waitForRunCount("waiting", 1);

    const commands = [
      ["show", run.id],
      ["show", run.id, "--full"],
      ["approvals"],
      ["show", run.id, "--json"],
      ["export"],
    ];
    const outputs = await Promise.all(commands.map(async (args) => (await runCli(...args)).stdout));
    for (const output of outputs) {
      expect(output).toContain("\\u001b]0;title");
      expect(output).not.toMatch(/(?!\n)[\p{Cc}\p{Bidi_Control}]|^12:00:00 ■/mu);
    }
    expect(JSON.parse(outputs[3]).approvals[0].args.memo).toBe(controlCodes);
  });
});
