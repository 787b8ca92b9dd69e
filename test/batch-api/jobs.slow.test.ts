import { batch } from "perdure";
import { scriptedModel } from "perdure/testing";
import { describe, it, vi } from "vitest";
import { z } from "zod";
import { collectEvents, createTestEngine } from "../support/engine.js";
import { startBatchServer } from "../support/provider/batch-server.js";
import { SIGNATURE } from "../support/provider/wire-format.js";
import { temporalClient } from "../support/temporal-client.js";
import { waitUntilPassing } from "../waits/support.js";
import { createAuditor, pricing } from "./app.js";
import {
  createFixture,
  createInputs,
  createItems,
  createReply,
  expireBatches,
  getInput,
  readOutputs,
} from "./support.js";

describe.concurrent.for(["openai-responses", "anthropic", "google"] as const)("batchApi with %s", (provider) => {
  it("pools every turn of more items than it has slots, at half the price", { timeout: 300_000 }, async ({
    expect,
  }) => {
    await using fixture = await createFixture({ provider, reply: createReply(3) });
    const { server, client } = fixture;
    const job = await fixture.startJob(4, { concurrency: 2 });
    expect(await readOutputs(job)).toEqual(createInputs(4));
    expect(fixture.getBatchSizes().reduce((sum, size) => sum + size)).toBe(12);
    expect(fixture.getBatchSizes()[0]).toBe(4);
    expect([server.directBodies, server.violations]).toEqual([[], []]);
    expect(JSON.stringify(server.batches.at(-1)!.requests[0].body)).toContain(SIGNATURE);
    const responses = await collectEvents(client.run(`${job.id}.0`), "model.completed");
    expect(responses.map(({ batched }) => batched)).toEqual([true, true, true]);

    const direct = await (await fixture.startJob(1, { batchApi: false })).ended();
    expect([(await job.ended()).usage.usd! / 4, direct.usage.usd]).toEqual([3, 6]);
  });

  it("sends the calls that failed, expired or had an empty answer directly", async ({ expect }) => {
    const results = { "item-0": "failed", "item-1": "expired", "item-2": { text: "" } };
    await using fixture = await createFixture({ provider, getBatchResult: (request) => results[getInput(request)] });
    const job = await fixture.startJob(4);
    expect(await readOutputs(job)).toEqual(createInputs(4));
    expect(fixture.server.directBodies).toHaveLength(3);
  });

  it("cancels the batch at the deadline, and uses the answers that it has", async ({ expect }) => {
    await using fixture = await createFixture({
      provider,
      isManual: true,
      getBatchResult: (request) => (getInput(request) === "item-1" ? { text: "Finished." } : undefined),
    });
    const job = await fixture.startJob(2);
    await waitUntilPassing(() => expect(fixture.getBatchSizes()).toEqual([2]));
    await expireBatches(job);
    expect(await readOutputs(job)).toEqual(["item-0", "Finished."]);
    expect(fixture.server.batches).toMatchObject([{ isCancelled: true }]);
    expect((await job.ended()).usage.usd).toBe(2 + 1);
  });
});

