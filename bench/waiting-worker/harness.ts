// Starts a server and a worker, by default the one in this directory, for the benchmarks that have no peers.
import assert from "node:assert/strict";
import { fork } from "node:child_process";
import { once } from "node:events";
import { parseArgs } from "node:util";
import { type Client, connect } from "perdure/client";
import { describeEnvironment } from "../report/environment.js";
import { getCleanEnvironment } from "../servers/process.js";
import { startTemporal, tuningFlags } from "../servers/temporal.js";
import { createTempDirectory } from "../setup/temp-directory.js";

export interface WorkerUsage {
  peakMemoryMb: number;
  cpuMs: number;
}

export interface Harness {
  client: Client;
  runCount: number;
  getWorkerUsage(): Promise<WorkerUsage>;
  /** Resolves with the worker's next message. It sends one as the model is asked for a run's last turn. */
  waitForMessage(): Promise<unknown>;
}

/** Prints the metrics that `measure` returns. `--runs` overrides `defaultRunCount`. */
export async function runBenchmark(
  defaultRunCount: number,
  measure: (harness: Harness) => Promise<object>,
  workerUrl = new URL("./worker.js", import.meta.url),
): Promise<void> {
  const runCount = Number(parseArgs({ options: { runs: { type: "string" } } }).values.runs ?? defaultRunCount);
  assert(
    Number.isInteger(runCount) && runCount >= 50,
    `--runs must be an integer of at least 50; received ${runCount}.`,
  );
  const directory = createTempDirectory("perdure-waiting-");
  process.env = getCleanEnvironment();
  const server = await startTemporal(directory, tuningFlags);
  const worker = fork(workerUrl, [server.address], { execArgv: [], cwd: directory });
  const exited = once(worker, "exit").then(([code]) => assert.fail(`The worker exited with code ${code}.`));
  const waitForMessage = async (): Promise<unknown> => (await Promise.race([once(worker, "message"), exited]))[0];
  const getWorkerUsage = (): Promise<WorkerUsage> => {
    worker.send("usage");
    return waitForMessage() as Promise<WorkerUsage>;
  };
  try {
    await waitForMessage();
    const client = await connect({ address: server.address });
    const metrics = await measure({ client, runCount, getWorkerUsage, waitForMessage }).finally(() => client.close());
    const { peers: _, tuningFlags: __, ...machine } = describeEnvironment();
    console.log(JSON.stringify({ runs: runCount, ...metrics, machine }, null, 2));
  } finally {
    worker.kill("SIGKILL");
    await server.stop();
  }
}
