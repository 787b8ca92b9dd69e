import type { Client, Job, JobFilter, JobSummary } from "../../client/index.js";
import { getItemRunId } from "../../protocol/job.js";
import { formatProgressFraction, formatStatusCounts } from "../batch/progress.js";
import { withClient } from "../connection.js";
import type { ConnectionFlags, JsonFlag } from "../flags.js";
import { formatLocalTime, formatUsage } from "../format.js";
import { formatInDoubtHint, formatStatusCell } from "../format-in-doubt.js";
import { printJson, printJsonLines, printLine, printStderr } from "../output.js";
import { type BudgetFlags, parseBudget } from "../parse-flags.js";
import { type ListFlags, printList } from "../print-list.js";
import { sanitizeToSingleLine } from "../sanitize.js";
import { printTable } from "../table.js";

type Flags = ConnectionFlags & JsonFlag;

export const listJobs = (flags: Flags & ListFlags & JobFilter): Promise<void> =>
  withClient(flags, (client) =>
    printList(readJobs(client, { agent: flags.agent, schedule: flags.schedule }), flags, "No jobs.", (jobs) => {
      printTable(
        ["id", "status", "started", "items", "of which", "usage"],
        jobs.map(({ id, status, startedAt, progress, usage, inDoubtCount }) => [
          id,
          formatStatusCell(status, inDoubtCount),
          formatLocalTime(startedAt),
          formatProgressFraction(progress),
          formatStatusCounts(progress, ["failed", "skipped"]),
          formatUsage(usage),
        ]),
      );
      if (jobs.some((job) => job.inDoubtCount)) printStderr(formatInDoubtHint(flags));
    }),
  );

/** Counts from the task queue's unresolved calls, which is cheaper than reading each job's results. */
async function* readJobs(client: Client, filter: JobFilter): AsyncGenerator<JobSummary & { inDoubtCount?: number }> {
  const rootRunIds = await Array.fromAsync(client.inDoubtCalls.list(), (call) => call.root?.runId ?? call.runId);
  for await (const job of client.jobs(filter)) {
    const isItemOfJob = (runId: string): boolean => runId === getItemRunId(job.id, Number(/\d+$/.exec(runId)?.[0]));
    yield { ...job, inDoubtCount: rootRunIds.filter(isItemOfJob).length || undefined };
  }
}

export const printJobResults = (id: string, flags: Flags & { follow?: boolean }): Promise<void> =>
  withClient(flags, async (client) => {
    await printJsonLines(client.job(id).results({ follow: flags.follow === true }));
  });

export const retryJob = (id: string, flags: Flags & BudgetFlags): Promise<void> =>
  updateJob(id, flags, (job) => job.retryFailed({ budget: parseBudget(flags) }), "A worker will retry");

export const cancelJob = (id: string, flags: Flags): Promise<void> =>
  updateJob(id, flags, (job) => job.cancel(), "A worker will cancel");

function updateJob(
  id: string,
  flags: Flags,
  sendRequest: (job: Job) => Promise<void>,
  pendingLabel: string,
): Promise<void> {
  return withClient(flags, async (client) => {
    const job = client.job(id);
    await sendRequest(job);
    const summary = await job.describe();
    if (flags.json) printJson(summary);
    else
      printLine(
        sanitizeToSingleLine(
          summary.endedAt ? `Job ${id} has ended: ${summary.status}.` : `${pendingLabel} job ${id}.`,
        ),
      );
  });
}
