import { isObject } from "./content.js";
import { PerdureError } from "./errors.js";

/** The `v` of every stored input, record and outcome. 0.1.0 wrote 1. */
export const FORMAT_VERSION = 2;

/** Returns `stored`, or throws if a newer release wrote it: ignoring unknown fields could repeat a write. */
export function assertSupportedFormat<T>(stored: T): T {
  if (!isObject(stored) || typeof stored.v !== "number" || stored.v <= FORMAT_VERSION) return stored;
  throw new PerdureError(
    "unavailable",
    `This data has format version ${stored.v}, but this release of Perdure reads up to ${FORMAT_VERSION}. Upgrade Perdure in this process.`,
  );
}
