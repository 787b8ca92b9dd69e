// Number, size and duration formats shared by the command line, the console and error messages.

const numberFormat = new Intl.NumberFormat("en");

export const formatNumber = (value: number): string => numberFormat.format(value);

export const formatCount = (count: number, noun: string): string =>
  `${formatNumber(count)} ${noun}${count === 1 ? "" : "s"}`;

export const formatDollars = (usd: number): string => `$${usd.toFixed(usd < 1 ? 4 : 2)}`;

export const formatBytes = (bytes: number): string =>
  bytes >= 2 ** 20 ? `${Number((bytes / 2 ** 20).toFixed(1))} MB` : `${Math.ceil(bytes / 1024)} KB`;

const TIME_UNITS = [
  ["days", 86_400_000],
  ["h", 3_600_000],
  ["min", 60_000],
  ["s", 1000],
] as const;

/** A rounded duration in its largest unit. Days and hours start at about two, because "36 h" is more precise than "2 days". */
export function formatElapsed(millis: number): string {
  const [unit, size] = TIME_UNITS.find(([, size]) => millis >= (size > 60_000 ? 1.98 : 1) * size) ?? ["ms", 1];
  const amount = Math.max(0, millis / size);
  return `${unit === "s" && amount < 10 ? Number(amount.toFixed(1)) : Math.round(amount)} ${unit}`;
}
