// What one scenario runs on: a new server, a loopback provider, workers in their own processes, and clients.
import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { fileURLToPath } from "node:url";
import { Connection, Client as TemporalClient } from "@temporalio/client";
import getPort from "get-port";
import { type Client, connect } from "perdure/client";
import { spawnChild } from "../servers/process.js";
import { startTemporal, tuningFlags } from "../servers/temporal.js";
import { createTempDirectory } from "../setup/temp-directory.js";
import { createPrompt, getExpectedOutput } from "../workload/mock-responses.js";
import { type Provider, type ProviderOptions, startProvider } from "./provider.js";

export type Target = "perdure" | "peer";

export interface WorkerConfig {
  target: Target;
  address: string;
  taskQueue: string;
  modelUrl: string;
  /** The quota that the agent declares. */
  requestsPerMinute?: number;
}

export interface TestbedOptions {
  target?: Target;
  provider?: ProviderOptions;
  worker?: Pick<WorkerConfig, "requestsPerMinute">;
  workerCount?: number;
  /** Temporal's default dynamic config, instead of the embedded server's. */
  isStockServer?: boolean;
}

export interface StartedRun {
  id: string;
  /** Waits for the run's output, and checks it. */
  verify(): Promise<void>;
}

export interface Testbed extends AsyncDisposable {
  address: string;
  metricsUrl: string;
  client: Client;
  temporal: TemporalClient;
  provider: Provider;
  /** Starts a run that makes `modelCallCount` model calls, with one read between each two. The peer has only "support". */
  startRun(agent: string, modelCallCount: number): Promise<StartedRun>;
  getPeakWorkerMemoryMb(): Promise<number>;
}

const TASK_QUEUE = "load";
const workerPath = fileURLToPath(new URL("worker.js", import.meta.url));

const createInput = (modelCallCount: number): string =>
  createPrompt({ turns: modelCallCount - 1, calls: 1, bytes: 500 });

export const createItems = (itemCount: number, modelCallCount = 1): { input: string }[] =>
  Array.from({ length: itemCount }, () => ({ input: createInput(modelCallCount) }));

export async function startTestbed(options: TestbedOptions): Promise<Testbed> {
  const { target = "perdure", workerCount = 1 } = options;
  await using cleanup = new AsyncDisposableStack();
  const directory = createTempDirectory("perdure-load-");
  const metricsPort = await getPort({ host: "127.0.0.1" });
  const flags = options.isStockServer ? ["--sqlite-pragma", "journal_mode=WAL"] : tuningFlags;
  const server = await startTemporal(directory, [...flags, "--metrics-port", `${metricsPort}`]);
  cleanup.defer(server.stop);
  const { address } = server;
  const provider = cleanup.use(await startProvider(options.provider ?? {}));
  const config = { ...options.worker, target, address, taskQueue: TASK_QUEUE, modelUrl: provider.url };
  const memoryReaders: (() => Promise<number>)[] = [];
  while (memoryReaders.length < workerCount) memoryReaders.push(await startWorker(config, directory, cleanup));
  const client = cleanup.adopt(await connect({ address, taskQueue: TASK_QUEUE }), (opened) => opened.close());
  // The SDK's retry interceptor throws from a timer if the connection closes with calls open.
  const connection = cleanup.adopt(await Connection.connect({ address, interceptors: [] }), (opened) => opened.close());
  const temporal = new TemporalClient({ connection });

  async function startRun(agent: string, modelCallCount: number): Promise<StartedRun> {
    const input = createInput(modelCallCount);
    if (target === "perdure") {
      const run = await client.start(agent, input);
      return { id: run.id, verify: async () => assert.equal((await run.result()).output, getExpectedOutput(input)) };
    }
    const id = randomUUID();
    const handle = await temporal.workflow.start(agent, {
      taskQueue: TASK_QUEUE,
      workflowId: id,
      args: [input, "read"],
    });
    return { id, verify: async () => assert.equal(await handle.result(), getExpectedOutput(input)) };
  }

  const resources = cleanup.move();
  return {
    address,
    metricsUrl: `http://127.0.0.1:${metricsPort}/metrics`,
    client,
    temporal,
    provider,
    startRun,
    getPeakWorkerMemoryMb: async () =>
      Math.round(Math.max(...(await Promise.all(memoryReaders.map((read) => read()))))),
    [Symbol.asyncDispose]: () => resources.disposeAsync(),
  };
}

/** Resolves, once the worker is ready, with a function that reads its peak memory in MB. */
async function startWorker(
  config: WorkerConfig,
  directory: string,
  cleanup: AsyncDisposableStack,
): Promise<() => Promise<number>> {
  const child = spawnChild(process.execPath, [workerPath, JSON.stringify(config)], {
    cwd: directory,
    stdio: ["ignore", "pipe", "pipe", "ipc"],
  });
  cleanup.defer(() => child.stop("SIGKILL"));
  const waitForMessage = async (): Promise<number> => {
    const failed = child.exited.then(() => assert.fail(`The worker exited:\n${child.getOutput()}`));
    return (await Promise.race([once(child.process, "message"), failed]))[0];
  };
  await waitForMessage();
  return () => {
    child.process.send("memory");
    return waitForMessage();
  };
}
