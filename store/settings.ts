import { readFileSync } from "node:fs";
import { join, resolve } from "node:path";
import type { TLSConfig } from "@temporalio/client";
import { getErrorMessage, PerdureError } from "../protocol/errors.js";
import { limits } from "../protocol/limits.js";
import { listOptionNames } from "../protocol/options.js";
import { DEFAULT_TASK_QUEUE } from "../protocol/run.js";
import { Codec, type CodecOptions } from "./codec.js";
import { readServerState } from "./server-state-file.js";

/** How to reach Temporal. Every option has an environment variable; with no address, the embedded server is used. */
export interface ConnectionOptions extends CodecOptions {
  address?: string;
  namespace?: string;
  taskQueue?: string;
  tls?: TLSConfig | boolean;
  apiKey?: string;
  /** Where the embedded server keeps its data. `.perdure/` by default. */
  dataDir?: string;
}

export const connectionOptionNames = listOptionNames<ConnectionOptions>({
  address: true,
  namespace: true,
  taskQueue: true,
  tls: true,
  apiKey: true,
  dataDir: true,
  encryptionKeys: true,
  storage: true,
});

export interface Settings {
  address: string;
  namespace: string;
  taskQueue: string;
  tls?: TLSConfig | boolean;
  apiKey?: string;
  codec: Codec;
  embedded: boolean;
}

const getEnv = (name: string): string | undefined => process.env[name] || undefined;

export const resolveNamespace = (options: ConnectionOptions): string =>
  options.namespace ?? getEnv("TEMPORAL_NAMESPACE") ?? "default";

/** The embedded server's data directory, or `undefined` if an external server is configured. */
export function resolveDataDirectory(options: ConnectionOptions): string | undefined {
  // A `dataDir` option takes precedence over TEMPORAL_ADDRESS.
  if (options.address ?? (options.dataDir ? undefined : getEnv("TEMPORAL_ADDRESS"))) return undefined;
  const dataDir = options.dataDir ?? getEnv("PERDURE_DATA_DIR");
  if (!dataDir && process.env.NODE_ENV === "production") {
    const fix = "Set TEMPORAL_ADDRESS to use a Temporal server, or PERDURE_DATA_DIR to a persistent directory.";
    throw new PerdureError("invalid", `In production the embedded server needs an explicit \`dataDir\`. ${fix}`);
  }
  return resolve(dataDir ?? ".perdure");
}

export const createNoEmbeddedServerError = (dataDir: string): PerdureError =>
  new PerdureError(
    "unavailable",
    `No embedded server is running in ${dataDir}. Start one with startEngine() or \`perdure dev\`, or set TEMPORAL_ADDRESS.`,
  );

export function resolveSettings(options: ConnectionOptions): Settings {
  const dataDir = resolveDataDirectory(options);
  const shared = {
    namespace: resolveNamespace(options),
    taskQueue: options.taskQueue ?? getEnv("PERDURE_TASK_QUEUE") ?? DEFAULT_TASK_QUEUE,
    codec: createCodec(options),
  };
  if (dataDir) {
    const server = readServerState(dataDir);
    if (!server?.ready) throw createNoEmbeddedServerError(dataDir);
    return { ...shared, address: `127.0.0.1:${server.port}`, embedded: true };
  }
  validateTaskQueueLength(shared.taskQueue);
  const apiKey = options.apiKey ?? getEnv("TEMPORAL_API_KEY");
  const address = options.address ?? getEnv("TEMPORAL_ADDRESS") ?? "";
  return { ...shared, address, apiKey, tls: options.tls ?? readTlsFromEnvironment(), embedded: false };
}

/** On PostgreSQL a longer name is accepted, but its runs never appear in a list or in the inbox. */
function validateTaskQueueLength(taskQueue: string): void {
  const [{ length }, limit] = [[...taskQueue], limits.workflowId.characters];
  if (length > limit)
    throw new PerdureError(
      "invalid",
      `\`taskQueue\` has ${length} characters; the limit is ${limit}. Use a shorter name.`,
    );
}

export function createCodec(options: ConnectionOptions): Codec {
  const dataDir = resolveDataDirectory(options);
  const encryptionKeys = options.encryptionKeys ?? getEnv("PERDURE_ENCRYPTION_KEYS")?.split(",").map(parseKey);
  return new Codec({
    encryptionKeys,
    storage: options.storage ?? getEnv("PERDURE_STORAGE") ?? (dataDir && join(dataDir, "blobs")),
  });
}

function parseKey(text: string): { id: string; key: string } {
  const [id, key] = text.trim().split(":");
  if (id && key) return { id, key };
  throw new PerdureError(
    "invalid",
    "PERDURE_ENCRYPTION_KEYS must be id:key pairs, separated by commas, with each key in base64.",
  );
}

function readTlsFromEnvironment(): TLSConfig | boolean | undefined {
  const readPem = (name: string): Buffer | undefined => {
    const [path, data] = [getEnv(`TEMPORAL_TLS_${name}_PATH`), getEnv(`TEMPORAL_TLS_${name}_DATA`)];
    try {
      return path ? readFileSync(path) : data ? Buffer.from(data) : undefined;
    } catch (error) {
      throw new PerdureError(
        "invalid",
        `Cannot read the file in TEMPORAL_TLS_${name}_PATH (${getErrorMessage(error)}).`,
      );
    }
  };
  const tlsFlag = getEnv("TEMPORAL_TLS")?.toLowerCase();
  if (tlsFlag === "false" || tlsFlag === "0") return false;
  const [crt, key, serverRootCACertificate] = [
    readPem("CLIENT_CERT"),
    readPem("CLIENT_KEY"),
    readPem("SERVER_CA_CERT"),
  ];
  const serverNameOverride = getEnv("TEMPORAL_TLS_SERVER_NAME");
  if (!crt !== !key)
    throw new PerdureError(
      "invalid",
      "Set both TEMPORAL_TLS_CLIENT_CERT_PATH and TEMPORAL_TLS_CLIENT_KEY_PATH, or neither.",
    );
  if (!crt && !serverRootCACertificate && !serverNameOverride) return tlsFlag ? true : undefined;
  return { clientCertPair: crt && key && { crt, key }, serverRootCACertificate, serverNameOverride };
}
