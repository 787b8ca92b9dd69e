// Parses a model's JSON without rounding a number, which could make a tool act on another id or amount.
import { truncateWithEllipsis } from "../../protocol/content.js";

/** A decimal with at most this many significant digits survives the conversion to a double. */
const EXACT_DIGITS = 15;
/** This many significant digits identify any double. `%.17g` prints them. */
const ROUND_TRIP_DIGITS = 17;

export interface ExactJson {
  /** An inexact number is kept as a string of its digits. */
  value: unknown;
  /** Describes the first inexact number to the model. */
  problem?: string;
}

/** Returns `undefined` if `text` is not JSON. With `isReserialized`, its numbers may have been rounded already. */
export function parseExactJson(text: string, isReserialized = false): ExactJson | undefined {
  let problem: string | undefined;
  const reviveValue = (key: string, value: unknown, { source = "" }: { source?: string } = {}): unknown => {
    if (typeof value !== "number" || isExact(value, source, isReserialized)) return value;
    const mayBeRounded = isReserialized || String(value) === source;
    problem ??=
      `The number ${truncateWithEllipsis(source, 100)}${key && ` at ${JSON.stringify(truncateWithEllipsis(key, 100))}`} cannot be passed exactly as a JSON number. ` +
      (mayBeRounded ? "These digits may already be rounded, so do not copy them from here. " : "") +
      "Send its original digits as a string if the schema allows one. Never round an id or an amount: say that it cannot be passed. " +
      `Round any other number to ${EXACT_DIGITS} significant digits.`;
    return source;
  };
  try {
    const value: unknown = JSON.parse(text, reviveValue);
    return { value, problem };
  } catch {
    return undefined;
  }
}

function isExact(value: number, source: string, isReserialized: boolean): boolean {
  const digits = getSignificantDigits(source);
  if (!Number.isFinite(value)) return false;
  if (!Number.isInteger(value)) {
    const maxDigits = isReserialized ? EXACT_DIGITS : ROUND_TRIP_DIGITS;
    if (digits.length > maxDigits) return false;
    // A double has several correct renderings: 0.1 and 0.10000000000000001 are the same one.
    return [String(value), value.toPrecision(digits.length)].map(getSignificantDigits).includes(digits);
  }
  if (digits !== getSignificantDigits(String(value))) return false;
  if (Number.isSafeInteger(value)) return true;
  // Beyond 2^53, a host may have rounded an integer to these digits. Only a magnitude such as 6.02e23 is trusted.
  return !isReserialized && /e/i.test(source) && digits.length <= EXACT_DIGITS;
}

const getSignificantDigits = (number: string): string =>
  /[1-9](\d*[1-9])?/.exec(number.replace(/e.*|\./gi, ""))?.[0] ?? "";
