// A cron expression, as the calendars that Temporal takes.
import { type CalendarSpec, DAYS_OF_WEEK, MONTHS } from "@temporalio/client";
import { getErrorMessage, PerdureError } from "../protocol/errors.js";

const HOUR_NANOSECONDS = 3.6e12;
/** How far ahead DST transitions are compiled into a schedule. */
const HORIZON_YEARS = 25;

export interface Cron {
  calendars: CalendarSpec[];
  /** The expression lists specific hours, so a DST transition must neither drop nor repeat a start. */
  fixedHours: boolean;
}

interface Days {
  dayOfMonth: number[];
  dayOfWeek: number[];
}

export function toTimezone(timezone: string): string {
  try {
    const { timeZone } = new Intl.DateTimeFormat("en", { timeZone: timezone }).resolvedOptions();
    if (/^[a-z]/i.test(timeZone)) return timeZone;
  } catch {}
  const fix = 'Give an IANA name, such as "Europe/Paris" or "America/New_York".';
  throw new PerdureError("invalid", `${JSON.stringify(timezone)} is not a time zone. ${fix}`);
}

export async function compileCron(cron: string, timezone: string): Promise<Cron> {
  const { minute, hour, month, days } = await parseCron(cron);
  const calendars: CalendarSpec[] = days.map(({ dayOfMonth, dayOfWeek }) => ({
    minute,
    hour,
    dayOfMonth,
    month: MONTHS.filter((_, index) => month.includes(index + 1)),
    dayOfWeek: DAYS_OF_WEEK.filter((_, day) => dayOfWeek.includes(day)),
  }));
  const fixedHours = hour.length < 24;
  // The server drops a start whose local time DST skips, so add a start one hour later.
  for (const skipped of fixedHours ? getSkippedHours(timezone) : []) {
    const matchesDay = ({ dayOfMonth, dayOfWeek }: Days): boolean =>
      dayOfMonth.includes(skipped.day) && dayOfWeek.includes(skipped.dayOfWeek % 7);
    if (!hour.includes(skipped.hour) || !month.includes(skipped.month) || !days.some(matchesDay)) continue;
    const later = skipped.add({ hours: 1 });
    calendars.push({
      year: later.year,
      month: MONTHS[later.month - 1],
      dayOfMonth: later.day,
      hour: later.hour,
      minute,
    });
  }
  return { calendars, fixedHours };
}

async function parseCron(cron: string): Promise<{ minute: number[]; hour: number[]; month: number[]; days: Days[] }> {
  const rejectCron = (reason: string): never => {
    const form = 'It takes minute, hour, day of month, month and day of week: "0 2 * * *" is 02:00 every day.';
    throw new PerdureError("invalid", `${JSON.stringify(cron)} is not a usable cron expression: ${reason}. ${form}`);
  };
  const parts = String(cron).trim().split(/\s+/);
  if (parts.length !== 5 && !/^@(hour|dai|week|month|year)ly$/.test(cron)) rejectCron("it needs 5 fields");
  if (/[#LWH]/.test(cron.replace(/[a-z]{3}/gi, ""))) rejectCron("L, W, H and # are not supported");
  // Loaded late: it brings a date library, and most processes never set a schedule.
  const { CronExpressionParser } = await import("cron-parser");
  try {
    const { fields } = CronExpressionParser.parse(cron);
    const getValues = (name: "minute" | "hour" | "month" | keyof Days): number[] => fields[name].values.map(Number);
    const named = { dayOfMonth: getValues("dayOfMonth"), dayOfWeek: getValues("dayOfWeek").map((day) => day % 7) };
    const createRange = (last: number): number[] => Array.from({ length: last }, (_, index) => index + 1);
    // As in cron, and unlike in Temporal, a day that matches either field counts when both are given.
    const either = [
      { ...named, dayOfWeek: [0, ...createRange(6)] },
      { ...named, dayOfMonth: createRange(31) },
    ];
    const days = fields.dayOfMonth.isWildcard || fields.dayOfWeek.isWildcard ? [named] : either;
    return { minute: getValues("minute"), hour: getValues("hour"), month: getValues("month"), days };
  } catch (error) {
    return rejectCron(getErrorMessage(error).replace(/^(Constraint|Validation) error, /, ""));
  }
}

/** The local hours that the zone will skip when DST begins. */
function* getSkippedHours(timezone: string): Generator<Temporal.PlainDateTime> {
  const now = Temporal.Now.zonedDateTimeISO(timezone);
  let transition = now.getTimeZoneTransition("next");
  while (transition && transition.year <= now.year + HORIZON_YEARS) {
    const shift = transition.offsetNanoseconds - transition.subtract({ seconds: 1 }).offsetNanoseconds;
    if (shift === HOUR_NANOSECONDS) yield transition.toPlainDateTime().subtract({ hours: 1 });
    transition = transition.getTimeZoneTransition("next");
  }
}
