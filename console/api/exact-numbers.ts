// Shared by the server and the UI.
import { PerdureError } from "../../protocol/errors.js";

/** Throws if the parsed JSON `value` has a number beyond 2^53, which `JSON.parse` may have rounded. */
export function assertExactNumbers(value: unknown, label: string): void {
  // Iterative, because a request body can be nested deeply enough to overflow the stack.
  const entries: [string, unknown][] = [["", value]];
  for (const [key, item] of entries) {
    if (typeof item === "number" && Math.abs(item) > Number.MAX_SAFE_INTEGER) {
      const location = key ? ` at "${key}"` : "";
      throw new PerdureError(
        "invalid",
        `The number${location} in ${label} is too large to store exactly. Put it in quotes.`,
      );
    }
    if (typeof item === "object" && item) for (const entry of Object.entries(item)) entries.push(entry);
  }
}
