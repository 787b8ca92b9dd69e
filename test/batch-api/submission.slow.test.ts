import { describe, it, vi } from "vitest";
import { startBatchServer } from "../support/provider/batch-server.js";
import { createWorkerPool } from "../support/worker-pool.js";
import { waitUntilPassing } from "../waits/support.js";
import { createFixture, createInputs, createItems, createReply, expireBatches, readOutputs } from "./support.js";

const FOREIGN_REQUESTS = [{ id: "foreign", body: { input: [{ role: "user", content: "Foreign." }] } }];

describe.concurrent("submitting a batch", { timeout: 300_000 }, () => {
  it("submits again only after the provider turns out not to have it", async ({ expect }) => {
    await using fixture = await createFixture({ onSubmit: (attempt) => (attempt === 1 ? "lose" : undefined) });
    fixture.server.addBatch(FOREIGN_REQUESTS);
    expect(await readOutputs(await fixture.startJob(1))).toEqual(createInputs(1));
    expect([fixture.getBatchSizes(), fixture.server.directBodies]).toEqual([[1, 1], []]);
  });

  // Not concurrent, because the engines of the other tests block this process while its client connects.
  it("finds the batch of a worker that was killed while it submitted it", { concurrent: false }, async ({
    expect,
    onTestFinished,
  }) => {
    using server = await startBatchServer("openai-responses", {
      reply: createReply(2),
      onSubmit: async (attempt) => (attempt === 1 ? worker.kill().then(() => "disconnect" as const) : undefined),
    });
    const pool = await createWorkerPool(new URL("./app.js", import.meta.url));
    onTestFinished(() => pool.stop());
    const worker = await pool.spawnWorker(server.baseURL);
    const job = await pool.client.batch("auditor", createItems(3), { batchApi: true });
    await waitUntilPassing(() => expect(server.batches).toHaveLength(1));
    await Promise.all([pool.spawnWorker(server.baseURL), pool.spawnWorker(server.baseURL)]);
    expect(await readOutputs(job)).toEqual(createInputs(3));
    expect(server.batches.flatMap(({ requests }) => requests)).toHaveLength(6);
    expect([server.directBodies, server.violations]).toEqual([[], []]);
  });

  it("cancels no batch that may be someone else's", async ({ expect }) => {
    const onSubmit = vi.fn(() => "lose" as const);
    await using fixture = await createFixture({ isManual: true, onSubmit });
    const foreign = fixture.server.addBatch(FOREIGN_REQUESTS);
    const job = await fixture.startJob(1);
    await waitUntilPassing(() => expect(onSubmit).toHaveBeenCalled());
    await expireBatches(job);
    expect(await readOutputs(job)).toEqual(createInputs(1));
    expect([onSubmit.mock.calls.length, foreign.isCancelled]).toEqual([1, undefined]);
  });

  it.for(["openai-responses", "anthropic", "google"] as const)(
    "finds a batch whose response was lost: %s",
    async (provider, { expect }) => {
      await using fixture = await createFixture({ provider, onSubmit: () => "disconnect" });
      expect(await readOutputs(await fixture.startJob(2))).toEqual(createInputs(2));
      expect([fixture.getBatchSizes(), fixture.server.directBodies]).toEqual([[2], []]);
    },
  );

  it("retries after a rate limit, and sends the calls directly after a refusal", async ({ expect }) => {
    await using fixture = await createFixture({
      reply: createReply(2),
      onSubmit: (attempt) => [429, undefined, 400][attempt - 1],
    });
    expect(await readOutputs(await fixture.startJob(1))).toEqual(createInputs(1));
    expect([fixture.getBatchSizes(), fixture.server.directBodies.length]).toEqual([[1], 1]);
  });
});
