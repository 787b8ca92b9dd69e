import { afterAll, beforeAll, describe, expect, it } from "vitest";
import { collectEvents } from "../support/engine.js";
import { createWorkerPool } from "../support/worker-pool.js";
import { appUrl, BASELINE_STEP_COUNTS, EXPECTED_BASELINE, startRunSuspendedAt } from "./helpers.js";

const workerPool = await createWorkerPool(appUrl);
afterAll(() => workerPool.stop());

describe("when a worker is killed", () => {
  const steps = ["turn 2", "read", "upsert", "write", "approval"] as const;
  let runsByStep: Record<(typeof steps)[number], Awaited<ReturnType<typeof startRunSuspendedAt>>>;

  beforeAll(async () => {
    const worker = await workerPool.spawnWorker();
    runsByStep = Object.fromEntries(
      await Promise.all(steps.map(async (step) => [step, await startRunSuspendedAt(workerPool, step)])),
    );
    await worker.kill("SIGKILL");
  });

  describe("and no other worker is running", () => {
    it("the client still reads status, events, transcript and pending approvals", async ({ expect }) => {
      const { run } = runsByStep.approval;
      const request = { runId: run.id, tool: "write" };
      expect(await run.describe()).toMatchObject({ status: "waiting", usage: { turns: 3 }, approvals: [request] });
      expect((await Array.fromAsync(run.events({ follow: false }))).at(-1)).toMatchObject({ approval: request });
      expect((await run.transcript()).map(({ content }) => content)).toContain("upsert done");
      await expect.poll(() => Array.fromAsync(workerPool.client.approvals.list())).toMatchObject([request]);
      await expect
        .poll(() => Array.fromAsync(workerPool.client.runs({ status: "waiting" })))
        .toMatchObject([{ id: run.id }]);
    });

    it("the client stores a vote and reports it as unconfirmed", async () => {
      expect((await runsByStep.approval.approve("100ms")).status).toBe("unconfirmed");
    });
  });

  describe("a replacement worker", () => {
    let replacementWorker;
    beforeAll(async () => {
      replacementWorker = await workerPool.spawnWorker();
    });
    afterAll(() => replacementWorker.kill());

    it("retries the model call and repeats no completed step", async () => {
      expect(await runsByStep["turn 2"].waitForOutcome()).toEqual({
        ...EXPECTED_BASELINE,
        stepCounts: { ...BASELINE_STEP_COUNTS, "turn 2": 2 },
      });
    });

    it("retries a read", async () => {
      const { stepCounts, ...rest } = await runsByStep.read.waitForOutcome();
      expect({ ...rest, stepCounts: { ...stepCounts, read: 1 } }).toEqual(EXPECTED_BASELINE);
      expect(stepCounts.read).toBeGreaterThan(1);
    });

    it("retries an idempotent call with the same idempotency key", async () => {
      expect(await runsByStep.upsert.waitForOutcome()).toEqual({
        ...EXPECTED_BASELINE,
        stepCounts: { ...BASELINE_STEP_COUNTS, upsert: 2 },
      });
      const [first, second] = workerPool.hits.filter(({ step }) => step === `${runsByStep.upsert.run.id} upsert`);
      expect(first.data).toMatch(/call/);
      expect(second.data).toBe(first.data);
    });

    it("does not retry a write, and reports its outcome to the model as unknown", async () => {
      expect(await runsByStep.write.waitForOutcome()).toEqual({
        ...EXPECTED_BASELINE,
        statuses: ["ok", "ok", "unknown"],
      });
      expect((await collectEvents(runsByStep.write.run, "tool.completed")).at(-1)).toMatchObject({
        doubtful: true,
        content: expect.stringContaining("may or may not have run"),
      });
    });

    it("executes the approved call once", async () => {
      expect(await runsByStep.approval.waitForOutcome()).toEqual(EXPECTED_BASELINE);
    });
  });
});

describe("when a worker receives SIGTERM", () => {
  it("releases a read to another worker, and waits for a write to finish before exiting", async ({ expect }) => {
    const worker = await workerPool.spawnWorker();
    const [inWrite, inRead] = await Promise.all([
      startRunSuspendedAt(workerPool, "write"),
      startRunSuspendedAt(workerPool, "read"),
    ]);
    const exitCode = worker.kill("SIGTERM");
    await workerPool.spawnWorker();
    // The read is released only after the shutdown grace period, so the write has outlasted that period.
    expect(await inRead.waitForOutcome()).toMatchObject({ output: "Paid.", statuses: EXPECTED_BASELINE.statuses });
    inWrite.release();
    expect(await exitCode).toBe(0);
    expect(await inWrite.waitForOutcome()).toEqual(EXPECTED_BASELINE);
  });
});
