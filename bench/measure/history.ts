import { setTimeout as sleep } from "node:timers/promises";
import { Client, Connection, type WorkflowExecutionInfo } from "@temporalio/client";
import { countBillableActions, type HistoryEvent } from "./billable-actions.js";
import type { Metrics } from "./metrics.js";
import type { TrialResult } from "./target-process.js";

/** Returns history metrics averaged over the measured runs, including continued and child executions. */
export async function readHistoryMetrics(
  address: string,
  { since, fileBytes }: TrialResult,
  runCount: number,
): Promise<Metrics> {
  const connection = await Connection.connect({ address, channelArgs: { "grpc.max_receive_message_length": -1 } });
  try {
    const client = new Client({ connection });
    const total = { bytes: fileBytes, actions: 0, tasks: 0, activities: 0 };
    for (const { workflowId, runId, historySize } of await waitForClosedExecutions(client, since, runCount)) {
      if (!historySize) throw new Error(`The server returned no historySize for ${workflowId}.`);
      const events: HistoryEvent[] = (await client.workflow.getHandle(workflowId, runId).fetchHistory()).events ?? [];
      total.bytes += historySize;
      total.actions += countBillableActions(events);
      total.tasks += events.filter((event) => event.workflowTaskCompletedEventAttributes).length;
      total.activities += events.filter((event) => event.activityTaskScheduledEventAttributes).length;
    }
    return {
      storedBytes: total.bytes / runCount,
      billableActions: total.actions / runCount,
      workflowTasks: total.tasks / runCount,
      activities: total.activities / runCount,
    };
  } finally {
    await connection.close();
  }
}

/** The visibility index is eventually consistent, so poll until it lists `runCount` completed runs. */
async function waitForClosedExecutions(
  client: Client,
  since: number,
  runCount: number,
): Promise<WorkflowExecutionInfo[]> {
  const query = `StartTime >= "${new Date(since).toISOString()}"`;
  for (const deadline = Date.now() + 30_000; Date.now() < deadline; await sleep(200)) {
    const executions = await Array.fromAsync(client.workflow.list({ query }));
    const completedRuns = executions.filter(
      ({ status, parentExecution }) => status.name === "COMPLETED" && !parentExecution,
    );
    if (completedRuns.length >= runCount && executions.every(({ status }) => status.name !== "RUNNING"))
      return executions;
  }
  throw new Error(`The server did not list ${runCount} completed runs within 30 s.`);
}
