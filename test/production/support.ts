import { spawn } from "node:child_process";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { afterAll, expect, vi } from "vitest";

const tempDirectories: string[] = [];
const children: ReturnType<typeof spawn>[] = [];

afterAll(() => {
  for (const child of children) child.kill("SIGKILL");
  for (const directory of tempDirectories) rmSync(directory, { recursive: true, force: true, maxRetries: 3 });
});

export const waitUntil = (check: () => unknown, interval = 50) => vi.waitFor(check, { timeout: 110_000, interval });

export function createTempDirectory() {
  tempDirectories.push(mkdtempSync(join(tmpdir(), "perdure-production-")));
  return tempDirectories.at(-1)!;
}

export const createEncryptionKey = (id: string) => ({ id, key: randomBytes(32).toString("base64") });

/** Spawns a script from fixtures/. */
export const spawnProcess = (fixture: string, args: string[] = [], env = {}) =>
  spawnNode([fileURLToPath(new URL(`fixtures/${fixture}`, import.meta.url)), ...args], env);

export function spawnNode(args: string[], env = {}) {
  const child = spawn(process.execPath, args, { env: { ...process.env, ...env } });
  children.push(child);
  const spawned = {
    child,
    stdout: "",
    stderr: "",
    exited: once(child, "close").then(([code]) => code),
    async firstLine() {
      await waitUntil(() => expect(spawned.stdout.includes("\n") || child.stdout.closed).toBe(true));
      expect(spawned.stdout, spawned.stderr).toContain("\n");
      return spawned.stdout.split("\n")[0]!;
    },
  };
  child.stdout.on("data", (chunk) => (spawned.stdout += chunk));
  child.stderr.on("data", (chunk) => (spawned.stderr += chunk));
  return spawned;
}
