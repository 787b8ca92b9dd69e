import { condition, sleep } from "@temporalio/workflow";
import { retryingActivities } from "../activities.js";
import type { JobScheduler } from "./job-scheduler.js";

const POLL_TIMEOUT_MS = 10_000;
const WAITING_ITEMS_PER_POLL = 1000;

/** Temporal reports a child's end only to the execution that started it, so later executions must poll. */
export function pollDetachedItems(job: JobScheduler): void {
  void pollRunningItems(job);
  void pollWaitingItems(job);
}

async function pollRunningItems(job: JobScheduler): Promise<never> {
  // An item that is expected to rejoin may already have done so and ended, or may be terminated first.
  const getDetachedIndexes = (): number[] =>
    [...job.running.union(new Set(job.state.rejoining))].filter((index) => !job.children.has(index));
  for (;;) {
    await condition(() => getDetachedIndexes().length > 0);
    const endItem = job.beginPoll();
    for (const outcome of await retryingActivities.pollItems(getDetachedIndexes(), POLL_TIMEOUT_MS)) endItem(outcome);
  }
}

/** A waiting item reports when it resumes, but not when it is terminated. */
async function pollWaitingItems(job: JobScheduler): Promise<never> {
  for (let start = 0; ; start += WAITING_ITEMS_PER_POLL) {
    await condition(() => job.waiting.size > 0);
    await sleep("1 hour");
    if (start >= job.waiting.size) start = 0;
    const endItem = job.beginPoll();
    const indexes = [...job.waiting].slice(start, start + WAITING_ITEMS_PER_POLL);
    for (const outcome of await retryingActivities.pollItems(indexes, 0)) endItem(outcome);
  }
}
