import { randomUUID } from "node:crypto";
import { collectEvents, waitForEvent } from "../support/engine.js";
import type { WorkerPool } from "../support/worker-pool.js";

export const appUrl = new URL("./app.js", import.meta.url);

/** The number of executions of each step in a run without faults. */
export const BASELINE_STEP_COUNTS = {
  "turn 1": 1,
  read: 1,
  "turn 2": 1,
  upsert: 1,
  "turn 3": 1,
  write: 1,
  "turn 4": 1,
};

/** Starts a run, and resolves once it is suspended in `step` or, for "approval", is waiting for approval. */
export async function startRunSuspendedAt(
  workerPool: WorkerPool,
  step: keyof typeof BASELINE_STEP_COUNTS | "approval",
) {
  const id = randomUUID();
  const breakpoint = workerPool.createBreakpoint(`${id} ${step}`);
  const run = await workerPool.client.start("payer", id, { id, context: { requiresApproval: step === "approval" } });
  const approvalId = step === "approval" ? (await waitForEvent(run, "approval.requested")).approval.id : "";
  if (step !== "approval") await breakpoint.reached;
  return {
    run,
    release: breakpoint.release,
    approve: (wait = "1 minute") =>
      workerPool.client.approvals.approve(approvalId, { user: { id: "finance-1" }, wait }),
    /** Waits for the run to end, and returns its output, the execution count per step and each call's status. */
    async waitForOutcome() {
      const { output } = await run.result();
      const results = await collectEvents(run, "tool.completed");
      return {
        output,
        stepCounts: Object.fromEntries(
          Object.keys(BASELINE_STEP_COUNTS).map((name) => [name, workerPool.getHitCount(`${id} ${name}`)]),
        ),
        statuses: results.map(({ status }) => status),
      };
    },
  };
}

export const EXPECTED_BASELINE = { output: "Paid.", stepCounts: BASELINE_STEP_COUNTS, statuses: ["ok", "ok", "ok"] };
