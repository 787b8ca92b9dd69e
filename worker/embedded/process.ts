// Starts and stops the server process. It inherits `server.lock`, so that lock is held exactly while the server runs.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { closeSync, existsSync, openSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { getServerStatePath, readServerState, type ServerState } from "../../store/server-state-file.js";
import { serverFlags } from "../overrides/server-tuning.js";
import { isLocked, waitForLock, withLock } from "./lock.js";

const getServerLockPath = (dataDir: string): string => join(dataDir, "server.lock");
const getCreationMarkerPath = (dataDir: string): string => join(dataDir, "temporal.db.creating");
export const getUsersLockPath = (dataDir: string): string => join(dataDir, "users.lock");
export const getLogPath = (dataDir: string): string => join(dataDir, "server.log");

/** Serializes starting, joining and stopping across processes. Call the functions below only while holding it. */
export const withStartupLock = <T>(dataDir: string, callback: () => Promise<T>): Promise<T> =>
  withLock(join(dataDir, "turn.lock"), callback);

export const isServerRunning = (dataDir: string): boolean => isLocked(getServerLockPath(dataDir));

export const readLastLogLine = (dataDir: string): string =>
  readFileSync(getLogPath(dataDir), "utf8").trim().split("\n").at(-1) || "its log is empty";

function writeServerState(dataDir: string, state: ServerState): void {
  const temporaryPath = `${getServerStatePath(dataDir)}.new`;
  writeFileSync(temporaryPath, JSON.stringify(state), { flush: true });
  renameSync(temporaryPath, getServerStatePath(dataDir));
}

/** The server creates its tables only in a new file, so a database whose creation was interrupted is unusable. */
function discardUnfinishedDatabase(dataDir: string): void {
  const database = join(dataDir, "temporal.db");
  if (existsSync(getCreationMarkerPath(dataDir)))
    for (const suffix of ["", "-wal", "-shm"]) rmSync(database + suffix, { force: true });
  if (!existsSync(database)) writeFileSync(getCreationMarkerPath(dataDir), "");
}

export function markReady(dataDir: string, state: ServerState): void {
  rmSync(getCreationMarkerPath(dataDir), { force: true });
  writeServerState(dataDir, { ...state, ready: true });
}

export async function spawnServer(dataDir: string, executable: string, port: number): Promise<void> {
  discardUnfinishedDatabase(dataDir);
  // The port is written first, so that the server can be found even if this process dies right after spawning it.
  writeServerState(dataDir, { port, ready: false });
  const lockFd = await waitForLock(getServerLockPath(dataDir));
  const logFd = openSync(getLogPath(dataDir), "w", 0o600);
  try {
    const serverArgs = ["--ip", "127.0.0.1", "--port", `${port}`, "--db-filename", "temporal.db"];
    const server = spawn(executable, ["server", "start-dev", "--headless", ...serverArgs, ...serverFlags], {
      cwd: dataDir,
      // The server must survive Ctrl-C so that workers can drain, and must not inherit secrets from the environment.
      detached: true,
      env: { PATH: process.env.PATH, HOME: process.env.HOME, TEMPORAL_VERSION_CHECK_DISABLED: "1" },
      stdio: ["ignore", logFd, logFd, lockFd],
    });
    writeServerState(dataDir, { pid: server.pid, port, ready: false });
    await once(server, "spawn");
    server.unref();
    spawnReaper(dataDir, `${server.pid}`);
  } finally {
    closeSync(lockFd);
    closeSync(logFd);
  }
}

function spawnReaper(dataDir: string, serverPid: string): void {
  const args = [fileURLToPath(new URL("./reaper.js", import.meta.url)), dataDir, serverPid];
  const lockFd = openSync(getServerLockPath(dataDir), "r+");
  spawn(process.execPath, args, { detached: true, env: {}, stdio: ["ignore", "ignore", "ignore", lockFd] }).unref();
  closeSync(lockFd);
}

/** Uses SIGKILL, which is safe because every write that the server has acknowledged is on disk. */
export async function stopIfUnused(dataDir: string): Promise<void> {
  const state = readServerState(dataDir);
  if (!state?.pid || isLocked(getUsersLockPath(dataDir))) return;
  if (isServerRunning(dataDir)) process.kill(state.pid, "SIGKILL");
  while (isServerRunning(dataDir)) await sleep(5);
  writeServerState(dataDir, { port: state.port, ready: false });
}
