import { setTimeout as sleep } from "node:timers/promises";
import { describe, expect, it } from "vitest";
import { z } from "zod";
import { waitForEvent } from "../support/engine.js";
import { createWorkerPool } from "../support/worker-pool.js";
import { createSpyTool, createToolCallResponse, doneResponse, testScenario } from "./scenario.js";

const createArray = (count, createElement) => Array.from({ length: count }, (_, index) => createElement(index));
const input = z.object({ n: z.int() });
const MB = 1024 * 1024;

describe.concurrent("fault tolerance and limits", () => {
  testScenario(
    "does not retry a model that sends no data for 30 s",
    { replies: () => sleep(30_000, doneResponse) },
    (outcome) => expect([outcome.output, outcome.requests.length]).toEqual(["Done.", 1]),
  );

  it("passes the same user, context and idempotency key on another worker, with that worker's deps", async ({
    onTestFinished,
  }) => {
    const workerPool = await createWorkerPool(new URL("./fixtures/tenant-app.js", import.meta.url));
    onTestFinished(workerPool.stop);
    const actor = { user: { id: "clerk-1", roles: ["support"] }, context: { tenant: "north" } };
    const firstWorker = await workerPool.spawnWorker("first");
    const run = await workerPool.client.start("payer", "Go.", actor);
    const { approval } = await waitForEvent(run, "approval.requested");
    await firstWorker.kill();
    await workerPool.spawnWorker("second");
    await workerPool.client.approvals.approve(approval.id, { user: { id: "finance-2" } });

    expect((await run.result()).output).toEqual({ paid: true });
    const { idempotencyKey } = workerPool.hits[0].data;
    const createExpectedHit = (step, worker) => ({
      step,
      data: { ...actor, runId: run.id, idempotencyKey, deps: { worker } },
    });
    expect([workerPool.hits[0], ...workerPool.hits.slice(-3)]).toMatchObject([
      createExpectedHit("beforeTool", "first"),
      ...["beforeTool", "run", "afterTool"].map((step) => createExpectedHit(step, "second")),
    ]);
  });

  for (const effect of ["read", "write"]) {
    testScenario(
      `supports 128 tools and 100 ${effect}s in one turn`,
      {
        tools: createArray(128, (index) => createSpyTool(`t${index}`, ({ n }) => `${index}:${n}`, { input, effect })),
        replies: [createToolCallResponse(...createArray(100, (n) => [`t${n}`, { n }]))],
      },
      ({ toolResultTexts, requests, getExecutions }) => {
        expect(toolResultTexts).toEqual(createArray(100, (n) => `${n}:${n}`));
        expect(requests[1].tools).toHaveLength(128);
        if (effect === "write")
          expect(createArray(100, (n) => getExecutions(`t${n}`).length)).toEqual(createArray(100, () => 1));
      },
    );

    testScenario(
      `stores ten 1 MB ${effect} results in full, and truncates them for the model`,
      {
        tools: [createSpyTool("export", ({ n }) => String(n).repeat(MB), { input, effect })],
        replies: [createToolCallResponse(...createArray(10, (n) => ["export", { n }]))],
      },
      ({ results, toolResultTexts, getExecutions }) => {
        expect(results.map((result) => result.content.length)).toEqual(createArray(10, () => MB));
        expect(toolResultTexts.map((text) => text.slice(99_999))).toEqual(
          createArray(10, (n) => `${n}\n\n[Cut: only the first 100000 of ${MB} characters are shown.]`),
        );
        if (effect === "write") expect(getExecutions("export")).toHaveLength(10);
      },
    );
  }

  testScenario(
    "executes a write once and truncates its result if the result exceeds the storage limit",
    { tools: [createSpyTool("export", () => "x".repeat(33 * MB))], replies: [createToolCallResponse("export")] },
    ({ results, getExecutions, toolResultTexts }) => {
      expect(results).toMatchObject([{ status: "ok", error: { type: "ResultTooLarge" } }]);
      expect([getExecutions("export").length, toolResultTexts[0].includes("over the limit of 32 MB")]).toEqual([
        1,
        true,
      ]);
    },
  );

  testScenario(
    "rejects calls after the first 500 in one turn",
    {
      tools: [createSpyTool("lookup", undefined, { effect: "read" })],
      replies: [createToolCallResponse(...createArray(502, () => "lookup"))],
    },
    ({ statuses }) => expect(statuses).toEqual([...createArray(500, () => "ok"), "invalid", "invalid"]),
  );
});
