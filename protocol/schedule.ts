// What a schedule starts, and when.
import type { JobState } from "./job.js";
import type { RunInput } from "./run.js";

export type Work = { run: RunInput } | { job: JobState };

export type ScheduledWork = Work & {
  scheduleId: string;
  /** Set if each local time must start only once, also when DST ends. `tag` distinguishes task queues in ids. */
  once?: { timezone: string; tag: string };
};

/** The first instant that has the same local time as `time`. It differs only in the hour that repeats when DST ends. */
export function getFirstOccurrence({ once }: ScheduledWork, time: number): number {
  if (!once) return time;
  const zoned = Temporal.Instant.fromEpochMilliseconds(time).toZonedDateTimeISO(once.timezone);
  return zoned.toPlainDateTime().toZonedDateTime(once.timezone, { disambiguation: "earlier" }).epochMilliseconds;
}
