// A watchdog process. It stops the server if all its users exited without `leave()`, or if `dataDir` was deleted.
import { existsSync, fstatSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { tryLock } from "fs-native-extensions";
import { readServerState } from "../../store/server-state-file.js";
import { isServerRunning, stopIfUnused, withStartupLock } from "./process.js";

const [dataDir = "", pidArgument] = process.argv.slice(2);
const pid = Number(pidArgument);
/** The parent passes `server.lock` as this descriptor, so the lock can be tested even after the file is unlinked. */
const SERVER_LOCK_FD = 3;
const isDataDirDeleted = (): boolean => fstatSync(SERVER_LOCK_FD).nlink === 0 || !existsSync(dataDir);

/** Checked before anything that creates a lock file, which would race with a user who deletes `dataDir` after `stop()`. */
function isCurrentServer(): boolean {
  try {
    return process.kill(pid, 0) && readServerState(dataDir)?.pid === pid;
  } catch {
    return false;
  }
}

async function watchServer(): Promise<void> {
  do {
    await sleep(2000);
    if (isDataDirDeleted()) {
      if (!tryLock(SERVER_LOCK_FD)) process.kill(pid, "SIGKILL");
      return;
    }
  } while (isCurrentServer() && (await withStartupLock(dataDir, reapIfUnused)));
}

/** Returns whether the server is still running afterwards. */
async function reapIfUnused(): Promise<boolean> {
  if (!isCurrentServer()) return false;
  await stopIfUnused(dataDir);
  return isServerRunning(dataDir);
}

await watchServer();
