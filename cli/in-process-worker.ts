// The worker that `run` and `batch` start in their own process.

import type { Registry } from "../agent/registry.js";
import type { Client, RunSummary } from "../client/index.js";
import { ignoreNotFound } from "../client/run-tree-events.js";
import { getCompensationAgent } from "../protocol/compensation.js";
import { QUESTION_AGENT, type RunStatus } from "../protocol/run.js";
import { withTimeout } from "../protocol/timeout.js";
import type { Worker } from "../worker/worker.js";
import type { AppDefinitions } from "./app.js";
import { toConnectionOptions } from "./connection.js";
import { createUsageError } from "./exit.js";
import type { ConnectionFlags } from "./flags.js";
import { printStderr } from "./output.js";
import { mapConcurrently, takeFirst } from "./run-filters.js";

const MAX_CHECKED_RUNS = 100;

/**
 * Creates a worker for `definitions`. Throws if `resumedRun`, or a run on the task queue that can continue without a
 * person, uses an agent that is not in `definitions`, because the worker would fail that run.
 */
export async function createInProcessWorker(
  client: Client,
  definitions: AppDefinitions,
  flags: ConnectionFlags,
  resumedRun?: RunSummary,
): Promise<Worker> {
  const { loadRegistry, Worker } = await import("../worker/worker.js");
  const listRuns = (status: RunStatus): Promise<RunSummary[]> =>
    Array.fromAsync(takeFirst(client.runs({ status }), MAX_CHECKED_RUNS));
  const [runningRuns, waitingRuns] = await Promise.all([listRuns("running"), listRuns("waiting")]);
  const options = { ...definitions, ...toConnectionOptions(flags) };
  const registry = await loadRegistry(options);
  const hasUnknownAgent = (run?: RunSummary): boolean => run !== undefined && !canRunAgent(registry, run.agent);
  const unknownAgentRun =
    [resumedRun, ...runningRuns].find(hasUnknownAgent) ??
    (await findRunWithTimeOrEventWait(client, waitingRuns.filter(hasUnknownAgent)));
  if (!unknownAgentRun) return Worker.create(registry, options);
  await registry.close();
  const fix =
    unknownAgentRun === resumedRun
      ? "Pass the app that exports it."
      : "Finish that run first, or use a separate --task-queue.";
  throw createUsageError(
    `Run "${unknownAgentRun.id}" needs the agent "${unknownAgentRun.agent}", which this app does not export. ${fix}`,
  );
}

async function findRunWithTimeOrEventWait(client: Client, runs: RunSummary[]): Promise<RunSummary | undefined> {
  for await (const run of mapConcurrently(runs, ({ id }) => client.run(id).describe().catch(ignoreNotFound)))
    if (run?.waits.some(({ type }) => type !== "answer")) return run;
  return undefined;
}

const canRunAgent = (registry: Registry, name: string): boolean =>
  name === QUESTION_AGENT ||
  registry.agents.has(name) ||
  registry.findTool(name, name) !== undefined ||
  registry.agents.keys().some((agent) => name === getCompensationAgent(agent));

/** Drains `worker`, and prints a notice if that takes more than 3 s. */
export async function shutDownWorker(worker: Worker | undefined): Promise<void> {
  if (!worker) return;
  const notice = "Waiting for in-flight calls to finish. Ctrl-C exits now, leaving the outcome of a write unknown.";
  const shutdown = worker.shutdown();
  await withTimeout(shutdown, 3000, () => printStderr(notice));
  await shutdown;
}
