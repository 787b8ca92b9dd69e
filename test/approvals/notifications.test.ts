import { randomUUID } from "node:crypto";
import { agent } from "perdure";
import { afterAll, describe, it, vi } from "vitest";
import { createTestEngine } from "../support/engine.js";
import {
  createApprovalHelpers,
  createPayCall,
  createPaymentAgent,
  createScriptFromInputModel,
  finance1,
  getPaymentSummaries,
  requester,
} from "./helpers.js";

const deliveries: { event: any; ctx: any }[] = [];
const getDeliveredEvents = ({ id }: { id: string }) =>
  deliveries.filter(({ event }) => event.runId === id).map(({ event }) => event);
const getDeliveredTypes = (run: { id: string }) => [...new Set(getDeliveredEvents(run).map(({ type }) => type))].sort();

const eventTypes = ["approval.decided", "approval.requested", "approval.voted", "run.cancelled", "run.completed"];
const createRecordingHandlers = (afterRecording: () => unknown = () => {}) => ({
  on: Object.fromEntries(
    eventTypes.map((type) => [
      type,
      (event, ctx) => {
        deliveries.push({ event, ctx });
        return afterRecording();
      },
    ]),
  ),
});

const errorLog = vi.spyOn(console, "error").mockImplementation(() => {});
const handlerRelease = Promise.withResolvers<void>();
const failingAgent = createPaymentAgent({
  name: "failing",
  ...createRecordingHandlers(() => Promise.reject(new Error("Mail is down."))),
});
const hangingAgent = createPaymentAgent({ name: "hanging", ...createRecordingHandlers(() => handlerRelease.promise) });
const subAgent = createPaymentAgent({ name: "sub_agent", description: "Pays invoices." });
const parentAgent = agent({
  name: "parent",
  model: createScriptFromInputModel(),
  tools: [subAgent],
  ...createRecordingHandlers(),
});
const deps = { mail: "a live object" };
const engine = await createTestEngine({
  agents: [createPaymentAgent(createRecordingHandlers()), failingAgent, hangingAgent, parentAgent],
  deps,
});
const { startAndWaitForApproval, startRun, approve } = createApprovalHelpers(engine.client);
afterAll(() => {
  handlerRelease.resolve();
  return engine.stop();
});

describe.concurrent("an `on` handler", () => {
  it("receives the approval request, its votes, its decision and the run's completion", async ({ expect }) => {
    const { run, id } = await startAndWaitForApproval({ policy: true });
    await approve(id, finance1);
    await expect.poll(() => getDeliveredTypes(run)).toEqual(eventTypes.filter((type) => type !== "run.cancelled"));
    expect(deliveries.find(({ event }) => event.approval?.id === id)).toMatchObject({
      event: { type: "approval.requested", at: expect.any(String), approval: { args: createPayCall("A").args } },
      ctx: { runId: run.id, user: requester, context: { policy: true }, deps },
    });
    expect(getDeliveredEvents(run)).toContainEqual(expect.objectContaining({ type: "run.completed", output: "Done." }));
  });

  it("receives a cancelled decision when the run is cancelled during an approval request", async ({ expect }) => {
    const { run } = await startAndWaitForApproval({ policy: true });
    await run.cancel();
    await expect
      .poll(() => getDeliveredTypes(run))
      .toEqual(["approval.decided", "approval.requested", "run.cancelled"]);
    expect(getDeliveredEvents(run)).toContainEqual(expect.objectContaining({ outcome: "cancelled" }));
  });

  it.for(["failing", "hanging"])("that is %s does not block the decision", async (name, { expect }) => {
    const { run, id } = await startAndWaitForApproval({ policy: true }, undefined, name);
    await expect.poll(() => getDeliveredTypes(run)).toContain("approval.requested");
    expect(await approve(id, finance1)).toBe("approved");
    expect(await run.result()).toMatchObject({ output: "Done." });
    expect(getPaymentSummaries(run)).toEqual(["A 500"]);
    await expect.poll(() => getDeliveredTypes(run)).toContain("run.completed");
  });

  it("receives its sub-agents' approval requests", async ({ expect }) => {
    const task = JSON.stringify({ turns: [[createPayCall("A")]] });
    const run = await startRun({ policy: true }, [[{ name: "sub_agent", args: { task } }]], "parent");
    const findSubAgentRequest = () =>
      deliveries.find(({ event }) => event.approval?.root?.runId === run.id)?.event.approval;
    await expect.poll(findSubAgentRequest).toMatchObject({ agent: "sub_agent", tool: "pay" });
  });

  it("that throws is retried with the same deliveryId, after the run ends and across a deployment", async ({
    expect,
  }) => {
    const taskQueue = `notifications-${randomUUID()}`;
    const failingEngine = await createTestEngine({ taskQueue, agents: [failingAgent] });
    const run = await createApprovalHelpers(failingEngine.client).startRun({}, [], "failing");
    await expect.poll(() => getDeliveredEvents(run).length).toBeGreaterThan(0);
    await failingEngine.stop();
    const delivered = Promise.withResolvers<any>();
    const on = { "run.completed": delivered.resolve };
    const fixedEngine = await createTestEngine({ taskQueue, agents: [createPaymentAgent({ name: "failing", on })] });
    expect(await delivered.promise.finally(() => fixedEngine.stop())).toEqual(getDeliveredEvents(run)[0]);
    expect(getDeliveredEvents(run)[0].deliveryId).toMatch(/./);
    expect(errorLog).toHaveBeenCalledWith(expect.stringContaining(`handler for run "${run.id}" threw Error`));
    expect(errorLog).not.toHaveBeenCalledWith(expect.stringContaining("Mail is down."));
  });
});
