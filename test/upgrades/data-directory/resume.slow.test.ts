// The current build must finish the work that an earlier version's embedded server left in its data directory.
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { type Client, connect, type Engine, startEngine } from "perdure";
import { afterAll, beforeAll, describe, expect, it } from "vitest";
import { encryptionKeys, firstVoter, secondVoter } from "../scenarios.js";
import { HISTORIES_DIRECTORY, releasedVersions } from "../versions.js";
import { waitForApprovalId, waitUntil } from "../wait-until.js";
import { abbreviateText, createAgents, REPORT, WRITE_LOG_FILE } from "./app.js";
import { FIXTURE_NAME, restoreFixture } from "./fixture.js";

describe.for(releasedVersions)("a data directory written by %s", (version) => {
  let dataDir: string;
  let engine: Engine;
  let client: Client;
  let initialJobProgress: object;

  beforeAll(async () => {
    dataDir = mkdtempSync(join(tmpdir(), "perdure-upgrade-"));
    restoreFixture(join(HISTORIES_DIRECTORY, version, FIXTURE_NAME), dataDir);
    // Read the job while no worker polls its task queue, because a worker resumes it immediately.
    const server = await startEngine({ dataDir, taskQueue: "idle" });
    try {
      const reader = await connect({ dataDir, encryptionKeys });
      initialJobProgress = await reader
        .job("job")
        .progress()
        .finally(() => reader.close());
      engine = await startEngine({ dataDir, encryptionKeys, agents: createAgents({ dataDir, injectFaults: false }) });
      client = engine.client;
    } finally {
      await server.stop();
    }
  });

  afterAll(async () => {
    await engine?.stop();
    rmSync(dataDir, { recursive: true, force: true });
  });

  /** The writes that a run made under either version, in order. */
  const readWrites = (runId: string) =>
    readFileSync(join(dataDir, WRITE_LOG_FILE), "utf8")
      .split("\n")
      .filter((line) => line.startsWith(`${runId} `))
      .map((line) => line.slice(runId.length + 1));

  const getOutput = async (runId: string) => (await client.run(runId).result()).output;

  async function approveWithBothVoters(runId: string): Promise<void> {
    const approvalId = await waitForApprovalId(client.run(runId));
    for (const voter of [firstVoter, secondVoter]) await client.approvals.approve(approvalId, voter);
  }

  it("lists the pending approval requests", async () => {
    const approvals = await Array.fromAsync(client.approvals.list());
    const [subRunId] = (await client.run("parent").describe()).approvals.map(({ runId }) => runId);
    expect(approvals.map(({ runId }) => runId).sort()).toEqual(
      ["edited", "half-approved", "in-doubt", "job.2", subRunId].sort(),
    );
  });

  it("counts a stored vote, and reads a stored blob", async () => {
    const run = client.run("half-approved");
    const approvalId = await waitForApprovalId(run);
    expect(await client.approvals.approve(approvalId, firstVoter)).toMatchObject({ status: "counted" });
    expect(await client.approvals.approve(approvalId, secondVoter)).toMatchObject({ status: "approved" });
    const expectedOutput = `${abbreviateText(REPORT)} | post 100 | pay 100`;
    expect(await getOutput(run.id)).toBe(expectedOutput);
    expect(await run.transcript()).toMatchObject([
      { role: "user", content: "export post pay" },
      { role: "assistant", calls: [{ name: "export" }] },
      { role: "tool", status: "ok", content: REPORT },
      { role: "assistant", calls: [{ name: "post" }] },
      { role: "tool", status: "ok", content: "post 100" },
      { role: "assistant", calls: [{ name: "pay" }] },
      { role: "tool", status: "ok", content: "pay 100" },
      { role: "assistant", content: expectedOutput },
    ]);
    expect(readWrites(run.id)).toEqual(["post 100", "pay 100"]);
  });

  it("executes an edited call with the edited arguments", async () => {
    const approvalId = await waitForApprovalId(client.run("edited"));
    expect(await client.approvals.approve(approvalId, secondVoter)).toMatchObject({ status: "approved" });
    expect(await getOutput("edited")).toContain("pay 50");
    expect(readWrites("edited")).toEqual(["pay 50"]);
  });

  it("returns a sub-agent's output to its parent after approval", async () => {
    const [{ runId: subRunId }] = (await client.run("parent").describe()).approvals;
    await approveWithBothVoters("parent");
    expect(await getOutput("parent")).toBe("post 100 | pay 100");
    expect(readWrites(subRunId)).toEqual(["post 100", "pay 100"]);
  });

  it("does not repeat an in-doubt write when the repeat is denied", async () => {
    const run = client.run("in-doubt");
    const [approval] = (await run.describe()).approvals;
    expect(approval).toMatchObject({ tool: "wire", doubts: [expect.anything()] });
    await client.approvals.deny(approval.id, firstVoter);
    await run.result();
    const results = (await run.transcript()).filter(({ role }) => role === "tool");
    expect(results).toMatchObject([{ status: "error" }, { status: "denied" }]);
    expect(readWrites(run.id)).toEqual(["wire 100"]);
  });

  it("retries a failed run from its last step", async () => {
    const run = client.run("failed");
    await expect(run.result()).rejects.toMatchObject({ code: "model_error" });
    await run.retry();
    expect(await getOutput(run.id)).toBe("post 100");
    expect(readWrites(run.id)).toEqual(["post 100"]);
  });

  it("resumes a paused run, and delivers its steering message", async () => {
    const run = client.run("paused");
    expect(await run.describe()).toMatchObject({ status: "paused" });
    expect(readWrites(run.id)).toEqual(["post 100"]);
    await run.resume();
    expect(await getOutput(run.id)).toBe("post 100 | pay 100 | Be brief.");
    expect(readWrites(run.id)).toEqual(["post 100", "pay 100"]);
  });

  it("answers a session message with the earlier conversation, and ignores a repeated message id", async () => {
    const session = client.session("clerk", "session");
    const getAnswer = async (text: string, id: string) => (await (await session.send(text, { id })).result()).output;
    const firstAnswer = `${abbreviateText(REPORT)} | post 100`;
    expect(await getAnswer("Ignored.", "first")).toBe(firstAnswer);
    expect(await getAnswer("Again?", "second")).toBe(`${firstAnswer} | Again?`);
    expect((await session.transcript()).map(({ content }) => content)).toEqual([
      ...["export post", "", REPORT, "", "post 100", firstAnswer],
      ...["Again?", `${firstAnswer} | Again?`],
    ]);
    expect(readWrites(session.runId)).toEqual(["post 100"]);
  });

  it("finishes a job with completed, failed, waiting, running and pending items", async () => {
    expect(initialJobProgress).toMatchObject({ total: 5, completed: 1, failed: 1, waiting: 1, running: 1, pending: 1 });
    const job = client.job("job");
    await approveWithBothVoters("job.2");
    expect((await job.ended()).progress).toMatchObject({ completed: 4, failed: 1 });
    await job.retryFailed();
    expect((await job.ended()).progress).toMatchObject({ completed: 5, failed: 0 });
    const results = (await Array.fromAsync(job.results())).sort((a, b) => a.index - b.index);
    expect(results.map(({ key, output, runId }) => [key, output, readWrites(runId)])).toEqual([
      ["completed", "post 100", ["post 100"]],
      ["failed", "post 100", ["post 100"]],
      ["waiting", "pay 100", ["pay 100"]],
      ["running", "post 100 | downloaded", ["post 100"]],
      ["pending", "post 100", ["post 100"]],
    ]);
  });

  it("starts a run when its schedule is triggered", async () => {
    await client.schedules.trigger("digest");
    const { id } = await waitUntil(async () =>
      (await Array.fromAsync(client.runs())).find(({ id }) => id.startsWith("digest-")),
    );
    expect(await getOutput(id)).toBe("post 100");
    expect(readWrites(id)).toEqual(["post 100"]);
  });
});
