import { randomBytes } from "node:crypto";
import { Client, Connection } from "@temporalio/client";
import { agent } from "perdure";
import { scriptedModel } from "perdure/testing";
import { describe, it, vi } from "vitest";
import { address, createTestEngine } from "../support/engine.js";
import { createMockProvider } from "../support/provider/mock-provider.js";
import { startMockServer } from "../support/provider/mock-server.js";
import { approveFirstItems, countOutcomes, createItems, failingInvoices, payer, payments } from "./support.js";

describe.concurrent("a job", () => {
  it("backs off without failing items while the provider returns 429", async ({ expect, onTestFinished }) => {
    const mockServer = await startMockServer();
    let isRateLimited = true;
    const { model, requests } = createMockProvider(mockServer, "mistral", () =>
      isRateLimited ? { status: 429, headers: { "retry-after": "1" } } : { text: "Done." },
    );
    const { client, stop } = await createTestEngine({ agents: [agent({ name: "limited", model })] });
    onTestFinished(() => stop().then(mockServer.close));

    const job = await client.batch("limited", createItems(8), { concurrency: 3 });
    await expect.poll(() => requests.length).toBeGreaterThanOrEqual(9);
    expect(await job.progress()).toMatchObject({ running: 3, pending: 5, failed: 0 });
    expect(new Set(requests.map(({ raw }) => raw)).size).toBe(3);
    isRateLimited = false;
    expect(await countOutcomes(job)).toEqual({ completed: 8 });
    expect((await job.describe()).usage.turns).toBe(8);
  });

  it("keeps streaming results when Temporal rejects one long poll", async ({ expect, onTestFinished }) => {
    const { client, stop } = await createTestEngine({
      agents: [agent({ name: "quick", model: scriptedModel([{ text: "Done." }]) })],
    });
    onTestFinished(stop);
    const job = await client.batch("quick", createItems(2));
    // Mocked, because a real server returns this error too rarely.
    const details = "Current and request branch tokens, or current and request versioned transitions, don't match.";
    const { service } = (client as any).store;
    const getHistory = service.getWorkflowExecutionHistory.bind(service);
    let pollCount = 0;
    vi.spyOn(service, "getWorkflowExecutionHistory").mockImplementation(async (request: any) => {
      if (!request.waitNewEvent || ++pollCount > 1) return getHistory(request);
      throw Object.assign(new Error(details), { code: 3, details, metadata: {} });
    });
    expect(await countOutcomes(job)).toEqual({ completed: 2 });
    expect(pollCount).toBeGreaterThan(1);
  });

  it("keeps its waiting, failed and finished items across continue-as-new", async ({ expect, onTestFinished }) => {
    const { client, stop } = await createTestEngine({ agents: [payer], storage: undefined });
    const connection = await Connection.connect({ address });
    onTestFinished(() => stop().then(() => connection.close()));
    // With no storage, large inputs fill a history with few items. The payer reads the first 40 characters.
    const largeItems = createItems(14, "small-bulky").map(({ key }) => ({
      key,
      input: key.padEnd(40) + randomBytes(300_000).toString("base64"),
    }));
    failingInvoices.add("small-broken-0");
    const job = await client.batch(payer, [
      ...createItems(2, "large"),
      ...createItems(1, "small-broken"),
      ...largeItems,
    ]);
    await expect.poll(() => job.progress(), { interval: 500 }).toMatchObject({ completed: 14 });
    const { runId, raw } = await new Client({ connection }).workflow.getHandle(job.id).describe();
    expect(raw.workflowExecutionInfo?.firstRunId).not.toBe(runId);
    expect(await job.progress()).toMatchObject({ waiting: 2, failed: 1 });

    failingInvoices.clear();
    await job.retryFailed();
    await approveFirstItems(client, job, 2);
    expect(await countOutcomes(job)).toEqual({ completed: 17 });
    expect([payments.length, new Set(payments).size]).toEqual([17, 17]);
  });
});
