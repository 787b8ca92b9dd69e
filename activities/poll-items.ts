// Finds the outcomes of items that an earlier execution of their job started.
import { setTimeout as sleep } from "node:timers/promises";
import { subtractUsage } from "../protocol/budget.js";
import { getItemRunId, type ItemOutcome, toItemOutcome } from "../protocol/job.js";
import { createExternalFailureOutcome, type RunOutcome } from "../protocol/run.js";
import { workflowTypes } from "../protocol/stored-names.js";
import { getBackoffDelay } from "../protocol/time.js";
import { findItemLink } from "../store/item-link.js";
import { waitForRunOutcome } from "../store/journal.js";
import {
  type ExecutionInfo,
  getExecutionInfo,
  isOpen,
  listExecutions,
  quoteQueryValue,
  toExecution,
} from "../store/runs.js";
import type { Store } from "../store/store.js";
import { getCurrentExecution } from "./execution.js";
import { withHeartbeat } from "./heartbeat.js";
import type { Services } from "./services.js";

/** How many items one pass describes although visibility does not list them as closed. */
const SAMPLE_SIZE = 30;
const CONCURRENT_READS = 10;
const VISIBILITY_TIMEOUT_MS = 3000;

/** With a `timeoutMs` of 0, reads every item once. Otherwise it repeats until some have ended, and may miss others. */
export function pollItems({ store }: Services, indexes: number[], timeoutMs: number): Promise<ItemOutcome[]> {
  const deadline = Date.now() + timeoutMs;
  const isSampled = timeoutMs > 0 && indexes.length > SAMPLE_SIZE;
  return withHeartbeat(async ({ signal }) => {
    const jobId = getCurrentExecution().id;
    for (let attempt = 1; ; attempt++) {
      const selected = isSampled ? await selectLikelyEnded(store, jobId, indexes).catch(() => indexes) : indexes;
      const outcomes = await readEndedItems(store, jobId, selected, signal);
      if (outcomes.length > 0 || Date.now() >= deadline) return outcomes;
      // Visibility queries are rate-limited.
      await sleep(isSampled ? 1000 : getBackoffDelay(attempt, 50, 1000), undefined, { signal });
    }
  });
}

/** Describing 1,000 runs takes seconds, and one query finds the closed ones. Visibility can lag, so a random sample is added. */
async function selectLikelyEnded(store: Store, jobId: string, indexes: number[]): Promise<number[]> {
  const runIds = indexes.map((index) => quoteQueryValue(getItemRunId(jobId, index)));
  const conditions = [`WorkflowId IN (${runIds.join(", ")})`, "ExecutionStatus != 'Running'"];
  const pages = await store.connection.withDeadline(Date.now() + VISIBILITY_TIMEOUT_MS, () =>
    Array.fromAsync(listExecutions(store, workflowTypes.run, conditions)),
  );
  const closedIds = new Set(pages.flat().map((info) => toExecution(info).id));
  const sampleRate = SAMPLE_SIZE / indexes.length;
  return indexes.filter((index) => closedIds.has(getItemRunId(jobId, index)) || Math.random() < sampleRate);
}

async function readEndedItems(
  store: Store,
  jobId: string,
  indexes: number[],
  signal: AbortSignal,
): Promise<ItemOutcome[]> {
  const outcomes: ItemOutcome[] = [];
  const unread = indexes.values();
  const readRemainingItems = async (): Promise<void> => {
    for (const index of unread) {
      const info = await getExecutionInfo(store, getItemRunId(jobId, index));
      if (isOpen(info)) continue;
      const outcome = info ? await readItemOutcome(store, info, signal) : createExternalFailureOutcome("deleted");
      outcomes.push(toItemOutcome(index, outcome));
    }
  };
  await Promise.all(Array.from({ length: CONCURRENT_READS }, readRemainingItems));
  return outcomes;
}

/** Reads the closed execution `info`, not the latest: a retry of it may be waiting for a slot that this poll must free. */
async function readItemOutcome(store: Store, info: ExecutionInfo, signal: AbortSignal): Promise<RunOutcome> {
  const outcome = await waitForRunOutcome(store, toExecution(info), signal);
  const [entry] = outcome.events;
  if (outcome.unreported || entry.type !== "run.completed") return outcome;
  const countedUsage = (await findItemLink(store, toExecution(info)))?.countedUsage;
  return { ...outcome, unreported: countedUsage && subtractUsage(entry.usage, countedUsage) };
}
