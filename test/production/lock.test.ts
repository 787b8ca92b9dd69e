import { closeSync, mkdtempDisposableSync, readdirSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, it } from "vitest";
import { waitForLock } from "../../dist/worker/embedded/lock.js";

it("a wait for a lock does not recreate its file while the holder deletes the directory", async () => {
  using directory = mkdtempDisposableSync(join(tmpdir(), "perdure-lock-"));
  const path = join(directory.path, "turn.lock");
  const holder = await waitForLock(path);
  const waiter = waitForLock(path);
  closeSync(holder);
  rmSync(path);
  closeSync(await waiter);
  expect(readdirSync(directory.path)).toEqual([]);
});
