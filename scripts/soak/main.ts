// npm run soak -- [ITEMS] [SUBMITTED]
// Runs a job of ITEMS at concurrency 20 and kills the worker twice. Then checks that a job of SUBMITTED items starts.
import assert from "node:assert/strict";
import { type ChildProcess, fork } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { type BatchItem, connect, startEngine } from "perdure";

const CONCURRENCY = 20;
const [itemCount = 10_000, submittedCount = itemCount * 10] = process.argv.slice(2).map(Number);
assert(itemCount >= 100 && submittedCount >= 100, "Usage: npm run soak -- [ITEMS] [SUBMITTED], each at least 100.");

const dataDir = mkdtempSync(join(tmpdir(), "perdure-soak-"));
const taskQueue = "soak";
const startWorker = (): ChildProcess => fork(new URL("worker.ts", import.meta.url), [dataDir, taskQueue]);
const toMegabytes = (bytes: number): number => Math.round(bytes / 2 ** 20);
const getSecondsSince = (startTime: number): number => Math.round((performance.now() - startTime) / 100) / 10;

// This engine only runs the embedded server. Its worker polls an unused task queue.
const server = await startEngine({ dataDir, taskQueue: "idle" });
const client = await connect({ dataDir, taskQueue });
let worker = startWorker();
try {
  const memorySamples = await runJobWithWorkerKills();
  await submitLargeJob();
  // A small job ends before the caches have filled.
  if (itemCount >= 5000) assertMemoryIsStable(memorySamples);
} finally {
  worker.kill("SIGKILL");
  await client.close();
  await server.stop();
  rmSync(dataDir, { recursive: true, force: true });
}

type MemorySample = Record<"client" | "worker", number>;

/** Returns a memory sample, in MB, after each tenth of the items. */
async function runJobWithWorkerKills(): Promise<MemorySample[]> {
  const startTime = performance.now();
  const job = await client.batch("clerk", generateItems(itemCount), { id: "soak", concurrency: CONCURRENCY });
  const outcomes = new Uint8Array(itemCount);
  const memorySamples: MemorySample[] = [];
  let endedCount = 0;
  for await (const { index, key, status, error } of job.results()) {
    assert.equal(status, "completed", error?.message);
    assert.equal(key, `row-${index}`);
    assert.equal(outcomes[index], 0, `${key} has a second outcome.`);
    outcomes[index] = 1;
    if (++endedCount % Math.floor(itemCount / 10) !== 0) continue;
    const sample = { client: getClientHeapMb(), worker: await getWorkerRssMb() };
    const memoryText = `client heap ${sample.client} MB, worker RSS ${sample.worker} MB`;
    console.log(`${endedCount} items, ${getSecondsSince(startTime)} s: ${memoryText}`);
    if (memorySamples.push(sample) > 2) continue;
    worker.kill("SIGKILL");
    worker = startWorker();
    console.log("Killed the worker.");
  }
  const seconds = getSecondsSince(startTime);
  assert.equal(endedCount, itemCount, `Only ${endedCount} of ${itemCount} items have an outcome.`);
  const writeCount = await verifyWrites();
  const activeCount = await getPeakConcurrency();
  console.log(
    `${itemCount} outcomes in ${seconds} s, ${writeCount} writes, none twice, at most ${activeCount} active.`,
  );
  assert(activeCount <= CONCURRENCY, `${activeCount} items were active concurrently; the limit is ${CONCURRENCY}.`);
  return memorySamples;
}

/** Asserts that each item wrote once or has an `unknown` write, and returns the number of writes. */
async function verifyWrites(): Promise<number> {
  const writes = readFileSync(join(dataDir, "ledger"), "utf8").trim().split("\n");
  const writingRunIds = new Set(writes);
  assert.equal(writingRunIds.size, writes.length, "A write was repeated.");
  for (let index = 0; index < itemCount; index++) {
    if (writingRunIds.has(`soak.${index}`)) continue;
    const statuses: string[] = [];
    for await (const event of client.run(`soak.${index}`).events()) {
      if (event.type === "tool.completed") statuses.push(event.status);
    }
    assert.deepEqual(statuses, ["unknown"], `The write of item ${index} was lost.`);
  }
  return writes.length;
}

function assertMemoryIsStable(memorySamples: MemorySample[]): void {
  for (const processName of ["client", "worker"] as const) {
    const [middle = 0, last = 0] = [memorySamples[4]?.[processName], memorySamples[9]?.[processName]];
    assert(last <= middle * 1.25, `The ${processName}'s memory grew from ${middle} MB to ${last} MB.`);
  }
}

async function submitLargeJob(): Promise<void> {
  const [startTime, initialHeapMb] = [performance.now(), getClientHeapMb()];
  let peakHeapMb = initialHeapMb;
  const onItem = (index: number): void => {
    if (index % 10_000 === 9999) peakHeapMb = Math.max(peakHeapMb, getClientHeapMb());
  };
  const job = await client.batch("clerk", generateItems(submittedCount, onItem), { concurrency: CONCURRENCY });
  const heapText = `client heap ${initialHeapMb} MB, at most ${peakHeapMb} MB`;
  console.log(`Submitted ${submittedCount} in ${getSecondsSince(startTime)} s: ${heapText}.`);
  let endedCount = 0;
  for await (const _ of job.results()) if (++endedCount === CONCURRENCY) break;
  const seconds = getSecondsSince(startTime);
  console.log(`Its first ${endedCount} outcomes arrived after ${seconds} s: worker RSS ${await getWorkerRssMb()} MB.`);
  await job.cancel();
  const { progress } = await job.ended();
  assert.equal(progress.completed + progress.failed + progress.skipped, submittedCount);
}

function* generateItems(count: number, onItem?: (index: number) => void): Generator<BatchItem> {
  for (let index = 0; index < count; index++) {
    onItem?.(index);
    yield { key: `row-${index}`, input: { invoice: `INV-${index}`, memo: "Office supplies. ".repeat(10) } };
  }
}

/** Uses the server's start and end time of each run, so it is independent of the job's own counters. */
async function getPeakConcurrency(): Promise<number> {
  // The visibility index is eventually consistent.
  while (!(await client.runs({ status: "running" })[Symbol.asyncIterator]().next()).done) await sleep(1000);
  const changes: [time: number, change: number][] = [];
  for await (const { startedAt, endedAt } of client.runs()) {
    changes.push([Date.parse(startedAt), 1], [endedAt ? Date.parse(endedAt) : Infinity, -1]);
  }
  assert.equal(changes.length, 2 * itemCount, "The server does not list one run for each item.");
  let [activeCount, peakCount] = [0, 0];
  for (const [, change] of changes.sort((a, b) => a[0] - b[0] || a[1] - b[1])) {
    activeCount += change;
    peakCount = Math.max(peakCount, activeCount);
  }
  return peakCount;
}

function getClientHeapMb(): number {
  globalThis.gc?.();
  return toMegabytes(process.memoryUsage().heapUsed);
}

async function getWorkerRssMb(): Promise<number> {
  worker.send("memory");
  const [bytes] = await once(worker, "message");
  return toMegabytes(bytes);
}
