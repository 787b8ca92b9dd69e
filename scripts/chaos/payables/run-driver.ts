// Takes one run through its plan: votes, cancellation or termination, and compensation.
import { setTimeout as sleep } from "node:timers/promises";
import { WorkflowNotFoundError } from "@temporalio/client";
import { type Approval, ApprovalError, type Client, RunError, type RunEvent } from "perdure";
import { retryOnOutage } from "../retry.js";
import type { WorkloadContext } from "../workload.js";
import type { RunPlan } from "./plan.js";

export interface RunOutcome extends RunPlan {
  events: RunEvent[];
  isCompensated: boolean;
}

export async function driveRun(context: WorkloadContext, plan: RunPlan): Promise<RunOutcome> {
  const { client, getSeededRandom, incrementCounter } = context;
  const { id, agent, action } = plan;
  const run = await retryOnOutage(() => client.start(agent, JSON.stringify(plan), { id }));
  const stopEventPrefix = getSeededRandom(`stop ${id}`) < 0.25 ? "tool.started" : "key.";
  const events: RunEvent[] = [];
  let stopping: Promise<void> | undefined;
  await retryOnOutage(async () => {
    for await (const event of run.events({ after: events.at(-1)?.cursor })) {
      if (event.type.startsWith(stopEventPrefix)) stopping ??= stopRun(context, plan);
      if (event.type === "approval.requested" || event.type === "approval.advanced")
        await castVote(client, event.approval, plan);
      events.push(event);
    }
  });
  await stopping;

  const end = events.at(-1);
  const isTerminated = end?.type === "run.failed" && end.error.code === "engine_error" && action === "terminate";
  const isAutomatic = agent === "automatic_payer" && end?.type !== "run.completed" && !isTerminated;
  const isCompensated = action === "compensate" || end?.type !== "run.completed";
  incrementCounter(`runs ${isTerminated ? "terminated" : end?.type.replace("run.", "")}`);
  if (isAutomatic) while (!(await retryOnOutage(() => run.describe())).compensation) await sleep(1000);
  if (isCompensated) {
    await Promise.all(Array.from({ length: isAutomatic ? 1 : 2 }, () => completeCompensation(client, id)));
    incrementCounter(`runs compensated by ${isAutomatic ? "compensateOn" : "two concurrent compensate() calls"}`);
  }
  return { ...plan, events, isCompensated };
}

async function stopRun({ client, temporal, getSeededRandom }: WorkloadContext, { id, action }: RunPlan): Promise<void> {
  await sleep(getSeededRandom(`stop delay ${id}`) * 1000);
  try {
    if (action === "cancel") await retryOnOutage(() => client.run(id).cancel());
    if (action === "terminate") await retryOnOutage(() => temporal.workflow.getHandle(id).terminate());
  } catch (error) {
    // The run has already ended.
    if (!(error instanceof WorkflowNotFoundError)) throw error;
  }
}

async function castVote(client: Client, { id, stage }: Approval, { shouldDeny }: RunPlan): Promise<void> {
  const role = stage?.number === 1 ? "manager" : "finance";
  const decision = shouldDeny && role === "finance" ? "deny" : "approve";
  try {
    await retryOnOutage(() => client.approvals[decision](id, { user: { id: `${role}-1`, roles: [role] }, wait: "1s" }));
  } catch (error) {
    // The run was stopped, or an attempt that threw was stored. Any other refusal leaves the run open, which fails the test.
    if (!(error instanceof ApprovalError)) throw error;
  }
}

/** Continues after each `compensate` body that is refused or in doubt. */
async function completeCompensation(client: Client, id: string): Promise<void> {
  try {
    await retryOnOutage(() => client.run(id).compensate({ user: { id: "operator-1" } }));
  } catch (error) {
    if (!(error instanceof RunError && error.code === "tool_error")) throw error;
    await completeCompensation(client, id);
  }
}
