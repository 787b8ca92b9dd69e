// Writes the data directory fixture of the version in package.json. Temporal stores the host name, so replace it:
// unshare --map-root-user --uts sh -c 'hostname localhost && npx tsx test/upgrades/data-directory/record.ts'
import assert from "node:assert/strict";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { hostname, tmpdir } from "node:os";
import { join } from "node:path";
import { DatabaseSync } from "node:sqlite";
import { Connection, Client as TemporalClient } from "@temporalio/client";
import { msToTs } from "@temporalio/common";
import { type Client, dataConverter, startEngine } from "perdure";
import { encryptionKeys, firstVoter, secondVoter } from "../scenarios.js";
import { currentVersion, getWritableDirectory } from "../versions.js";
import { waitForApprovalId, waitUntil, waitUntilSettled } from "../wait-until.js";
import { createAgents } from "./app.js";
import { DATABASE_FILE, FIXTURE_NAME, saveFixture } from "./fixture.js";

/** For the retention period and the schedule's interval, so that the fixture does not change with the date. */
const CENTURY = "36500 days";

const fixtureDirectory = join(getWritableDirectory(currentVersion), FIXTURE_NAME);
assert.equal(hostname(), "localhost", `The host name must be "localhost". See the command in ${import.meta.filename}.`);
// Stack traces contain absolute paths.
Error.stackTraceLimit = 0;

const dataDir = mkdtempSync(join(tmpdir(), "perdure-fixture-"));
try {
  await populateDataDirectory();
  // The server is stopped with SIGKILL, which leaves its latest transactions in the write-ahead log.
  const database = new DatabaseSync(join(dataDir, DATABASE_FILE));
  database.exec("PRAGMA wal_checkpoint(TRUNCATE)");
  database.close();
  assertNoLocalPaths(readFileSync(join(dataDir, DATABASE_FILE)), DATABASE_FILE);
  saveFixture(dataDir, fixtureDirectory);
} finally {
  rmSync(dataDir, { recursive: true, force: true });
}

async function populateDataDirectory(): Promise<void> {
  // Keeps the server running while the other engine's worker drains.
  const server = await startEngine({ dataDir, taskQueue: "idle" });
  const connection = await Connection.connect({ address: server.address });
  try {
    const config = { workflowExecutionRetentionTtl: msToTs(CENTURY) };
    await connection.workflowService.updateNamespace({ namespace: "default", config });
    const agents = createAgents({ dataDir, injectFaults: true });
    const engine = await startEngine({ dataDir, encryptionKeys, agents });
    await startWorkloads(engine.client).finally(() => engine.stop());
    await checkDecryptedPayloads(
      new TemporalClient({ connection, dataConverter: dataConverter({ dataDir, encryptionKeys }) }),
    );
  } finally {
    await connection.close();
    await server.stop();
  }
}

async function startWorkloads(client: Client): Promise<void> {
  const startRun = (id: string, steps: string) => client.start("clerk", steps, { id });

  const halfApproved = await startRun("half-approved", "export post pay");
  await client.approvals.approve(await waitForApprovalId(halfApproved), firstVoter);

  const edited = await startRun("edited", "pay");
  await client.approvals.approve(await waitForApprovalId(edited), { ...firstVoter, args: { cents: 50 } });

  await waitForApprovalId(await client.start("manager", "delegate", { id: "parent" }));
  await waitForApprovalId(await startRun("in-doubt", "wire wire"));
  await waitUntilSettled(await startRun("failed", "post fail"));

  const paused = await startRun("paused", "post pay");
  const approvalId = await waitForApprovalId(paused);
  await paused.pause();
  await paused.steer("Be brief.");
  for (const voter of [firstVoter, secondVoter]) await client.approvals.approve(approvalId, voter);

  await (await client.session("clerk", "session").send("export post", { id: "first" })).result();
  await client.schedules.set("digest", { every: CENTURY, agent: "clerk", input: "post" });

  // The "running" item hangs in `download` and holds the only slot, so the last item does not start.
  const inputs = { completed: "post", failed: "post fail", waiting: "pay", running: "post download", pending: "post" };
  const items = Object.entries(inputs).map(([key, input]) => ({ key, input }));
  await client.batch("clerk", items, { id: "job", concurrency: 1 });
  await waitUntil(async () => {
    const events = await Array.fromAsync(client.run("job.3").events({ follow: false }));
    return events.some((event) => event.type === "tool.started" && event.name === "download");
  });
}

/** The encryption key is committed, so encrypted payloads must not contain local paths either. */
async function checkDecryptedPayloads(temporal: TemporalClient): Promise<void> {
  const [codec] = temporal.options.loadedDataConverter.payloadCodecs;
  async function checkValue(value: any, workflowId: string): Promise<void> {
    if (typeof value !== "object" || value === null || value instanceof Uint8Array) return;
    if (value.metadata?.encoding) assertNoLocalPaths(Buffer.from((await codec.decode([value]))[0].data!), workflowId);
    else for (const child of Object.values(value)) await checkValue(child, workflowId);
  }
  for await (const { workflowId, history } of temporal.workflow.list().intoHistories())
    await checkValue(history, workflowId);
}

function assertNoLocalPaths(bytes: Buffer, source: string): void {
  for (const path of [process.cwd(), dataDir]) assert(!bytes.includes(path), `${source} contains the path ${path}.`);
}
