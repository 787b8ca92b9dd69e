import { isObject, type Json, truncateWithEllipsis } from "../../../protocol/content.js";
import { formatElapsed } from "../../../protocol/format.js";

export function formatRelativeTime(at: string, now: number): string {
  const millis = now - Date.parse(at);
  if (millis < -5000) return `in ${formatElapsed(-millis)}`;
  return millis < 60_000 ? "just now" : `${formatElapsed(millis)} ago`;
}

const dateTimeFormat = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" });
export const formatDateTime = (at: string): string => dateTimeFormat.format(new Date(at));

/** Converts `issue_refund` to "Issue refund", and `orderId` to "Order id". */
export function humanizeIdentifier(name: string): string {
  const words = name.replace(/([a-z\d])([A-Z][a-z])/g, (_, a, b) => `${a} ${b.toLowerCase()}`).replace(/[_-]+/g, " ");
  return words.charAt(0).toUpperCase() + words.slice(1);
}

/** Replaces characters that hide or reorder text with their code points, to prevent spoofing of displayed values. */
export const escapeInvisibleCharacters = (text: string): string =>
  text.replace(
    /[^\P{Cc}\n\r\t]|[\u00ad\u061c\u200b\u200e\u200f\u202a-\u202e\u2060-\u2069\ufeff\u{e0000}-\u{e007f}]/gu,
    (character) => `‹U+${character.codePointAt(0)?.toString(16).toUpperCase().padStart(4, "0")}›`,
  );

export const toDisplayString = (value: unknown): string => (typeof value === "string" ? value : JSON.stringify(value));

/** Formats `args` on one line. If `includeStringKeys` is false, string values appear without their keys. */
export function formatArgumentsPreview(args: Json, includeStringKeys = true): string {
  const parts =
    isObject(args) &&
    Object.entries(args).map(([name, value]) =>
      includeStringKeys || typeof value !== "string" ? `${name}: ${toDisplayString(value)}` : value,
    );
  return escapeInvisibleCharacters(truncateWithEllipsis(parts ? parts.join(" · ") : toDisplayString(args), 200));
}
