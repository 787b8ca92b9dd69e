import { randomUUID } from "node:crypto";
import { describe, it } from "vitest";
import { collectEvents } from "../support/engine.js";
import { temporalClient } from "../support/temporal-client.js";
import { createWorkerPool, type WorkerPool } from "../support/worker-pool.js";
import { createRange, getExecutionSizes, sumValues } from "./support.js";

const test = it.extend<{ workerPool: WorkerPool }>({
  // biome-ignore lint/correctness/noEmptyPattern: vitest reads a fixture's dependencies from this pattern
  async workerPool({}, use) {
    const workerPool = await createWorkerPool(new URL("./fixtures/app.js", import.meta.url));
    await use(workerPool);
    await workerPool.stop();
  },
});

describe.concurrent("with workers in child processes", () => {
  test("stores 2,000 turns in linear space, and repeats one turn after a worker is killed", async ({
    workerPool,
    expect,
  }) => {
    await workerPool.spawnWorker();
    const breakpoint = workerPool.createBreakpoint("turn 1990");
    const run = await workerPool.client.start("long_running", "Count.");
    await (await breakpoint.reached).worker.kill();
    const killedAt = Date.now();
    await workerPool.spawnWorker();
    await expect.poll(() => workerPool.getHitCount("turn 1991")).toBe(1);
    const resumeDelayMs = Date.now() - killedAt;
    expect(await run.result()).toMatchObject({ output: "Finished.", usage: { turns: 2000 } });
    expect(workerPool.hits).toHaveLength(2001);
    const turns = await collectEvents(run, "model.completed");
    expect(turns.map(({ turn }) => turn)).toEqual(createRange(2000));

    const executions = await getExecutionSizes(run.id);
    const countTurns = ({ runId }) => turns.filter(({ cursor }) => cursor.startsWith(runId)).length;
    const [first, ...later] = executions.slice(0, -1).map((execution) => execution.bytes / countTurns(execution));
    expect(later.length).toBeGreaterThan(1);
    expect(Math.max(...later)).toBeLessThan(first! * 1.2);
    // The history that a new worker replays is bounded, regardless of the run's length.
    expect(Math.max(...executions.map(({ events }) => events))).toBeLessThan(4100);
    const bytes = sumValues(executions.map((execution) => execution.bytes));
    console.log({ bytes, executions: executions.length, bytesPerTurn: [first, ...later], resumeDelayMs });
  }, 900_000);

  test("fails the run tree when a sub-agent exceeds the budget, with correct usage after replay", async ({
    workerPool,
    expect,
  }) => {
    await workerPool.spawnWorker();
    const breakpoint = workerPool.createBreakpoint("spender 3");
    const run = await workerPool.client.start("root", "Go.", { budget: { usd: 0.014 } });
    await (await breakpoint.reached).worker.kill();
    expect((await run.describe()).usage).toMatchObject({ turns: 4, usd: 0.008 });
    await workerPool.spawnWorker();
    await expect(run.result()).rejects.toMatchObject({ code: "budget_exceeded" });
    const treeRunIds = [run.id, `${run.id}.call-1-1`, `${run.id}.call-1-1.call-1-1`];
    expect(await Promise.all(treeRunIds.map((id) => workerPool.client.run(id).describe()))).toMatchObject(
      [7, 6, 5].map((turns) => ({ status: "failed", usage: { turns, inputTokens: turns * 1000, usd: turns / 500 } })),
    );
    expect(workerPool.getHitCount("write")).toBe(5);
  });

  test("preserves a session's transcript and `ui` across a worker restart and continue-as-new", async ({
    workerPool,
    expect,
  }) => {
    const worker = await workerPool.spawnWorker({ rolloverEvents: 20 });
    const session = workerPool.client.session("chat", randomUUID());
    for (const text of ["a", "b"]) await (await session.send(text, { id: text })).result();
    await worker.kill();
    const replies = [await session.send("c"), await session.send("d")];
    await workerPool.spawnWorker({ rolloverEvents: 20 });
    const outputs = await Promise.all(replies.map(async (reply) => (await reply.result()).output));
    expect(outputs).toEqual(["a b c", "a b c d"]);
    const cards = (await session.transcript()).flatMap((message) => (message.role === "tool" ? message.ui : []));
    expect(cards).toEqual([..."abcd"].map((title) => ({ title })));

    // Simulate retention by deleting the first execution, which has continued as new.
    const [{ runId }, ...later] = (await getExecutionSizes(session.runId)) as any;
    expect(later).not.toEqual([]);
    const workflowExecution = { workflowId: session.runId, runId };
    await temporalClient.workflowService.deleteWorkflowExecution({ namespace: "default", workflowExecution });
    const getFirstEventType = async () =>
      (await Array.fromAsync(session.events({ follow: false })).catch(() => []))[0]?.type;
    await expect.poll(getFirstEventType, { interval: 1000, timeout: 180_000 }).toBe("history.cut");
    expect((await (await session.send("e")).result()).output).toBe("a b c d e");
    await expect((await session.send("a", { id: "a" })).result()).rejects.toThrow("retention has deleted the answer");
  }, 300_000);
});
