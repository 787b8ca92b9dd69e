import { mkdtemp, readFile, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, it } from "vitest";
import { joinServer } from "../../dist/worker/embedded/server.js";
import { createWorkerPool } from "../support/worker-pool.js";
import { appUrl, BASELINE_STEP_COUNTS, EXPECTED_BASELINE, startRunSuspendedAt } from "./helpers.js";

it("loses no run, step or vote when the server and its worker are killed together", async ({ onTestFinished }) => {
  const dataDir = await mkdtemp(join(tmpdir(), "perdure-crash-"));
  const server = await joinServer(dataDir, "default");
  const workerPool = await createWorkerPool(appUrl, { address: server.address });
  onTestFinished(async () => {
    await workerPool.stop();
    await server.leave();
    await rm(dataDir, { recursive: true, force: true });
  });
  const worker = await workerPool.spawnWorker();
  const [inModelCall, inWrite, awaitingApproval] = await Promise.all([
    startRunSuspendedAt(workerPool, "turn 4"),
    startRunSuspendedAt(workerPool, "write"),
    startRunSuspendedAt(workerPool, "approval"),
  ]);

  await worker.kill("SIGKILL");
  expect((await awaitingApproval.approve("1ms")).status).toBe("unconfirmed");
  const readServerPid = async () => JSON.parse(await readFile(join(dataDir, "server.json"), "utf8")).pid;
  const killedPid = await readServerPid();
  process.kill(killedPid, "SIGKILL");
  await expect.poll(readServerPid).not.toBe(killedPid);
  await expect.poll(() => awaitingApproval.run.describe()).toMatchObject({ status: "waiting" });
  await workerPool.spawnWorker();

  expect(await inModelCall.waitForOutcome()).toEqual({
    ...EXPECTED_BASELINE,
    stepCounts: { ...BASELINE_STEP_COUNTS, "turn 4": 2 },
  });
  expect(await inWrite.waitForOutcome()).toEqual({ ...EXPECTED_BASELINE, statuses: ["ok", "ok", "unknown"] });
  expect(await awaitingApproval.waitForOutcome()).toEqual(EXPECTED_BASELINE);
});
