import { isObject, type Json } from "./content.js";

/** The return type of `toJson` for a value of type `T`. */
export type Stored<T> = unknown extends T
  ? T
  : T extends Json | undefined
    ? T
    : T extends bigint
      ? string
      : T extends { toJSON(): infer Plain }
        ? Plain
        : T extends ReadonlyMap<unknown, infer Item>
          ? Record<string, Stored<Item>>
          : T extends ReadonlySet<infer Item>
            ? Stored<Item>[]
            : T extends object
              ? { [Key in keyof T]: Stored<T[Key]> }
              : T;

/** The value as it will be stored. Throws on a cycle. */
export function toJson(value: unknown): Json {
  const text = JSON.stringify(value, (_key, item: unknown) => {
    if (typeof item === "bigint") return item.toString();
    if (item instanceof Map) return Object.fromEntries(item);
    return item instanceof Set ? [...item] : item;
  });
  return text === undefined ? null : JSON.parse(text);
}

/** Returns `undefined` if `text` is not JSON. */
export function parseJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

/** A copy of plain data without lone surrogates, for which providers reject a whole request. */
export function toWellFormed<T>(value: T): T {
  if (typeof value === "string") return value.toWellFormed() as T;
  if (Array.isArray(value)) return value.map(toWellFormed) as T;
  if (!isObject(value)) return value;
  return Object.fromEntries(Object.entries(value).map(([key, item]) => [key.toWellFormed(), toWellFormed(item)])) as T;
}

/** JSON with sorted keys, so that equal values give equal text. */
export const toCanonicalJson = (value: unknown): string =>
  JSON.stringify(value, (_key, item: unknown) =>
    isObject(item) ? Object.fromEntries(Object.entries(item).sort(([a], [b]) => (a < b ? -1 : 1))) : item,
  );

export const isJsonEqual = (a: unknown, b: unknown): boolean => toCanonicalJson(a) === toCanonicalJson(b);

const encoder = new TextEncoder();

/** The stored size of a value. */
export const getJsonByteLength = (value: unknown): number => encoder.encode(JSON.stringify(value)).length;

/** Removes and returns the first items that fit in `bytes` together, and always at least one. */
export function dequeueUpToBytes<T>(queue: T[], bytes: number): T[] {
  let used = 0;
  const firstExcessIndex = queue.findIndex((item, index) => {
    used += getJsonByteLength(item);
    return index > 0 && used > bytes;
  });
  return queue.splice(0, firstExcessIndex < 0 ? queue.length : firstExcessIndex);
}
