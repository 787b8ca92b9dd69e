// npm run record:histories
// Runs every scenario, and replaces the recorded histories of the version in package.json, unless it is released.
import { globSync, mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { hostname, tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { gzipSync } from "node:zlib";
import { Connection, Client as TemporalClient } from "@temporalio/client";
import { NativeConnection, Worker } from "@temporalio/worker";
import { connect, startEngine } from "perdure";
import { agents, nightly, tools } from "./app.js";
import {
  bundleCustomWorkflow,
  createMemoryStorage,
  type Execution,
  type Recording,
  readRunsAndJobs,
} from "./recording.js";
import { type Scenario, scenarios } from "./scenarios.js";
import { currentVersion, getWritableDirectory } from "./versions.js";

/** Lets notification workflows finish and the visibility index catch up. */
const SETTLE_DELAY_MS = 2000;

const outputDirectory = getWritableDirectory(currentVersion);
const dataDir = mkdtempSync(join(tmpdir(), "perdure-record-"));
const server = await startEngine({ dataDir, taskQueue: "idle" });
const { address } = server;
const connection = await Connection.connect({ address, channelArgs: { "grpc.max_receive_message_length": -1 } });
const temporal = new TemporalClient({ connection });
try {
  const recordings = await Promise.all(
    Object.entries(scenarios).map(async ([name, scenario]) => [name, await recordScenario(name, scenario)] as const),
  );
  mkdirSync(outputDirectory, { recursive: true });
  for (const path of globSync(join(outputDirectory, "*.json.gz"))) rmSync(path);
  for (const [name, recording] of recordings) {
    const anonymizedJson = JSON.stringify(recording)
      .replaceAll(`@${hostname()}`, "@host")
      .replaceAll(process.cwd(), "");
    writeFileSync(join(outputDirectory, `${name}.json.gz`), gzipSync(anonymizedJson));
  }
} finally {
  await connection.close();
  await server.stop();
  rmSync(dataDir, { recursive: true, force: true });
}

async function recordScenario(taskQueue: string, { options, createAgents, execute }: Scenario): Promise<Recording> {
  const blobs = {};
  const { encryptionKeys = [] } = (options ?? {}) as any;
  const connectionOptions = { address, taskQueue, encryptionKeys, storage: createMemoryStorage(blobs) };
  const definitions = { agents: (await createAgents?.()) ?? agents, tools, batches: [nightly] };
  const engine = await startEngine({ ...options, ...connectionOptions, ...definitions } as any);
  await execute({ client: engine.client, temporal, runCustomWorkflow: () => runCustomWorkflow(taskQueue) });
  await sleep(SETTLE_DELAY_MS);
  await engine.stop();
  await sleep(SETTLE_DELAY_MS);
  const executions = await fetchExecutions(taskQueue);
  const client = await connect(connectionOptions);
  const readings = await readRunsAndJobs(client, executions).finally(() => client.close());
  console.log(`${taskQueue}: ${executions.length} histories`);
  return { executions, blobs, readings };
}

async function runCustomWorkflow(perdureQueue: string): Promise<void> {
  const taskQueue = `${perdureQueue}.own`;
  const nativeConnection = await NativeConnection.connect({ address });
  const worker = await Worker.create({
    connection: nativeConnection,
    taskQueue,
    workflowBundle: await bundleCustomWorkflow(),
  });
  await worker.runUntil(
    temporal.workflow.execute("ownWorkflow", { workflowId: "own", taskQueue, args: [perdureQueue] }),
  );
  await nativeConnection.close();
}

async function fetchExecutions(taskQueue: string): Promise<Execution[]> {
  const query = `TaskQueue IN ('${taskQueue}', '${taskQueue}.own')`;
  const { executions } = await connection.workflowService.listWorkflowExecutions({ namespace: "default", query });
  const getStartTimeMs = ({ startTime }) => Number(startTime.seconds) * 1000 + startTime.nanos / 1e6;
  return Promise.all(
    executions
      .sort((a: any, b: any) => getStartTimeMs(a) - getStartTimeMs(b))
      .map(async ({ execution, type }: any) => ({
        id: execution.workflowId,
        execution: execution.runId,
        type: type.name,
        description: await connection.workflowService.describeWorkflowExecution({ namespace: "default", execution }),
        history: await temporal.workflow.getHandle(execution.workflowId, execution.runId).fetchHistory(),
      })),
  );
}
