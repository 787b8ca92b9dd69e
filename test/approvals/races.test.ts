import { tool } from "perdure";
import { afterAll, describe, expect, it } from "vitest";
import { z } from "zod";
import { address, collectEvents, createTestEngine, waitForEvent } from "../support/engine.js";
import {
  collectToolStatuses,
  createApprovalHelpers,
  createPayCall,
  createPaymentAgent,
  createPayTool,
  finance1,
  finance2,
  getPaymentSummaries,
  spawnVoter,
} from "./helpers.js";

const readReleases = new Map<string, PromiseWithResolvers<void>>();
const getReadRelease = (runId: string) =>
  readReleases.get(runId) ?? readReleases.set(runId, Promise.withResolvers<void>()).get(runId)!;

/** Each test needs a separate agent, because a worker stops running a read as a local activity once it was slow. */
function createSearchAgent(name: string) {
  const run = (_, { runId }) => getReadRelease(runId).promise;
  const search = tool({ name: "search", description: "", input: z.object({}), effect: "read", run });
  return createPaymentAgent({ name, tools: [search, createPayTool()] });
}

const engine = await createTestEngine({
  agents: [createPaymentAgent(), ...["write", "vote", "cancel"].map(createSearchAgent)],
});
const { startAndWaitForApproval, startRun, approve } = createApprovalHelpers(engine.client);
afterAll(() => engine.stop());

it.concurrent("concurrent votes from two processes produce one decision, and the later vote is rejected", async () => {
  const connection = { address, taskQueue: engine.taskQueue };
  const [first, second] = await Promise.all([spawnVoter(connection), spawnVoter(connection)]);
  try {
    for (const decision of ["deny", "approve", "deny", "approve"] as const) {
      const { run, id } = await startAndWaitForApproval({ policy: true });
      const voteResults = await Promise.all([
        first.castVote("approve", id, finance1),
        second.castVote(decision, id, finance2),
      ]);
      const [decided, ...others] = await collectEvents(run, "approval.decided");
      const [{ user: winner }] = decided!.votes;
      expect(others).toEqual([]);
      expect(winner.id === finance1.id ? voteResults : voteResults.reverse()).toMatchObject([
        { status: decided!.outcome },
        { code: "not_pending", message: expect.stringContaining(`already ${decided!.outcome} by ${winner.id}`) },
      ]);
      expect(getPaymentSummaries(run)).toEqual(decided!.outcome === "approved" ? ["A 500"] : []);
    }
  } finally {
    first.stop();
    second.stop();
  }
});

describe.concurrent("a read that is still running", () => {
  const turns = [[{ name: "search", args: {} }, createPayCall("A")]];

  async function expectPaidBeforeRead(run) {
    expect(await waitForEvent(run, "tool.completed")).toMatchObject({ name: "pay", status: "ok" });
    getReadRelease(run.id).resolve();
    expect(await collectToolStatuses(run)).toEqual(["ok", "ok"]);
  }

  it("does not block a write in the same turn", async () => {
    await expectPaidBeforeRead(await startRun({}, turns, "write"));
  });

  it("does not block an approval request, its vote or the approved call", async () => {
    const { run, id } = await startAndWaitForApproval({ policy: true }, turns, "vote");
    expect(await approve(id, finance1)).toBe("approved");
    await expectPaidBeforeRead(run);
  });

  it("does not block cancellation", async () => {
    const run = await startRun({}, [[turns[0]![0]!]], "cancel");
    await waitForEvent(run, "tool.started");
    await run.cancel();
    expect((await Array.fromAsync(run.events())).slice(-2)).toMatchObject([
      { status: "cancelled" },
      { type: "run.cancelled" },
    ]);
  });
});
