import { isObject, type Json } from "./content.js";
import { isJsonEqual } from "./json.js";

/** `before` is absent for an added value, and `after` for a removed one. */
export interface JsonChange {
  /** Such as `bank.iban` or `lines[0]`. Empty if the whole value was replaced. */
  path: string;
  before?: Json;
  after?: Json;
}

/** Lists the innermost values that differ. */
export function diffJson(before: Json | undefined, after: Json | undefined, path = ""): JsonChange[] {
  if (isJsonEqual(before, after)) return [];
  if (Array.isArray(before) && Array.isArray(after)) {
    const longer = before.length > after.length ? before : after;
    return longer.flatMap((_, index) => diffJson(before[index], after[index], `${path}[${index}]`));
  }
  if (!isObject(before) || !isObject(after)) return [{ path, before, after }];
  // Maps, so that a key such as "constructor" does not read the prototype.
  const [oldFields, newFields] = [new Map(Object.entries(before)), new Map(Object.entries(after))];
  return [...new Set([...oldFields.keys(), ...newFields.keys()])].flatMap((key) =>
    diffJson(oldFields.get(key), newFields.get(key), appendKey(path, key)),
  );
}

function appendKey(path: string, key: string): string {
  if (!/^\w+$/.test(key)) return `${path}[${JSON.stringify(key)}]`;
  return path ? `${path}.${key}` : key;
}
