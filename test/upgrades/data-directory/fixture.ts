// A fixture is a copy of an embedded server's data directory, with the SQLite file compressed.
import { cpSync, mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { brotliCompressSync, brotliDecompressSync } from "node:zlib";
import { WRITE_LOG_FILE } from "./app.js";

/** The fixture's name within a version's directory. */
export const FIXTURE_NAME = "data-directory";
export const DATABASE_FILE = "temporal.db";

function copyUncompressedFiles(source: string, destination: string): void {
  for (const name of ["blobs", WRITE_LOG_FILE])
    cpSync(join(source, name), join(destination, name), { recursive: true });
}

export function saveFixture(dataDir: string, fixtureDirectory: string): void {
  rmSync(fixtureDirectory, { recursive: true, force: true });
  mkdirSync(fixtureDirectory, { recursive: true });
  copyUncompressedFiles(dataDir, fixtureDirectory);
  const database = readFileSync(join(dataDir, DATABASE_FILE));
  writeFileSync(join(fixtureDirectory, `${DATABASE_FILE}.br`), brotliCompressSync(database));
}

export function restoreFixture(fixtureDirectory: string, dataDir: string): void {
  copyUncompressedFiles(fixtureDirectory, dataDir);
  const compressed = readFileSync(join(fixtureDirectory, `${DATABASE_FILE}.br`));
  writeFileSync(join(dataDir, DATABASE_FILE), brotliDecompressSync(compressed));
}
