// Reports a job's progress on stderr, so that stdout can be piped.
import { setTimeout as sleep } from "node:timers/promises";
import type { Job, JobProgress, JobSummary } from "../../client/index.js";
import { formatDollars, formatElapsed, formatNumber } from "../../protocol/format.js";
import { joinWithSeparator } from "../format.js";
import { formatInDoubtCount } from "../format-in-doubt.js";
import { printStderr } from "../output.js";

const MAX_BAR_WIDTH = 20;
const RATE_WINDOW_MS = 60_000;
const LOG_INTERVAL_MS = 10_000;

const countEndedItems = ({ completed, failed, skipped }: JobProgress): number => completed + failed + skipped;

export const formatProgressFraction = (progress: JobProgress): string =>
  `${formatNumber(countEndedItems(progress))}/${formatNumber(progress.total)}`;

export const formatStatusCounts = (progress: JobProgress, statuses: (keyof JobProgress)[]): string =>
  joinWithSeparator(...statuses.map((status) => progress[status] > 0 && `${formatNumber(progress[status])} ${status}`));

interface ProgressCallbacks {
  onFirstWaitingItem(): void;
  getInDoubtCount(): number;
}

/**
 * Draws a progress bar on a terminal, or otherwise logs a line every `LOG_INTERVAL_MS`, until `stopSignal` aborts.
 * Calls `onFirstWaitingItem` the first time that an item is waiting.
 */
export async function showProgress(
  job: Job,
  stopSignal: AbortSignal,
  { onFirstWaitingItem, getInDoubtCount }: ProgressCallbacks,
): Promise<void> {
  const isInteractive = process.stderr.isTTY && process.env.TERM !== "dumb";
  const eraseLine = (): unknown => isInteractive && process.stderr.write("\r\x1b[K");
  let samples: ProgressSample[] = [];
  let [loggedAt, hasReportedWaiting] = [Date.now(), false];
  let loggedCounts = "";
  while (!stopSignal.aborted) {
    // While the server is unreachable, keep the last progress on screen.
    const summary = await job.describe().catch(() => undefined);
    if (summary) {
      const latest = { at: Date.now(), endedCount: countEndedItems(summary.progress) };
      samples = [...samples.filter(({ at }) => at > latest.at - RATE_WINDOW_MS), latest];
      const line = joinWithSeparator(
        formatProgressLine(summary, samples[0] ?? latest, latest),
        formatInDoubtCount(getInDoubtCount()),
      );
      eraseLine();
      if (summary.progress.waiting > 0 && !hasReportedWaiting) onFirstWaitingItem();
      hasReportedWaiting ||= summary.progress.waiting > 0;
      // A job can wait for days, so it is logged only when its counts change.
      const counts = JSON.stringify([summary.progress, getInDoubtCount()]);
      const shouldLog = summary.status === "running" || (summary.status === "waiting" && counts !== loggedCounts);
      // Stay within the terminal width, because a wrapped line cannot be erased.
      if (isInteractive)
        process.stderr.write(prependProgressBar(summary.progress, line, (process.stderr.columns || 80) - 1));
      else if (latest.at > loggedAt + LOG_INTERVAL_MS && shouldLog) {
        printStderr(line);
        [loggedAt, loggedCounts] = [latest.at, counts];
      }
    }
    await sleep(isInteractive ? 500 : 2000, undefined, { signal: stopSignal }).catch(() => {});
  }
  eraseLine();
}

interface ProgressSample {
  at: number;
  endedCount: number;
}

function formatProgressLine({ progress, usage }: JobSummary, oldest: ProgressSample, latest: ProgressSample): string {
  const rate = ((latest.endedCount - oldest.endedCount) / (latest.at - oldest.at)) * 1000;
  const remainingCount = progress.pending + progress.running;
  return joinWithSeparator(
    formatProgressFraction(progress),
    rate > 0 && (rate < 1 ? `${(rate * 60).toFixed(1)}/min` : `${rate.toFixed(1)}/s`),
    usage.usd === undefined
      ? `${formatNumber(usage.inputTokens + usage.outputTokens)} tokens`
      : formatDollars(usage.usd),
    rate > 0 && remainingCount > 0 && `${formatElapsed(Math.max(1000, (remainingCount / rate) * 1000))} left`,
    formatStatusCounts(progress, ["failed", "waiting"]),
  );
}

function prependProgressBar(progress: JobProgress, line: string, columns: number): string {
  const width = Math.max(5, Math.min(MAX_BAR_WIDTH, columns - line.length - 1));
  const filledWidth = Math.floor((width * countEndedItems(progress)) / Math.max(1, progress.total));
  return `${"█".repeat(filledWidth).padEnd(width, "░")} ${line}`.slice(0, columns);
}
