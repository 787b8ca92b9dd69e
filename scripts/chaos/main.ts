// npm run chaos -- [--payables] [RUNS] [SEED] [tuned|stock]
// Executes a workload on three workers under every fault in faults.ts, by default on both servers.
// SEED determines the order, target and duration of the faults, and the approvers' choices. Timing still varies.
import assert from "node:assert/strict";
import { hash } from "node:crypto";
import { once } from "node:events";
import { mkdtempDisposableSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { parseArgs } from "node:util";
import { Connection, Client as TemporalClient } from "@temporalio/client";
import { type Client, connect } from "perdure";
import { withTimeout } from "../../protocol/timeout.js";
import { createClerkWorkload } from "./clerk/workload.js";
import { faults, KILL_WORKER } from "./faults.js";
import { startOutageProxy } from "./outage-proxy.js";
import { createPayablesWorkload } from "./payables/workload.js";
import { type ServerKind, startServer } from "./server.js";
import { SupervisedWorker } from "./worker-supervisor.js";

const { values, positionals } = parseArgs({ options: { payables: { type: "boolean" } }, allowPositionals: true });
const createWorkload = values.payables ? createPayablesWorkload : createClerkWorkload;
const [runCount = values.payables ? 500 : 280, seed = 1] = positionals.slice(0, 2).map(Number);
const serverKinds = (["tuned", "stock"] as const).filter((kind) => (positionals[2] ?? kind) === kind);
const faultNames = Object.keys(faults);
assert(
  Number.isInteger(runCount) && runCount >= faultNames.length && Number.isInteger(seed) && serverKinds.length > 0,
  `Usage: npm run chaos -- [--payables] [RUNS >= ${faultNames.length}] [SEED] [tuned|stock]`,
);

/** Each fault strikes a wave of about 20 new runs, and even a short test has every fault. */
const WAVE_COUNT = faultNames.length * Math.max(1, Math.round(runCount / faultNames.length / 20));
/** A wave waits until at most this many runs are open. Otherwise a slow machine would make most writes after the last fault. */
const MAX_BACKLOG = 30;
const COMPLETION_TIMEOUT_MS = 300_000;

/** Returns a number in [0, 1) that depends only on `seed` and `label`, not on the order of calls. */
const getSeededRandom = (label: string): number =>
  hash("sha256", `${seed} ${label}`, "buffer").readUInt32BE() / 2 ** 32;

function selectFault(wave: number): string {
  const getOrder = (name: string): number => getSeededRandom(`${Math.floor(wave / faultNames.length)} ${name}`);
  return faultNames.toSorted((a, b) => getOrder(a) - getOrder(b))[wave % faultNames.length] ?? "";
}

for (const kind of serverKinds) await runChaos(kind);

async function runChaos(kind: ServerKind): Promise<void> {
  await using resources = new AsyncDisposableStack();
  const { path: directory } = resources.use(mkdtempDisposableSync(join(tmpdir(), "perdure-chaos-")));
  const ledgerPath = join(directory, "ledger");
  const server = resources.use(await startServer(directory, kind));
  const client = await connect({ address: server.address, storage: join(directory, "blobs") });
  resources.defer(() => client.close());
  const temporal = new TemporalClient({ connection: await Connection.connect({ address: server.address }) });
  resources.defer(() => temporal.connection.close());
  const targets = await Array.fromAsync([1, 2, 3], async () => {
    const link = resources.use(await startOutageProxy(server.address));
    const worker = resources.use(new SupervisedWorker([link.address, directory]));
    // One at a time, because the first registers the search attributes.
    await worker.waitUntilReady();
    return { link, worker };
  });

  const counters = new Map<string, number>();
  const incrementCounter = (name: string, amount = 1): unknown =>
    counters.set(name, (counters.get(name) ?? 0) + amount);
  const killTimes = new Map<number, number>();
  const restartWorkers = (): Promise<unknown> =>
    Promise.all(targets.map(({ worker }) => worker.waitUntilReady().then(() => worker.kill("SIGTERM"))));
  const workload = createWorkload({
    client,
    temporal,
    runCount,
    ledgerPath,
    killTimes,
    getSeededRandom,
    incrementCounter,
    restartWorkers,
    resources,
  });
  const openRuns = new Set<Promise<unknown>>();
  let startedCount = 0;
  // An unhandled rejection would end the process without stopping the server.
  const failure = new AbortController();
  const startRun = (): void => {
    const run: Promise<unknown> = workload
      .executeRun(startedCount++)
      .catch((error: unknown) => failure.abort(error))
      .finally(() => openRuns.delete(run));
    openRuns.add(run);
  };
  const waitForOpenRuns = async (maxCount: number): Promise<void> => {
    while (openRuns.size > maxCount && !failure.signal.aborted)
      await withTimeout(Promise.race(openRuns), COMPLETION_TIMEOUT_MS, () => throwOpenRuns(client, temporal));
    failure.signal.throwIfAborted();
  };
  const startTime = performance.now();
  for (let wave = 0; wave < WAVE_COUNT; wave++) {
    await Promise.all(targets.map(({ worker }) => worker.waitUntilReady()));
    await waitForOpenRuns(MAX_BACKLOG);
    while (startedCount < (runCount * (wave + 1)) / WAVE_COUNT) startRun();
    const name = selectFault(wave);
    console.log(`${name}, with ${startedCount} runs started`);
    const durationMs = 10_000 * (1 + getSeededRandom(`duration ${wave}`));
    /** Strikes the first of `candidates` to emit `event`, at a random point in that write. */
    const injectFault = async (candidates: typeof targets, event: string): Promise<void> => {
      const writers = candidates.map((target) => once(target.worker, event).then(() => target));
      const target = await withTimeout(Promise.any(writers), 10_000, () => candidates[wave % candidates.length]);
      for (const { worker } of candidates) worker.removeAllListeners();
      assert(target);
      await sleep(getSeededRandom(`offset ${wave} ${targets.indexOf(target)}`) * 600);
      if (name === KILL_WORKER) killTimes.set(target.worker.pid, Date.now());
      await faults[name]?.({ ...target, server, directory, durationMs });
    };
    // Only a kill during `pay`, which has no `verify`, leaves a call for a person to resolve.
    if (name === KILL_WORKER) await Promise.all(targets.map((target) => injectFault([target], "pay")));
    else await sleep(getSeededRandom(`delay ${wave}`) * 3000).then(() => injectFault(targets, "writing"));
    incrementCounter(name);
  }
  await waitForOpenRuns(0);
  const seconds = Math.round((performance.now() - startTime) / 1000);

  await workload.checkOutcome();
  console.log(`\n${runCount} runs with seed ${seed} on a ${kind} server, in ${seconds} s`);
  for (const [name, amount] of counters) console.log(`${String(amount).padStart(6)}  ${name}`);
}

/** Also prints what Temporal has pending for each open run, because the server's directory is then deleted. */
async function throwOpenRuns(client: Client, temporal: TemporalClient): Promise<never> {
  const openIds = (await Array.fromAsync(client.runs())).flatMap(({ id, endedAt }) => (endedAt ? [] : id));
  for (const id of openIds.slice(0, 3)) {
    const handle = temporal.workflow.getHandle(id);
    const [{ raw }, { events }] = await Promise.all([handle.describe(), handle.fetchHistory()]);
    const { pendingWorkflowTask, pendingActivities } = raw;
    console.error(id, JSON.stringify({ pendingWorkflowTask, pendingActivities, lastEvents: events?.slice(-12) }));
  }
  throw new Error(
    `No run has ended for ${COMPLETION_TIMEOUT_MS / 1000} s, with no fault in progress. Open runs: ${openIds.join(", ")}.`,
  );
}
