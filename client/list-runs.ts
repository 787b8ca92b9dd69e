import { PerdureError } from "../protocol/errors.js";
import { assertKnownOptions, listOptionNames } from "../protocol/options.js";
import type { RunStatus } from "../protocol/run.js";
import { searchAttributes, workflowTypes } from "../protocol/stored-names.js";
import { type Moment, toMoment } from "../protocol/time.js";
import { readRunInDoubtCalls } from "../store/in-doubt.js";
import {
  type ExecutionInfo,
  getExecutionInfo,
  listExecutions,
  OPEN_CONDITION,
  quoteQueryValue,
  type RunSummary,
  toRunSummary,
} from "../store/runs.js";
import type { Store } from "../store/store.js";

export interface RunFilter {
  agent?: string | { name: string };
  status?: RunStatus;
  /** Started since: a date, or a duration before now, such as `"2 days"`. */
  since?: Moment;
  /** Open at any time since. */
  activeSince?: Moment;
}

const FILTER_OPTIONS = listOptionNames<RunFilter>({ agent: true, status: true, since: true, activeSince: true });

const toOpenCondition = (status: RunStatus): string =>
  `ExecutionStatus = 'Running' AND ${searchAttributes.status.name} = '${status}'`;

const statusConditions: Record<RunStatus, string> = {
  running: toOpenCondition("running"),
  waiting: toOpenCondition("waiting"),
  paused: `${OPEN_CONDITION} AND (ExecutionStatus != 'Running' OR ${searchAttributes.status.name} = 'paused')`,
  completed: "ExecutionStatus = 'Completed'",
  failed: "ExecutionStatus IN ('Failed', 'Terminated', 'TimedOut')",
  cancelled: "ExecutionStatus = 'Canceled'",
};

export async function* listRuns(store: Store, filter: RunFilter): AsyncGenerator<RunSummary> {
  assertKnownOptions(filter, FILTER_OPTIONS, "runs()");
  const { agent, status, since, activeSince } = filter;
  if (status && !Object.hasOwn(statusConditions, status)) {
    throw new PerdureError(
      "invalid",
      `There is no status "${status}". Use one of: ${Object.keys(statusConditions).join(", ")}.`,
    );
  }
  const conditions = [
    agent !== undefined &&
      `${searchAttributes.agent.name} = ${quoteQueryValue(typeof agent === "string" ? agent : agent.name)}`,
    status && statusConditions[status],
    since !== undefined && `StartTime >= '${toMoment(since, "since")}'`,
    activeSince !== undefined && `(${OPEN_CONDITION} OR CloseTime >= '${toMoment(activeSince, "since")}')`,
  ];
  // A run that ends or continues as new between two pages would otherwise be listed twice.
  const listed = new Set<string>();
  for await (const page of listExecutions(store, workflowTypes.run, conditions)) {
    const superseded = await Promise.all(page.map((info) => wasRetried(store, info)));
    const inDoubtCalls = await Promise.all(page.map((info) => readRunInDoubtCalls(store, info)));
    for (const [index, summary] of page.map(toRunSummary).entries()) {
      if (superseded[index] || listed.has(summary.id)) continue;
      listed.add(summary.id);
      const inDoubtCount = inDoubtCalls[index]?.length;
      yield inDoubtCount ? { ...summary, inDoubtCount } : summary;
    }
  }
}

async function wasRetried(store: Store, info: ExecutionInfo): Promise<boolean> {
  const { id, status } = toRunSummary(info);
  return status === "failed" && (await getExecutionInfo(store, id))?.execution?.runId !== info.execution?.runId;
}
