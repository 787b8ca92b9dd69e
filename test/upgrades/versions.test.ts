import { hash } from "node:crypto";
import { readdirSync, readFileSync } from "node:fs";
import { join, relative } from "node:path";
import { describe, expect, it } from "vitest";
import { CHECKSUM_FILE, getWritableDirectory, HISTORIES_DIRECTORY, releasedVersions } from "./versions.js";

it("keeps the recordings of the first release", () => {
  expect(releasedVersions).toContain("0.1.0");
});

describe.for(releasedVersions)("the recordings of release %s", (version) => {
  const directory = join(HISTORIES_DIRECTORY, version);

  it("match their checksums, with no file added or removed", () => {
    const actual = readdirSync(directory, { recursive: true, withFileTypes: true })
      .filter((entry) => entry.isFile() && entry.name !== CHECKSUM_FILE)
      .map((entry) => join(entry.parentPath, entry.name))
      .map((path) => `${hash("sha256", readFileSync(path))}  ${relative(directory, path)}`);
    const expected = readFileSync(join(directory, CHECKSUM_FILE), "utf8").trimEnd().split("\n");
    expect(actual.sort()).toEqual(expected.sort());
  });

  it("cannot be recorded again", () => {
    expect(() => getWritableDirectory(version)).toThrow(`Version ${version} is released`);
  });
});
