import { type CompensationProgress, getCompensationProgress } from "../protocol/compensation.js";
import type { User } from "../protocol/content.js";
import { CANCELLATION, PerdureError, RunError } from "../protocol/errors.js";
import type { Entry } from "../protocol/events.js";
import { toUser } from "../protocol/input.js";
import { assertKnownOptions, listOptionNames } from "../protocol/options.js";
import { getSeed, type RunStatus } from "../protocol/run.js";
import {
  continueCompensation,
  findCompensation,
  formatCompensatedMessage,
  getCompensationId,
  readRunTree,
  startCompensation,
} from "../store/compensation.js";
import { readJournal, readRunStart, waitForRunOutcome } from "../store/journal.js";
import { type ExecutionInfo, getRunInfo, isOpen, toExecution, toRunSummary } from "../store/runs.js";
import type { Store } from "../store/store.js";

export interface CompensateOptions {
  /** For the audit trail. */
  user?: User;
  /** With `false`, resolves once the compensation has begun, even with no worker. */
  wait?: boolean;
  /** Ends the wait. The compensation continues. */
  signal?: AbortSignal;
}

/** The undoing of a run's calls. It is a run of its own, which has the events. */
export interface Compensation extends CompensationProgress {
  runId: string;
  /** "waiting": for an in-doubt call to be resolved. */
  status: RunStatus;
}

const COMPENSATE_OPTIONS = listOptionNames<CompensateOptions>({ user: true, wait: true, signal: true });

export async function compensateRun(store: Store, id: string, options: CompensateOptions): Promise<Compensation> {
  assertKnownOptions(options, COMPENSATE_OPTIONS, "compensate()");
  const compensationId = await beginCompensation(
    store,
    id,
    options.user === undefined ? undefined : toUser(options.user),
  );
  if (options.wait !== false) {
    const [end] = (await waitForRunOutcome(store, { id: compensationId }, options.signal)).events;
    if (end.type !== "run.completed")
      throw new RunError(compensationId, end.type === "run.failed" ? end.error : CANCELLATION);
  }
  return describeCompensation(store, await getRunInfo(store, compensationId));
}

/** Starts the run's compensation, or continues one that has stopped. Resolves with its id. */
async function beginCompensation(store: Store, id: string, user?: User): Promise<string> {
  const info = await getRunInfo(store, id);
  const { input, execution } = await readRunStart(store, toExecution(info));
  if (input.compensation) return beginCompensation(store, input.compensation.runId, user);
  const seed = getSeed(input, execution);
  const existing = await findCompensation(store, id, seed);
  if (existing) {
    if (!isOpen(existing) && toRunSummary(existing).status !== "completed")
      await continueCompensation(store, existing, user);
    return getCompensationId(id, seed);
  }
  if (input.lineage)
    throw new PerdureError(
      "conflict",
      `Run "${id}" is a sub-agent. Compensate its root, "${input.lineage.root.runId}".`,
    );
  if (isOpen(info))
    throw new PerdureError(
      "conflict",
      `Run "${id}" has not ended, so it cannot be compensated. Cancel it, or wait for its result.`,
    );
  // Refuses before the compensation begins, so that the run can still be retried.
  await readRunTree(store, id, seed);
  await startCompensation(store, id, "requested", user);
  return getCompensationId(id, seed);
}

/** A retry would go on from steps that have been undone. */
export async function assertNotCompensated(store: Store, id: string): Promise<void> {
  const { input, execution } = await readRunStart(store, { id });
  if (input.compensation)
    throw new PerdureError(
      "conflict",
      `Run "${id}" is a compensation. Continue it with compensate() on run "${input.compensation.runId}".`,
    );
  if (await findCompensation(store, id, getSeed(input, execution)))
    throw new PerdureError("conflict", formatCompensatedMessage(id));
}

export async function describeCompensation(store: Store, info: ExecutionInfo): Promise<Compensation> {
  const { id: runId, status } = toRunSummary(info);
  const { input } = await readRunStart(store, toExecution(info));
  const entries: Entry[] = [];
  for await (const page of readJournal(store, runId)) entries.push(...page.entries.map(({ entry }) => entry));
  const { error, ...progress } = getCompensationProgress(entries, input);
  return { runId, status, ...progress, error: status === "failed" ? error : undefined };
}
