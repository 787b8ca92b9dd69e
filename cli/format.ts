// Formats for times, usage and run statuses that the commands share.

import type { Usage } from "../protocol/budget.js";
import type { CallRef } from "../protocol/claim.js";
import { formatCount, formatDollars, formatElapsed } from "../protocol/format.js";
import type { RunStatus } from "../protocol/run.js";
import type { Style } from "./output.js";

export const statusStyles: Record<RunStatus, Style> = {
  running: "cyan",
  waiting: "yellow",
  paused: "yellow",
  completed: "green",
  failed: "red",
  cancelled: "dim",
};

/** Formats as 2027-01-31 14:05:09. Uses `Date` because `Temporal.Now` ignores a POSIX `TZ` such as `JST-9`. */
export function formatLocalTime(timestamp: string): string {
  const date = new Date(timestamp);
  return new Date(date.getTime() - date.getTimezoneOffset() * 60_000).toISOString().slice(0, 19).replace("T", " ");
}

export const formatTimeBetween = (from: string, to?: string): string =>
  formatElapsed((to ? Date.parse(to) : Date.now()) - Date.parse(from));

/** Joins the non-empty `parts` with a middle dot. */
export const joinWithSeparator = (...parts: (string | false | undefined)[]): string =>
  parts.filter(Boolean).join(" · ");

export const formatUsage = ({ turns, inputTokens, outputTokens, usd }: Usage): string =>
  joinWithSeparator(
    formatCount(turns, "turn"),
    inputTokens + outputTokens > 0 && formatCount(inputTokens + outputTokens, "token"),
    usd !== undefined && formatDollars(usd),
  );

export const formatCallRef = ({ runId, callId }: CallRef): string => `${callId} of run ${runId}`;
