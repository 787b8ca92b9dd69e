// The embedded server: one per `dataDir`, shared by every process that uses it, and stopped when the last one leaves.

import { once } from "node:events";
import { closeSync, existsSync, mkdirSync, writeFileSync } from "node:fs";
import { createConnection } from "node:net";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import getPort, { clearLockedPorts } from "get-port";
import { getErrorMessage, PerdureError } from "../../protocol/errors.js";
import { readServerState } from "../../store/server-state-file.js";
import { findTemporal } from "./binary.js";
import { waitForLock } from "./lock.js";
import {
  getLogPath,
  getUsersLockPath,
  isServerRunning,
  markReady,
  readLastLogLine,
  spawnServer,
  stopIfUnused,
  withStartupLock,
} from "./process.js";

const START_TIMEOUT_MS = 120_000;
const SUPERVISION_INTERVAL_MS = 500;

export interface EmbeddedServer {
  address: string;
  /** Stops the server, unless another process is using it. */
  leave(): Promise<void>;
}

/** Starts the server in `dataDir`, or joins the one that is running there. Until `leave()`, it is restarted if it dies. */
export async function joinServer(dataDir: string, namespace: string): Promise<EmbeddedServer> {
  createDataDirectory(dataDir);
  const usersLockFd = await withStartupLock(dataDir, () => waitForLock(getUsersLockPath(dataDir), { shared: true }));
  const supervision = new AbortController();
  let leavePromise: Promise<void> | undefined;
  const releaseServer = async (): Promise<void> => {
    supervision.abort();
    closeSync(usersLockFd);
    if (existsSync(dataDir)) await withStartupLock(dataDir, () => stopIfUnused(dataDir));
  };
  try {
    const port = await withStartupLock(dataDir, async () => {
      if (!isServerRunning(dataDir)) await spawnServer(dataDir, await findTemporal(), await findFreePort(dataDir));
      return waitUntilReady(dataDir, namespace);
    });
    void superviseServer(dataDir, namespace, port, supervision.signal);
    return { address: `127.0.0.1:${port}`, leave: () => (leavePromise ??= releaseServer()) };
  } catch (error) {
    await releaseServer();
    throw error;
  }
}

function createDataDirectory(dataDir: string): void {
  try {
    // The directory will hold every prompt and result, so make it private and exclude it from git.
    if (mkdirSync(dataDir, { recursive: true, mode: 0o700 })) writeFileSync(join(dataDir, ".gitignore"), "*\n");
  } catch (error) {
    throw new PerdureError(
      "invalid",
      `Cannot use ${dataDir} as \`dataDir\` (${getErrorMessage(error)}). Set it to a writable directory.`,
    );
  }
}

/** Prefers the previous port, so that existing clients can reconnect. */
function findFreePort(dataDir: string): Promise<number> {
  clearLockedPorts();
  return getPort({ host: "127.0.0.1", port: readServerState(dataDir)?.port });
}

async function waitUntilReady(dataDir: string, namespace: string): Promise<number> {
  // Imported lazily, so that Temporal's client loads while the server starts.
  const { ensureNamespace } = await import("./namespace.js");
  const createStartupError = (problem: string): PerdureError =>
    new PerdureError("unavailable", `The embedded server ${problem}. See ${getLogPath(dataDir)}.`);
  const state = readServerState(dataDir);
  if (!state) throw createStartupError("is running, but its server.json has been deleted. Stop the `temporal` process");
  for (const deadline = Date.now() + START_TIMEOUT_MS; ; await sleep(25)) {
    try {
      await probePort(state.port);
      await ensureNamespace(`127.0.0.1:${state.port}`, namespace);
      if (!state.ready) markReady(dataDir, state);
      return state.port;
    } catch (error) {
      if (!isServerRunning(dataDir)) throw createStartupError(`stopped while starting (${readLastLogLine(dataDir)})`);
      if (Date.now() > deadline)
        throw createStartupError(`did not respond within ${START_TIMEOUT_MS / 1000} s (${getErrorMessage(error)})`);
    }
  }
}

/** A TCP probe is far cheaper than a failed gRPC call, which would compete with the starting server for CPU. */
async function probePort(port: number): Promise<void> {
  const socket = createConnection(port, "127.0.0.1");
  await once(socket, "connect");
  socket.destroy();
}

async function superviseServer(dataDir: string, namespace: string, port: number, signal: AbortSignal): Promise<void> {
  let hasLoggedError = false;
  const restartServer = async (): Promise<void> => {
    if (signal.aborted || isServerRunning(dataDir)) return;
    await spawnServer(dataDir, await findTemporal(), port);
    await waitUntilReady(dataDir, namespace);
    hasLoggedError = false;
  };
  const logRestartError = (error: unknown): void => {
    if (!hasLoggedError) console.error(`Cannot restart the embedded server; retrying. ${getErrorMessage(error)}`);
    hasLoggedError = true;
  };
  while (!signal.aborted) {
    await sleep(SUPERVISION_INTERVAL_MS, undefined, { ref: false });
    if (!signal.aborted) await withStartupLock(dataDir, restartServer).catch(logRestartError);
  }
}
