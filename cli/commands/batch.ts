import { createHash } from "node:crypto";
import type { BatchItem, Job, JobSummary } from "../../client/index.js";
import { ignoreNotFound } from "../../client/run-tree-events.js";
import { formatCount, formatNumber } from "../../protocol/format.js";
import { isJsonEqual, toCanonicalJson } from "../../protocol/json.js";
import type { Priority } from "../../protocol/priority.js";
import { resolveSettings } from "../../store/settings.js";
import { loadAppDefinitions, selectAgent } from "../app.js";
import { assertNoDuplicateRows } from "../batch/duplicate-rows.js";
import { formatProgressFraction, formatStatusCounts, showProgress } from "../batch/progress.js";
import { type OutputFlags, validateOutputPath, writeResults } from "../batch/results.js";
import { type ReadFlags, type RowFile, readRows } from "../batch/rows.js";
import { Spool } from "../batch/spool.js";
import { toConnectionOptions, warnIfNoWorker, withClient } from "../connection.js";
import { createInterruptSignal, createUsageError, exitCodes } from "../exit.js";
import type { ConnectionFlags } from "../flags.js";
import { formatUsage, joinWithSeparator } from "../format.js";
import { formatInDoubtCount, formatInDoubtWarning } from "../format-in-doubt.js";
import { createInProcessWorker, shutDownWorker } from "../in-process-worker.js";
import { printStderr } from "../output.js";
import { type ActorFlags, type BudgetFlags, parseBudget, parseDuration, readActor } from "../parse-flags.js";
import { sanitizeToSingleLine } from "../sanitize.js";
import { formatCommandLine } from "../suggested-commands.js";

interface BatchFlags extends ConnectionFlags, ReadFlags, OutputFlags, ActorFlags, BudgetFlags {
  agent?: string;
  concurrency?: number;
  priority?: Priority;
  batchApi?: true | string;
  id?: string;
  retry?: boolean;
  worker: boolean;
}

export async function runBatch(appPath: string, path: string, flags: BatchFlags): Promise<number> {
  validateOutputPath(flags, path);
  const [file, actor, budget] = [await readRows(path, flags), await readActor(flags), parseBudget(flags)];
  const batchApi =
    typeof flags.batchApi === "string" ? { deadline: parseDuration(flags.batchApi, "--batch-api") } : flags.batchApi;
  const definitions = await loadAppDefinitions(appPath);
  const agent = selectAgent(definitions, flags.agent);
  const spool = new Spool(file.rowCount);
  if (file.rowCount === 0) {
    printStderr(`${sanitizeToSingleLine(path)} has no rows, so nothing was started.`);
    await writeResults(file, spool, flags);
    return exitCodes.ok;
  }
  const stopSignal = createInterruptSignal();
  return withClient(flags, async (client) => {
    // The id is derived from the job's content, so that repeating the command resumes the job instead of duplicating
    // it.
    const jobIdentity = toCanonicalJson([
      file.fingerprint,
      actor,
      resolveSettings(toConnectionOptions(flags)).taskQueue,
    ]);
    const id = flags.id ?? `${agent.name}-${createHash("sha256").update(jobIdentity).digest("hex").slice(0, 16)}`;
    printStderr(
      sanitizeToSingleLine(
        `Job ${id}: ${formatCount(file.rowCount, "row")} of ${file.columns.slice(0, 20).join(", ")}`,
      ),
    );
    const existingJob = await client.job(id).describe().catch(ignoreNotFound);
    if (!existingJob && !flags.id) await assertNoDuplicateRows(client, agent.name, file, actor);
    const worker = flags.worker ? await createInProcessWorker(client, definitions, flags) : undefined;
    try {
      const { concurrency, priority } = flags;
      const job = await client.batch(agent as never, toBatchItems(file, actor, stopSignal), {
        id,
        concurrency,
        priority,
        batchApi,
        budget,
      });
      if (existingJob) await resumeJob(job, existingJob, flags);
      if (!worker && !(await job.describe()).endedAt) await warnIfNoWorker(client, flags);
      const collection = collectResults(job, spool, flags, stopSignal);
      // Race the worker, so that its failure rejects instead of hanging.
      await Promise.race([collection, worker?.run().then(() => collection) ?? collection]);
      await refreshInDoubtCalls(job, spool);
      await writeResults(file, spool, flags);
      return printJobSummary(await job.describe(), spool, flags);
    } catch (error) {
      if (!stopSignal.aborted) throw error;
      printStderr("Interrupted; any other worker continues the job. Rerun this command to resume it. To cancel it:");
      printStderr(`  ${formatCommandLine(flags, "jobs cancel", id)}`);
      return exitCodes.interrupted;
    } finally {
      const inDoubtCalls = spool.getInDoubtResults().flatMap((result) => result.inDoubtCalls ?? []);
      if (inDoubtCalls.length > 0) printStderr(`\n${formatInDoubtWarning(flags, inDoubtCalls)}`);
      await shutDownWorker(worker);
    }
  });
}

