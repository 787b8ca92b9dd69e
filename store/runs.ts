// A run's current state. Reading it needs no worker.
import type { temporal } from "@temporalio/proto";
import { createRetryInput, type RunInput, type RunOutcome, type RunStatus } from "../protocol/run.js";
import { searchAttributes, workflowTypes } from "../protocol/stored-names.js";
import { isNotFound } from "./connection.js";
import { createNotFoundError, type Execution } from "./history.js";
import { toIsoTime } from "./history-event.js";
import { readRunStart, waitForRunOutcome } from "./journal.js";
import { isPausedInTemporal } from "./paused.js";
import type { Store } from "./store.js";

export type ExecutionInfo = temporal.api.workflow.v1.IWorkflowExecutionInfo;
export type Description = temporal.api.workflowservice.v1.IDescribeWorkflowExecutionResponse;

export interface RunSummary {
  id: string;
  agent: string;
  status: RunStatus;
  startedAt: string;
  endedAt?: string;
  /** In a list of runs: the number of its unresolved in-doubt calls, if it has any. */
  inDoubtCount?: number;
}

const RUNNING = 1;
const FAILED = 3;
const TERMINATED = 5;
const closedStatuses: Record<number, RunStatus> = { 2: "completed", 4: "cancelled" };

export async function describeExecution(store: Store, id: string): Promise<Description | undefined> {
  try {
    return await store.service.describeWorkflowExecution({ namespace: store.namespace, execution: { workflowId: id } });
  } catch (error) {
    if (isNotFound(error)) return undefined;
    throw error;
  }
}

export const getExecutionInfo = async (store: Store, id: string): Promise<ExecutionInfo | undefined> =>
  (await describeExecution(store, id))?.workflowExecutionInfo ?? undefined;

export const getRunInfo = async (store: Store, id: string): Promise<ExecutionInfo> =>
  toRunInfo(await describeExecution(store, id), id);

/** Throws `not_found` unless `description` is a run's. */
export function toRunInfo(description: Description | undefined, id: string): ExecutionInfo {
  const info = description?.workflowExecutionInfo;
  if (info?.type?.name !== workflowTypes.run) throw createNotFoundError("run", id);
  return info;
}

export const toExecution = ({ execution }: ExecutionInfo): Required<Execution> => ({
  id: execution?.workflowId ?? "",
  execution: execution?.runId ?? "",
});

export const isOpen = (info?: ExecutionInfo): boolean => info?.status === RUNNING || isPausedInTemporal(info);
export const isTerminated = (info: ExecutionInfo): boolean => info.status === TERMINATED;
export const isFailed = (info?: ExecutionInfo): boolean => info?.status === FAILED;

/** `isOpen` in a visibility query. A server that cannot pause workflows rejects the literal 'Paused'. */
export const OPEN_CONDITION =
  "ExecutionStatus NOT IN ('Completed', 'Failed', 'Canceled', 'Terminated', 'ContinuedAsNew', 'TimedOut')";

export function getSearchAttribute(info: ExecutionInfo, { name }: { name: string }): string | undefined {
  const data = info.searchAttributes?.indexedFields?.[name]?.data;
  return data?.length ? JSON.parse(Buffer.from(data).toString()) : undefined;
}

export function toRunSummary(info: ExecutionInfo): RunSummary {
  const publishedStatus = (getSearchAttribute(info, searchAttributes.status) ?? "running") as RunStatus;
  const openStatus = isPausedInTemporal(info) ? "paused" : publishedStatus;
  return {
    id: info.execution?.workflowId ?? "",
    agent: getSearchAttribute(info, searchAttributes.agent) ?? "",
    status: isOpen(info) ? openStatus : (closedStatuses[info.status ?? 0] ?? "failed"),
    startedAt: toIsoTime(info.startTime),
    ...(!isOpen(info) && { endedAt: toIsoTime(info.closeTime) }),
  };
}

/** A string literal for a visibility query. */
export const quoteQueryValue = (text: string): string => `'${text.replace(/[\\']/g, "\\$&")}'`;

/** This task queue's workflows of the given types that meet the conditions: open ones first, then the newest. */
export async function* listExecutions(
  store: Store,
  types: string | string[],
  conditions: (string | false | undefined)[],
): AsyncGenerator<ExecutionInfo[]> {
  const scope = [
    `WorkflowType IN (${[types].flat().map(quoteQueryValue).join(", ")})`,
    `TaskQueue = ${quoteQueryValue(store.taskQueue)}`,
    "ExecutionStatus != 'ContinuedAsNew'",
  ];
  const query = [...scope, ...conditions].filter(Boolean).join(" AND ");
  let nextPageToken: Uint8Array | undefined;
  // The first page is small for latency; later ones are large to save requests.
  let pageSize = 100;
  do {
    const page = await store.service.listWorkflowExecutions({
      namespace: store.namespace,
      query,
      pageSize,
      nextPageToken,
    });
    yield page.executions;
    nextPageToken = page.nextPageToken;
    pageSize = 1000;
  } while (nextPageToken?.length);
}

/** The input that resumes a failed run, the outcome of one that cannot be resumed, or `undefined` if it is open. */
export async function getRetryInput(
  store: Store,
  info: ExecutionInfo,
): Promise<{ input: RunInput } | { ending: RunOutcome } | undefined> {
  if (isOpen(info) || info.type?.name !== workflowTypes.run) return undefined;
  const target = toExecution(info);
  const outcome = await waitForRunOutcome(store, target);
  if (!outcome.state) return { ending: outcome };
  return { input: createRetryInput((await readRunStart(store, target)).input, target.execution, outcome.state) };
}