describe.concurrent("batchApi", () => {
  it("ends a cancelled item at once, and cancels the batch with the job", async ({ expect }) => {
    await using fixture = await createFixture({ isManual: true });
    const { server, client } = fixture;
    const job = await fixture.startJob(2);
    await waitUntilPassing(() => expect(fixture.getBatchSizes()).toEqual([2]));
    await client.run(`${job.id}.0`).cancel();
    await waitUntilPassing(async () => expect(await job.progress()).toMatchObject({ failed: 1, waiting: 1 }));
    expect(server.batches[0].isCancelled).toBeUndefined();
    await job.cancel();
    expect(await readOutputs(job)).toEqual(["cancelled", "cancelled"]);
    expect(server.batches[0].isCancelled).toBe(true);
    expect(server.directBodies).toEqual([]);
  });

  it("stays open after a cancellation until a submission in flight is cancelled", async ({ expect }) => {
    const submission = Promise.withResolvers<undefined>();
    const onSubmit = vi.fn(() => submission.promise);
    await using fixture = await createFixture({ isManual: true, onSubmit });
    const job = await fixture.startJob(1);
    await waitUntilPassing(() => expect(onSubmit).toHaveBeenCalled());
    await job.cancel();
    await waitUntilPassing(async () => expect(await job.progress()).toMatchObject({ failed: 1 }));
    expect((await job.describe()).endedAt).toBeUndefined();
    submission.resolve(undefined);
    await job.ended();
    expect(fixture.server.batches).toMatchObject([{ isCancelled: true }]);
  });

  it("ends at a real deadline, whether or not it has submitted a batch by then", async ({ expect }) => {
    await using fixture = await createFixture({ isManual: true });
    const job = await fixture.startJob(1, { batchApi: { deadline: "15s" } });
    expect(await readOutputs(job)).toEqual(createInputs(1));
    expect(fixture.server.batches.filter(({ isCancelled }) => !isCancelled)).toEqual([]);
  });

  it("does not replay reasoning under instructions that changed while its batch was pending", async ({ expect }) => {
    let instructions = "Audit.";
    const agentOptions = { instructions: () => instructions };
    await using fixture = await createFixture({
      provider: "anthropic",
      modelId: "claude-opus-5",
      isManual: true,
      reply: createReply(2),
      agentOptions,
    });
    const { server } = fixture;
    const job = await fixture.startJob(1);
    await waitUntilPassing(() => expect(fixture.getBatchSizes()).toEqual([1]));
    instructions = "Audit strictly.";
    server.endBatch(server.batches[0]);
    await waitUntilPassing(() => expect(fixture.getBatchSizes()).toEqual([1, 1]));
    server.endBatch(server.batches[1]);
    expect(await readOutputs(job)).toEqual(createInputs(1));
    expect(JSON.stringify(server.batches[1].requests)).not.toContain(SIGNATURE);
  });

  it("counts the calls in flight against the job's budget", async ({ expect }) => {
    await using fixture = await createFixture({});
    const job = await fixture.startJob(6, { budget: { turns: 3 } });
    const outputs = await readOutputs(job);
    expect(outputs.filter((output) => output === "budget_exceeded")).toHaveLength(3);
    expect([fixture.getBatchSizes(), fixture.server.directBodies]).toEqual([[3], []]);
  });

  it("submits the calls that a budget delayed, once the others cost less than their estimates", async ({ expect }) => {
    await using fixture = await createFixture({ entry: { pricing: { ...pricing, batchDiscount: 0.75 } } });
    const job = await fixture.startJob(2, { budget: { usd: 10 } });
    expect(await readOutputs(job)).toEqual(createInputs(2));
    expect([fixture.getBatchSizes(), (await job.ended()).usage.usd]).toEqual([[1, 1], 1]);
  });

  it("keeps its submitted and delayed calls when the job continues as new", async ({ expect }) => {
    await using fixture = await createFixture({ isManual: true });
    const { server } = fixture;
    const job = await fixture.startJob(2, { budget: { usd: 10 } });
    await waitUntilPassing(() => expect(fixture.getBatchSizes()).toEqual([1]));
    const workflow = temporalClient.workflow.getHandle(job.id);
    const firstExecution = (await workflow.describe()).runId;
    for (let count = 0; count < 17; count++) await workflow.signal("padding", new Uint8Array(500_000));
    await job.setConcurrency(2);
    await waitUntilPassing(async () => expect((await workflow.describe()).runId).not.toBe(firstExecution));
    server.endBatch(server.batches[0]);
    await waitUntilPassing(() => expect(fixture.getBatchSizes()).toEqual([1, 1]));
    server.endBatch(server.batches[1]);
    expect([await readOutputs(job), server.directBodies]).toEqual([createInputs(2), []]);
  });

  it("gets structured output from a batch API that takes no schema", async ({ expect }) => {
    const agentOptions = { tools: [], output: z.object({ paid: z.boolean() }) };
    await using fixture = await createFixture({
      provider: "google",
      agentOptions,
      reply: () => ({ text: '{"paid":true}' }),
    });
    expect(await readOutputs(await fixture.startJob(1))).toEqual([{ paid: true }]);
    expect(fixture.server.directBodies).toEqual([]);
  });

  it("applies to a declared batch, unless the job turns it off", async ({ expect, onTestFinished }) => {
    using server = await startBatchServer("anthropic", { reply: createReply() });
    const agent = createAuditor(server.entry);
    const nightly = batch({ name: "nightly", agent, items: () => createItems(2), batchApi: true });
    const engine = await createTestEngine({ batches: [nightly] });
    onTestFinished(engine.stop);
    expect(await readOutputs(await engine.client.batch(nightly))).toEqual(createInputs(2));
    expect(server.directBodies).toEqual([]);
    await (await engine.client.batch(nightly, { batchApi: false })).ended();
    expect(server.directBodies).toHaveLength(2);
  });

  it("sends every call directly in a test engine that replaces the model", async ({ expect, onTestFinished }) => {
    using server = await startBatchServer("anthropic", { reply: createReply() });
    const model = scriptedModel([{ text: "Scripted." }]);
    const engine = await createTestEngine({ agents: [createAuditor(server.entry)], model });
    onTestFinished(engine.stop);
    const job = await engine.client.batch("auditor", createItems(1), { batchApi: true });
    expect([await readOutputs(job), server.batches]).toEqual([["Scripted."], []]);
  });

  it("rejects invalid options, and an agent that has no batch API", async ({ expect }) => {
    await using fixture = await createFixture({ entry: { batchApi: undefined } });
    await expect(fixture.startJob(1, { batchApi: { deadline: "soon" } })).rejects.toThrow("batchApi.deadline");
    await expect(fixture.startJob(1, { batchApi: "8 hours" })).rejects.toThrow("Give true or { deadline }");
    const { status, error } = await (await fixture.startJob(1)).ended();
    expect([status, error?.message]).toEqual(["failed", expect.stringContaining('no model of agent "auditor"')]);
    const startEngine = (entry: object) =>
      createTestEngine({ agents: [createAuditor({ ...fixture.server.entry, ...entry })] });
    await expect(async () => startEngine({ batchApi: true })).rejects.toThrow("must be its provider's batch API");
    await expect(async () => startEngine({ pricing: { ...pricing, batchDiscount: 50 } })).rejects.toThrow("0 to 1");
  });
});
