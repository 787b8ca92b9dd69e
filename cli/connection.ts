import { existsSync } from "node:fs";
import type { Client } from "../client/index.js";
import { PerdureError } from "../protocol/errors.js";
import { type ConnectionOptions, resolveDataDirectory, resolveNamespace } from "../store/settings.js";
import { joinServer } from "../worker/embedded/server.js";
import { createUsageError } from "./exit.js";
import type { ConnectionFlags } from "./flags.js";
import { printStderr } from "./output.js";
import { formatNoWorkerWarning } from "./suggested-commands.js";

/** Extracts the connection options from a command's flags. */
export function toConnectionOptions({ address, namespace, taskQueue, dataDir }: ConnectionFlags): ConnectionOptions {
  if (address && dataDir)
    throw createUsageError(
      "Pass --address for an external Temporal server or --data-dir for the embedded one, not both.",
    );
  return { address, namespace, taskQueue, dataDir };
}

/** Runs `action` against the external server, or the embedded one, which is started if it is not running. */
export async function withServer<T>(
  flags: ConnectionFlags,
  action: (options: ConnectionOptions) => Promise<T>,
): Promise<T> {
  const options = toConnectionOptions(flags);
  const dataDir = resolveDataDirectory(options);
  const server = dataDir ? await joinServer(dataDir, resolveNamespace(options)) : undefined;
  try {
    return await action(options);
  } finally {
    await server?.leave();
  }
}

/**
 * Starts the embedded server concurrently with `action`, which first loads an app. A startup error is ignored here, and
 * thrown when `action` connects.
 */
export async function withServerPrestarted<T>(flags: ConnectionFlags, action: () => Promise<T>): Promise<T> {
  const result = action();
  await Promise.allSettled([withServer(flags, () => result), result]);
  return result;
}

/** Runs `action` with a connected client. Starts no worker. */
export const withClient = <T>(flags: ConnectionFlags, action: (client: Client) => Promise<T>): Promise<T> =>
  withServer(flags, async (options) => {
    // Imported lazily, so that the embedded server can start in the meantime.
    const { connect } = await import("../client/index.js");
    const client = await connect(options);
    try {
      return await action(client);
    } finally {
      await client.close();
    }
  });

export async function warnIfNoWorker(client: Client, flags: ConnectionFlags): Promise<void> {
  if ((await client.workers()) === 0) printStderr(formatNoWorkerWarning(flags));
}

/** Returns a message if the embedded server's data directory does not exist, usually because of a wrong cwd. */
export function getMissingDataDirectoryMessage(flags: ConnectionFlags): string | undefined {
  const dataDir = resolveDataDirectory(toConnectionOptions(flags));
  if (dataDir === undefined || existsSync(dataDir)) return undefined;
  return `The data directory ${dataDir} does not exist. Change to the app's directory, or pass --data-dir or --address.`;
}

/** Like `withClient`, but throws `not_found` instead of creating a missing data directory. */
export function withExistingDataClient<T>(flags: ConnectionFlags, action: (client: Client) => Promise<T>): Promise<T> {
  const message = getMissingDataDirectoryMessage(flags);
  if (message) throw new PerdureError("not_found", message);
  return withClient(flags, action);
}
