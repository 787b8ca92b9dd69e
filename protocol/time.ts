import ms from "ms";
import { PerdureError } from "./errors.js";

/** Milliseconds, or a string such as `"30s"` or `"3 days"`. */
export type Duration = number | string;

const CENTURY = ms("100 years");

export function toMillis(duration: Duration, label: string): number {
  const millis = typeof duration === "string" && duration.trim() ? ms(duration.trim() as ms.StringValue) : duration;
  if (typeof millis === "number" && millis > 0 && millis <= CENTURY) return Math.ceil(millis);
  throw new PerdureError(
    "invalid",
    `${label} is ${JSON.stringify(duration)}. Give milliseconds above 0, or a string such as "30s" or "3 days".`,
  );
}

export const formatDuration = (millis: number): string => ms(millis, { long: true });

export const toTimestamp = (millis: number = Date.now()): string => new Date(millis).toISOString();

/** Exponential backoff: `initialDelay` after attempt 1, doubling up to `maxDelay`. */
export const getBackoffDelay = (attempt: number, initialDelay: number, maxDelay: number): number =>
  Math.min(maxDelay, initialDelay * 2 ** (attempt - 1));

/** A date, an ISO 8601 string, or a duration before now. */
export type Moment = Date | Duration;

export function toMoment(moment: Moment, label: string): string {
  const isDate = moment instanceof Date || /^\d{4}-\d\d-\d\d/.test(String(moment));
  const ago = typeof moment === "string" && moment.trim() ? ms(moment.trim() as ms.StringValue) : moment;
  const date = new Date(isDate ? moment : Date.now() - Number(ago || Number.NaN));
  if (date.getTime() >= 0) return date.toISOString();
  throw new PerdureError(
    "invalid",
    `${label} is ${JSON.stringify(moment)}. Give a date such as "2027-01-31", or how long ago, such as "2 days".`,
  );
}
