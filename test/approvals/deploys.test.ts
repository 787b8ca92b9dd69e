import { randomUUID } from "node:crypto";
import { fileURLToPath } from "node:url";
import { afterAll, describe, expect, it } from "vitest";
import { runCliOnTaskQueue } from "../support/cli-fixture.js";
import { createTestEngine } from "../support/engine.js";
import {
  collectToolResults,
  collectToolStatuses,
  createApprovalHelpers,
  createPayCall,
  director,
  finance1,
  finance2,
  getPaymentSummaries,
  getPayments,
  waitForApprovalRequest,
} from "./helpers.js";
import { nextRelease, previousRelease, promptChangedModel } from "./releases.js";

const taskQueue = `deploys-${randomUUID()}`;
const previousEngine = await createTestEngine({ taskQueue, ...previousRelease });
const startingRuns = previousRelease.agents.map(async ({ name }) => {
  const turns = [[{ name: "look_up", args: {} }], [createPayCall("A")]];
  return [
    name,
    await createApprovalHelpers(previousEngine.client).startAndWaitForApproval(
      { policy: { roles: ["finance"] } },
      turns,
      name,
    ),
  ] as const;
});
const suspendedRuns = Object.fromEntries(await Promise.all(startingRuns).finally(() => previousEngine.stop()));

const engine = await createTestEngine({ taskQueue, ...nextRelease });
const { client } = engine;
const { approve } = createApprovalHelpers(client);
afterAll(() => engine.stop());

async function approveAgentRun(agent: string) {
  const { id, run } = suspendedRuns[agent]!;
  expect(await approve(id, finance1)).toBe("approved");
  return client.run(run.id);
}

it("perdure check lists the calls awaiting approval that the next release would break", async ({ expect }) => {
  await expect.poll(() => Array.fromAsync(client.approvals.list())).toHaveLength(previousRelease.agents.length);
  const appPath = fileURLToPath(new URL("./next-release.ts", import.meta.url));
  const { code, stdout } = await runCliOnTaskQueue(taskQueue, "check", appPath, "--json");
  const { broken, ...report } = JSON.parse(stdout);
  expect({ code, ...report }).toMatchObject({ code: 1, ok: false, waiting: previousRelease.agents.length });
  expect(Object.fromEntries(broken.map(({ id, problem }) => [id, problem]))).toEqual({
    [suspendedRuns.tool_removed!.id]: "The tool no longer exists.",
    [suspendedRuns.required_field_added!.id]: expect.stringMatching(/no longer fit.*iban/s),
    [suspendedRuns.removed!.id]: 'The agent "removed" no longer exists.',
  });
});

describe.concurrent("a call approved after a deployment", () => {
  it("executes, and its run continues with the new instructions and tool order", async () => {
    const run = await approveAgentRun("prompt_changed");
    expect(await run.result()).toMatchObject({ output: "Done." });
    expect(getPaymentSummaries(run)).toEqual(["A 500"]);
    const [{ messages, tools }] = promptChangedModel.requests;
    const texts = messages.filter(({ role }) => role === "system" || role === "tool").map(({ text }) => text);
    expect(texts).toEqual(["Be brief.", "look_up", "Paid 500."]);
    expect(tools).toHaveLength(3);
  });

  it.each([
    ["is blocked by a new hook", "hook_added", "blocked", /nothing ran\. Payments are frozen\./],
    [
      "returns an error result if its tool was removed",
      "tool_removed",
      "invalid",
      /nothing ran\. The tool "pay" no longer exists/,
    ],
    [
      "returns an error result if its arguments fail the new schema",
      "required_field_added",
      "invalid",
      /nothing ran.*iban/s,
    ],
  ])("%s", async (_, agent, status, expectedContent) => {
    const run = await approveAgentRun(agent);
    expect((await collectToolResults(run))[1]).toMatchObject({
      status,
      content: expect.stringMatching(expectedContent),
    });
    expect(await run.result()).toMatchObject({ output: "Done." });
    expect(getPaymentSummaries(run)).toEqual([]);
  });

  it("does not execute if its agent was removed, even if the tool is still deployed", async () => {
    const run = await approveAgentRun("removed");
    await expect(run.result()).rejects.toThrow('no agent named "removed"');
    expect(getPaymentSummaries(run)).toEqual([]);
  });

  it("requires a new approval if the new schema adds a default value", async () => {
    const run = await approveAgentRun("default_added");
    const secondRequest = await waitForApprovalRequest(run, 2);
    expect(secondRequest).toMatchObject({ args: { amount: 500, currency: "EUR" }, votes: [] });
    await approve(secondRequest.id, finance1);
    await run.result();
    expect(getPayments(run)).toMatchObject([{ args: secondRequest.args }]);
  });

  it("requires more votes if the quorum increased", async () => {
    const run = await approveAgentRun("quorum_increased");
    const { id } = await waitForApprovalRequest(run, 2);
    expect([await approve(id, finance1), await approve(id, finance2)]).toEqual(["counted", "approved"]);
    await run.result();
    expect(getPayments(run)).toMatchObject([{ approvedBy: ["finance-1", "finance-2"] }]);
  });

  it("requires approval from the new policy's roles, regardless of time already waited", async () => {
    const run = await approveAgentRun("roles_changed");
    expect(await waitForApprovalRequest(run, 2)).toMatchObject({ policy: { roles: ["director"] } });
    expect(getPaymentSummaries(run)).toEqual([]);
  });

  it("is still subject to the policy in effect when approval was requested", async () => {
    expect(await approve(suspendedRuns.approval_removed!.id, director)).toBe("forbidden");
    expect(await collectToolStatuses(await approveAgentRun("approval_removed"))).toEqual(["ok", "ok"]);
  });
});
