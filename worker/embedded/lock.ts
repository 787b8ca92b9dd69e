// File locks. The operating system releases one when its holder exits, even by SIGKILL.
import { closeSync, openSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { tryLock } from "fs-native-extensions";

const openLockFile = (path: string): number => openSync(path, "a+", 0o600);

export function isLocked(path: string): boolean {
  const fd = openLockFile(path);
  const isFree = tryLock(fd);
  closeSync(fd);
  return !isFree;
}

/**
 * Resolves with a descriptor that holds the lock until this process and any child that inherits it close it. It polls, because
 * a blocking wait would occupy a libuv pool thread that the lock's holder may need.
 */
export async function waitForLock(path: string, { shared = false } = {}): Promise<number> {
  // Opened once, because opening creates the file, and the holder may delete its directory as soon as it is done.
  const fd = openLockFile(path);
  while (!tryLock(fd, { shared })) await sleep(10);
  return fd;
}

export async function withLock<T>(path: string, callback: () => Promise<T>): Promise<T> {
  const fd = await waitForLock(path);
  try {
    return await callback();
  } finally {
    closeSync(fd);
  }
}
