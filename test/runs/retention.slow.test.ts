// Retention deletes a closed execution while its successor is open.
import { randomUUID } from "node:crypto";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { describe, it, type TestContext } from "vitest";
import { temporalClient } from "../support/temporal-client.js";
import { createWorkerPool } from "../support/worker-pool.js";
import { createFileStorage } from "./fixtures/retention-app.js";
import { createRange, getExecutionSizes } from "./support.js";

const TIMEOUT_MS = 300_000;

/** Queues 30 messages of 30 KB, more than a run's state holds, while the first answer is in progress. */
async function startSessionWithBacklog({ onTestFinished, expect }: TestContext) {
  const directory = mkdtempSync(join(tmpdir(), "perdure-retention-"));
  const pool = await createWorkerPool(new URL("./fixtures/retention-app.js", import.meta.url), {
    storage: createFileStorage(directory),
  });
  onTestFinished(() => pool.stop().finally(() => rmSync(directory, { recursive: true })));
  const spawnWorker = () => pool.spawnWorker({ directory });
  await spawnWorker();
  const session = pool.client.session("chat", randomUUID());
  const firstAnswer = pool.createBreakpoint("answer 0");
  await session.send("0 ".padEnd(100_000, "x"));
  await firstAnswer.reached;
  for (const number of createRange(30)) await session.send(`${number} `.padEnd(30_000, "x"));

  async function deleteClosedExecutions() {
    const closed = (await getExecutionSizes(session.runId)).slice(0, -1);
    expect(closed).not.toEqual([]);
    for (const { runId } of closed) {
      const workflowExecution = { workflowId: session.runId, runId };
      await temporalClient.workflowService.deleteWorkflowExecution({ namespace: "default", workflowExecution });
    }
    for (const { runId } of closed) {
      const handle = temporalClient.workflow.getHandle(session.runId, runId);
      await expect
        .poll(() => handle.describe().catch(({ name }) => name), { interval: 1000, timeout: TIMEOUT_MS })
        .toBe("WorkflowNotFoundError");
    }
  }

  async function expectEveryMessageAnswered() {
    const { output } = await (await session.send("last")).result();
    expect(output).toBe([0, ...createRange(30), "last"].join(" "));
    const query = `TaskQueue = '${pool.taskQueue}' AND ExecutionStatus = 'Running'`;
    await expect
      .poll(() => Array.fromAsync(temporalClient.workflow.list({ query })))
      .toMatchObject([{ workflowId: session.runId }]);
  }

  return { pool, firstAnswer, spawnWorker, deleteClosedExecutions, expectEveryMessageAnswered };
}

describe.concurrent("an open session, after retention", { timeout: TIMEOUT_MS }, () => {
  it("answers the messages that a deleted execution received", async (context) => {
    const scenario = await startSessionWithBacklog(context);
    const secondAnswer = scenario.pool.createBreakpoint("answer 1");
    scenario.firstAnswer.release();
    await secondAnswer.reached;
    await scenario.deleteClosedExecutions();
    secondAnswer.release();
    await scenario.expectEveryMessageAnswered();
  });

  it("keeps a context window that no worker had copied from the deleted execution", async (context) => {
    const scenario = await startSessionWithBacklog(context);
    const windowCopy = scenario.pool.createBreakpoint("copy window");
    scenario.firstAnswer.release();
    await (await windowCopy.reached).worker.kill();
    await scenario.deleteClosedExecutions();
    await scenario.spawnWorker();
    await scenario.expectEveryMessageAnswered();
  });
});
