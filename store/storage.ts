import { randomUUID } from "node:crypto";
import { existsSync } from "node:fs";
import { mkdir, open, readdir, readFile, rename, rm, stat, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { pathToFileURL } from "node:url";
import { PerdureError } from "../protocol/errors.js";

/** Holds payloads too large for Temporal. Every worker and client must reach the same one. Keys are hexadecimal. */
export interface Storage {
  /** Must resolve only once the bytes are durable. A key may be put again. */
  put(key: string, bytes: Uint8Array): Promise<unknown>;
  get(key: string): Promise<Uint8Array>;
}

/** A temporary file that has not been written to for this long belongs to no live put. */
const ORPHAN_AGE_MS = 60 * 60 * 1000;
const TEMPORARY_FILE_NAME = /^[0-9a-f]{64}\.[0-9a-f-]{36}$/;

/** Resolves the `storage` option. A module path lets the command line, which takes only strings, use any store. */
export function toStorage(option: string | Storage): Storage {
  if (typeof option !== "string") return validateStorage(option, "`storage`");
  return /\.[cm]?[jt]s$/.test(option) ? createModuleStorage(option) : createDirectoryStorage(option);
}

function validateStorage(storage: Partial<Storage> | undefined, label: string): Storage {
  if (typeof storage?.put === "function" && typeof storage.get === "function") return storage as Storage;
  throw new PerdureError("invalid", `${label} must have the functions put(key, bytes) and get(key).`);
}

function createModuleStorage(path: string): Storage {
  if (!existsSync(path)) throw new PerdureError("invalid", `\`storage\` names a module, but there is no file ${path}.`);
  const { href } = pathToFileURL(path);
  const loadStorage = async (): Promise<Storage> =>
    validateStorage((await import(/* webpackIgnore: true */ href)).default, `The default export of ${path}`);
  return {
    put: async (key, bytes) => (await loadStorage()).put(key, bytes),
    get: async (key) => (await loadStorage()).get(key),
  };
}

function createDirectoryStorage(directory: string): Storage {
  const getPath = (key: string): string => join(directory, key.slice(0, 2), key);
  const temporaryDirectory = join(directory, "tmp");
  let nextCleanupTime = 0;
  return {
    async put(key, bytes) {
      const [path, temporaryPath] = [getPath(key), join(temporaryDirectory, `${key}.${randomUUID()}`)];
      for (const file of [path, temporaryPath]) await mkdir(dirname(file), { recursive: true, mode: 0o700 });
      if (Date.now() >= nextCleanupTime) {
        nextCleanupTime = Date.now() + ORPHAN_AGE_MS;
        // Another process may be removing the same files, and a failure here must not fail the put.
        await removeOrphanedFiles(temporaryDirectory).catch(() => {});
      }
      try {
        // History will refer to this key, so a crash must never leave a partial file under it.
        await writeFile(temporaryPath, bytes, { flush: true, mode: 0o600 });
        await rename(temporaryPath, path);
      } catch (error) {
        await rm(temporaryPath, { force: true }).catch(() => {});
        throw error;
      }
      await syncDirectory(dirname(path));
    },
    get: (key) => readFile(getPath(key)),
  };
}

/** Removes the temporary files of processes that were killed during a put. */
async function removeOrphanedFiles(directory: string): Promise<void> {
  for (const name of await readdir(directory)) {
    const path = join(directory, name);
    if (TEMPORARY_FILE_NAME.test(name) && Date.now() - (await stat(path)).mtimeMs > ORPHAN_AGE_MS) await rm(path);
  }
}

/** A rename survives a power failure only after its directory has been synced. */
async function syncDirectory(directory: string): Promise<void> {
  if (process.platform === "win32") return;
  const handle = await open(directory);
  await handle.sync().finally(() => handle.close());
}