async function* toBatchItems(
  file: RowFile,
  actor: Omit<BatchItem, "input">,
  stopSignal: AbortSignal,
): AsyncGenerator<BatchItem> {
  for await (const { key, input } of file.rows()) {
    stopSignal.throwIfAborted();
    yield { key, input, ...actor };
  }
}

async function resumeJob(job: Job, existingJob: JobSummary, flags: BatchFlags): Promise<void> {
  const budget = parseBudget(flags);
  const hasEnded = existingJob.endedAt !== undefined && !flags.retry;
  if (!hasEnded && !flags.retry && !isJsonEqual({ ...existingJob.budget, ...budget }, existingJob.budget)) {
    throw createUsageError(
      "The job was started with a different budget. To change it and retry failed rows, add --retry.",
    );
  }
  if (hasEnded)
    return printStderr(
      "The job has already ended; these are its results. A new --id would run the rows again, and repeat their writes.",
    );
  printStderr(`Resuming the job at ${formatProgressFraction(existingJob.progress)}.`);
  if (flags.retry) await job.retryFailed({ budget });
  if (flags.concurrency) await job.setConcurrency(flags.concurrency);
}

async function collectResults(job: Job, spool: Spool, flags: BatchFlags, signal: AbortSignal): Promise<void> {
  const progressController = new AbortController();
  const waitingNotice = [
    flags.batchApi
      ? "Some rows are waiting, for the provider's batch or for a person, an event or a time. To list all but the first kind:"
      : "Some rows are waiting for a person, an event or a time. To list their runs, and what a person must decide:",
    formatCommandLine(flags, "runs", undefined, { status: "waiting" }),
    formatCommandLine(flags, "approvals"),
    formatCommandLine(flags, "in-doubt"),
  ];
  const progressDisplay = showProgress(job, progressController.signal, {
    onFirstWaitingItem: () => printStderr(waitingNotice.join("\n  ")),
    getInDoubtCount: () => spool.inDoubtCount,
  });
  try {
    for await (const result of job.results({ signal })) spool.put(result);
  } finally {
    progressController.abort();
    await progressDisplay;
  }
}

/** A row's call may have been resolved between the end of the row and the end of the job. */
async function refreshInDoubtCalls(job: Job, spool: Spool): Promise<void> {
  if (spool.inDoubtCount === 0) return;
  for await (const result of job.results({ follow: false }))
    if (spool.get(result.index)?.inDoubtCalls) spool.put(result);
}

/** Returns the exit code. */
function printJobSummary({ status, progress, usage, error }: JobSummary, spool: Spool, { out }: BatchFlags): number {
  const outcomes = joinWithSeparator(
    formatStatusCounts(progress, ["completed", "failed", "skipped"]),
    formatInDoubtCount(spool.inDoubtCount),
    spool.notAppliedRowCount > 0 && `${formatNumber(spool.notAppliedRowCount)} with a call that was not applied`,
  );
  printStderr(sanitizeToSingleLine(joinWithSeparator(outcomes, formatUsage(usage), out && `results in ${out}`)));
  if (error) printStderr(`error: ${sanitizeToSingleLine(error.message)}`);
  if (progress.completed === progress.total) return exitCodes.ok;
  if (status === "cancelled") {
    printStderr("The job was cancelled. Its cancelled rows stay cancelled; --retry runs only failed and skipped ones.");
    return exitCodes.cancelled;
  }
  printStderr("To retry the remaining rows from their last step, rerun this command with --retry.");
  return exitCodes.failed;
}
