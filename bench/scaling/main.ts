// npm run bench:wide -- [FILTER]: measures each feature at a typical size and at 10 times that, through each interface.
import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { getRequestListener } from "@hono/node-server";
import { startEngine } from "perdure";
import { createConsole } from "perdure/console";
import { getMedian, measureDurations } from "../measure/metrics.js";
import { ticket } from "../scenarios.js";
import { startHttpServer } from "../servers/http.js";
import { createPrompt, getExpectedOutput, type Workload } from "../workload/mock-responses.js";
import { agents } from "./app.js";
import { createCliInterface, createHttpInterface, createLibraryInterface, type UserInterface } from "./interfaces.js";
import { measureColdMessages, openSession } from "./sessions.js";

const ROUNDS = 3;

const dataDir = mkdtempSync(join(tmpdir(), "perdure-scaling-"));
const { client, stop } = await startEngine({ agents, dataDir });
const { fetch } = createConsole({ client, authenticate: () => ({ id: "bench" }) });
const server = await startHttpServer(getRequestListener(fetch));
const interfaces = {
  library: createLibraryInterface(client),
  http: createHttpInterface(server.address),
  commandLine: createCliInterface(dataDir),
};
const matchesFilter = (name: string): boolean => name.includes(process.argv[2] ?? "");

try {
  for (let warmUp = 0; warmUp < 20; warmUp++)
    await interfaces.library.startRun("reader", createPrompt(ticket), `warm-${warmUp}`);
  for (const size of [12, 128]) await measureRun(`${size} tools, 4 turns`, `tools-${size}`, ticket);
  for (const calls of [10, 100]) await measureRun(`${calls} reads in a turn`, "reader", { ...ticket, turns: 1, calls });
  for (const calls of [10, 100])
    await measureRun(`${calls} writes in a turn`, "writer", { ...ticket, turns: 1, calls });
  for (const kb of [100, 1000]) await measureRun(`4 reads of ${kb} KB`, "reader", { ...ticket, bytes: kb * 1000 });
  for (const turns of [30, 300]) await measureRun(`${turns} turns of 4 KB`, "reader", { turns, calls: 1, bytes: 4096 });
  for (const size of [20, 200]) await measureBatch(size);
  for (const messageCount of [20, 200]) await measureSession(messageCount);
  for (const turns of [30, 300]) await measureColdStart(turns);
} finally {
  await server.stop();
  await stop();
  rmSync(dataDir, { recursive: true, force: true });
}

async function measureRun(name: string, agent: string, workload: Workload): Promise<void> {
  const prompt = createPrompt(workload);
  // A larger result is truncated for the model, so the digest in the output differs.
  const expectedOutput = workload.bytes > 100_000 ? `after ${workload.turns} records` : getExpectedOutput(prompt);
  let id = "";
  await measureInterfaces(name, [expectedOutput], (userInterface) => {
    id = randomUUID();
    return userInterface.startRun(agent, prompt, id);
  });
  if (id) await measureInterfaces(`${name}, read back`, [expectedOutput], (userInterface) => userInterface.readRun(id));
}

async function measureBatch(size: number): Promise<void> {
  const inputs = Array.from({ length: size }, () => createPrompt({ ...ticket, turns: 1 }));
  await measureInterfaces(`a batch of ${size}`, inputs.map(getExpectedOutput), (userInterface) =>
    userInterface.runBatch("reader", inputs),
  );
}

async function measureSession(messageCount: number): Promise<void> {
  const name = `message ${messageCount} of a session`;
  if (!matchesFilter(name)) return;
  const sendMessage = await openSession(client, 1);
  const durationsMs = await measureDurations(messageCount, sendMessage);
  printRow(name, { library: durationsMs.slice(-5) });
}

async function measureColdStart(turns: number): Promise<void> {
  const name = `three cold workers resume ${turns} turns`;
  if (matchesFilter(name)) printRow(name, { library: await measureColdMessages(dataDir, turns, ROUNDS) });
}

async function measureInterfaces(
  name: string,
  expectedOutputs: string[],
  operation: (userInterface: UserInterface) => Promise<string>,
): Promise<void> {
  if (!matchesFilter(name)) return;
  const durationsMs: Record<string, number[]> = {};
  for (let round = 0; round < ROUNDS; round++) {
    for (const [interfaceName, userInterface] of Object.entries(interfaces)) {
      const startTime = performance.now();
      const output = await operation(userInterface);
      durationsMs[interfaceName] = [...(durationsMs[interfaceName] ?? []), performance.now() - startTime];
      for (const expectedOutput of expectedOutputs)
        assert(
          output.includes(expectedOutput),
          `${name}: ${interfaceName} output does not contain "${expectedOutput}"`,
        );
    }
  }
  printRow(name, durationsMs);
}

function printRow(name: string, durationsMs: Record<string, number[]>): void {
  const cells = Object.entries(durationsMs).map(([interfaceName, values]) =>
    `${interfaceName} ${Math.round(getMedian(values))} ms`.padEnd(22),
  );
  console.log(name.padEnd(42), cells.join("").trimEnd());
}
