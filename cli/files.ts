import { isUtf8 } from "node:buffer";
import { createReadStream, fstatSync, statSync } from "node:fs";
import { parseEnv } from "node:util";
import { getErrorMessage } from "../protocol/errors.js";
import { formatBytes } from "../protocol/format.js";
import { limits } from "../protocol/limits.js";
import { createUsageError } from "./exit.js";

const READ_ERROR_MESSAGES: Record<string, string> = {
  ENOENT: "the file does not exist",
  EISDIR: "it is a directory",
  EACCES: "permission is denied",
};

export const formatInputName = (path: string): string => (path === "-" ? "Standard input" : path);

/** The size of a regular file, also of one that stdin is redirected from. 0 if it is unknown, as for a pipe. */
export function getKnownSize(path: string): number {
  try {
    const stats = path === "-" ? fstatSync(0) : statSync(path);
    return stats.isFile() ? stats.size : 0;
  } catch {
    // The read reports the cause.
    return 0;
  }
}

export interface SizeLimit {
  maxBytes: number;
  /** Replaces the default error message. */
  message?: string;
}

/** Reads the file at `path`, or stdin if `path` is `-`. An oversized file is not read, and a pipe only up to `maxBytes`. */
export async function readBytes(path: string, { maxBytes, message }: SizeLimit): Promise<Buffer> {
  const createSizeError = (): Error =>
    createUsageError(message ?? `${formatInputName(path)} exceeds the limit of ${formatBytes(maxBytes)}.`);
  if (getKnownSize(path) > maxBytes) throw createSizeError();
  const chunks: Buffer[] = [];
  let byteCount = 0;
  try {
    for await (const chunk of path === "-" ? process.stdin : createReadStream(path)) {
      chunks.push(chunk);
      byteCount += chunk.length;
      if (byteCount > maxBytes) break;
    }
  } catch (error) {
    throw createUsageError(
      `Cannot read ${path}: ${READ_ERROR_MESSAGES[(error as NodeJS.ErrnoException).code ?? ""] ?? getErrorMessage(error)}.`,
    );
  }
  if (byteCount > maxBytes) throw createSizeError();
  return Buffer.concat(chunks);
}

/** Rejects NUL bytes, because UTF-16 without a byte-order mark can otherwise be valid UTF-8. */
export const isUtf8Text = (bytes: Buffer): boolean => isUtf8(bytes) && !bytes.includes(0);

export function decodeUtf8(bytes: Buffer, path: string): string {
  if (!isUtf8Text(bytes)) throw createUsageError(`${formatInputName(path)} is not UTF-8 text. Save it as UTF-8.`);
  return new TextDecoder().decode(bytes);
}

export const readText = async (path: string): Promise<string> =>
  decodeUtf8(await readBytes(path, { maxBytes: limits.input.stored }), path);

/** Loads ./.env into `process.env`, without overriding variables that are already set. */
export async function loadEnvFile(): Promise<void> {
  if (!statSync(".env", { throwIfNoEntry: false })?.isFile()) return;
  for (const [name, value] of Object.entries(parseEnv(await readText(".env")))) process.env[name] ??= value;
}
