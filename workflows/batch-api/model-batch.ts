import { ActivityFailure, CancellationScope, isCancellation, log, sleep } from "@temporalio/workflow";
import type { ModelBatchInput, ProviderBatch, SubmissionPeriod } from "../../protocol/batch-api.js";
import { assertSupportedFormat } from "../../protocol/format-version.js";
import { getBackoffDelay } from "../../protocol/time.js";
import { modelBatchActivities as activities, findModelBatchOnce, retryingActivities } from "../activities.js";
import { Clock } from "../clock.js";
import { hasPassed } from "../suspension/suspension.js";

/** Submissions that had an unknown outcome, and that the provider turned out not to have. */
const MAX_LOST_SUBMISSIONS = 3;

/** Each submission adds the whole input to history, so the interval between retries grows with the time to the deadline. */
const MAX_SLOW_RETRIES = 40;

/** Submits one batch to a provider, waits for it, and replies to each of its items, with or without an answer. */
export function perdureModelBatch(input: ModelBatchInput): Promise<void> {
  assertSupportedFormat(input);
  const root = CancellationScope.current();
  return CancellationScope.nonCancellable(async () => {
    // Cancelled at the deadline, or when no item needs the batch.
    const waiting = new CancellationScope();
    root.cancelRequested.catch(() => waiting.cancel());
    const clock = new Clock();
    clock.onAdvance(() => clock.now >= input.deadline && waiting.cancel());
    let batch: ProviderBatch | undefined;
    if (!hasPassed(input.deadline)) {
      void sleep(input.deadline - Date.now()).then(() => waiting.cancel());
      batch = await submitBatch(input, waiting);
    }
    if (!(batch && (await collectBatch(input, batch, waiting, root))))
      await retryingActivities.releaseModelBatch(input);
  });
}

/** Resolves with `undefined` if an activity fails or the scope is cancelled. */
const ignoreFailure = <T>(operation: Promise<T>): Promise<T | undefined> =>
  operation.catch((error: unknown) => {
    if (error instanceof ActivityFailure || isCancellation(error)) return undefined;
    throw error;
  });

/** A submission is a paid write with no idempotency key, so it is repeated only if the provider does not have it. */
async function submitBatch(input: ModelBatchInput, waiting: CancellationScope): Promise<ProviderBatch | undefined> {
  const maxDelayMs = Math.max(10 * 60_000, Math.ceil((input.deadline - Date.now()) / MAX_SLOW_RETRIES));
  for (let attempt = 1, lostCount = 0; !waiting.consideredCancelled && lostCount < MAX_LOST_SUBMISSIONS; attempt++) {
    const start = Date.now();
    const submission = (await ignoreFailure(activities.submitModelBatch(input))) ?? "unknown";
    if (typeof submission === "object") return submission;
    if (submission === "refused") return undefined;
    if (submission === "retry") {
      await ignoreFailure(waiting.run(() => sleep(getBackoffDelay(attempt, 1000, maxDelayMs))));
      continue;
    }
    const period: SubmissionPeriod = [start, Date.now()];
    const found =
      (await ignoreFailure(waiting.run(() => activities.findModelBatch(input, period)))) ??
      // The batch may have ended since the last poll.
      (await ignoreFailure(findModelBatchOnce(input, period)));
    if (typeof found === "object") return found;
    if (found !== "absent") {
      log.warn(`Job "${input.jobId}" could not identify a batch that it may have submitted, and has not cancelled it.`);
      return undefined;
    }
    lostCount++;
  }
  return undefined;
}

/** Resolves with whether every item has had its reply. */
async function collectBatch(
  input: ModelBatchInput,
  batch: ProviderBatch,
  waiting: CancellationScope,
  root: CancellationScope,
): Promise<boolean> {
  if (!(await ignoreFailure(waiting.run(() => activities.waitForModelBatch(input.agent, batch))))) {
    // The job cancels this workflow only if no item needs it, and then waits for it to close.
    const needsResults = !root.consideredCancelled;
    const hasSucceeded = await ignoreFailure(activities.cancelModelBatch(input.agent, batch, needsResults));
    if (!(hasSucceeded && needsResults)) return false;
  }
  return Boolean(await ignoreFailure(activities.deliverModelBatch(input, batch)));
}
