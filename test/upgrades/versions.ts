// test/histories/ has one directory for each version. A released version's directory is read-only.
// To release one, run record.ts and data-directory/record.ts, then run this in its directory:
// find * -type f ! -name SHA256SUMS | sort | xargs sha256sum > SHA256SUMS
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";

export const HISTORIES_DIRECTORY = join(import.meta.dirname, "../histories");
export const CHECKSUM_FILE = "SHA256SUMS";

export const currentVersion: string = JSON.parse(
  readFileSync(join(import.meta.dirname, "../../package.json"), "utf8"),
).version;

/** Every earlier version, and the current one once it has a checksum file. */
export const releasedVersions: string[] = readdirSync(HISTORIES_DIRECTORY).filter(
  (version) => version !== currentVersion || existsSync(join(HISTORIES_DIRECTORY, version, CHECKSUM_FILE)),
);

/** Returns the directory for the recordings of `version`. Throws if that version is released. */
export function getWritableDirectory(version: string): string {
  if (!releasedVersions.includes(version)) return join(HISTORIES_DIRECTORY, version);
  throw new Error(
    `Version ${version} is released, so test/histories/${version}/ is read-only. Raise "version" in package.json.`,
  );
}
