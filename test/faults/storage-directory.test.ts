import { randomUUID } from "node:crypto";
import { mkdir, mkdtempDisposable, readdir, truncate, utimes, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { dataConverter } from "perdure/client";
import { describe, it } from "vitest";
import { address } from "../support/engine.js";
import { createLargeText } from "./faulty-storage.js";

const createCodec = (storage: string) => dataConverter({ address, storage }).payloadCodecs![0];
const payload = { metadata: {}, data: Buffer.from(createLargeText()) };

/** Stores `payload` in `directory`, and returns its reference and its file's path. */
async function putPayload(directory: string) {
  const [reference] = await createCodec(directory).encode([payload]);
  const key = Buffer.from(reference.data!).toString();
  return { reference, path: join(directory, key.slice(0, 2), key) };
}

describe.concurrent("a storage directory", () => {
  it("has no temporary file after a failed put", async ({ expect }) => {
    await using directory = await mkdtempDisposable(join(tmpdir(), "perdure-blobs-"));
    const { path } = await putPayload(join(directory.path, "first"));
    // A directory at the blob's path makes the rename fail.
    const second = join(directory.path, "second");
    await mkdir(path.replace(join(directory.path, "first"), second), { recursive: true });
    await expect(putPayload(second)).rejects.toThrow("`storage` failed to put");
    const entries = await readdir(second, { recursive: true, withFileTypes: true });
    expect(entries.filter((entry) => entry.isFile())).toEqual([]);
  });

  it("removes old temporary files, and keeps recent ones and other files", async ({ expect }) => {
    await using directory = await mkdtempDisposable(join(tmpdir(), "perdure-blobs-"));
    const temporaryDirectory = join(directory.path, "tmp");
    const [old, recent] = ["a", "b"].map((digit) => `${digit.repeat(64)}.${randomUUID()}`);
    await mkdir(temporaryDirectory);
    for (const name of [old, recent, "notes.txt"]) await writeFile(join(temporaryDirectory, name), "partial");
    for (const name of [old, "notes.txt"]) await utimes(join(temporaryDirectory, name), 0, 0);
    await putPayload(directory.path);
    expect((await readdir(temporaryDirectory)).sort()).toEqual([recent, "notes.txt"]);
  });

  it("reports a truncated blob", async ({ expect }) => {
    await using directory = await mkdtempDisposable(join(tmpdir(), "perdure-blobs-"));
    const { reference, path } = await putPayload(directory.path);
    await truncate(path, 500);
    await expect(createCodec(directory.path).decode([reference])).rejects.toThrow("500 bytes are truncated or corrupt");
  });
});
