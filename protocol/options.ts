import { PerdureError } from "./errors.js";

/** Lists the keys of `Options`. The compiler rejects a missing or an extra key, so the list cannot drift from the type. */
export const listOptionNames = <Options>(names: Record<keyof Options, true>): string[] => Object.keys(names);

/** A misspelled option must not silently disable a safeguard. `owner` names the function or object in the error. */
export function assertKnownOptions(options: object, knownNames: readonly string[], owner: string): void {
  if (typeof options === "string")
    throw new PerdureError(
      "invalid",
      `${owner} takes an object of options; received ${JSON.stringify(options)}. It takes: ${knownNames.join(", ")}.`,
    );
  const unknownName = Object.keys(options).find((name) => !knownNames.includes(name));
  if (unknownName)
    throw new PerdureError("invalid", `${owner} has no option \`${unknownName}\`. It takes: ${knownNames.join(", ")}.`);
}
