import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, it } from "vitest";
import { createEncryptionKey, createTempDirectory, spawnProcess } from "./support.js";

const findMarkers = (text: string) => [
  ...new Set([...text.matchAll(/SECRET-([a-z]+)/g)].map(([, fieldName]) => fieldName)),
];

async function runSecretsFixture(keys: string) {
  const dataDir = createTempDirectory();
  const app = spawnProcess("secrets.js", [dataDir], { PERDURE_ENCRYPTION_KEYS: keys });
  expect(await app.exited, app.stderr).toBe(0);
  const files = readdirSync(dataDir, { recursive: true, withFileTypes: true }).filter((entry) => entry.isFile());
  const disk = files.map((entry) => readFileSync(join(entry.parentPath, entry.name), "latin1")).join();
  return { disk, log: app.stdout + app.stderr };
}

describe.concurrent("encryption", () => {
  it("when off, leaves every marker in the server's files and none in the log", async () => {
    const { disk, log } = await runSecretsFixture("");
    const fieldNames = "prompt user context argument result ui blob toolerror exception fatal summary progress receipt";
    const moreFieldNames = "answer handler providererror steer approver note edit message reply item scheduled";
    expect(findMarkers(disk)).toEqual(expect.arrayContaining(`${fieldNames} ${moreFieldNames}`.split(" ")));
    expect(findMarkers(log)).toEqual([]);
  });

  it("leaves no marker and no key in the server's files, the blobs or the log", async () => {
    const { id, key } = createEncryptionKey("2027-01");
    const { disk, log } = await runSecretsFixture(`${id}:${key}`);
    expect(disk).toContain("perdure-aes-gcm");
    expect(findMarkers(disk + log)).toEqual([]);
    expect(disk + log).not.toContain(key);
  });
});
