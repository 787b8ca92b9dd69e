// The same three operations through each user interface: the library, the HTTP API and the CLI.
import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { randomUUID } from "node:crypto";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import type { Client } from "perdure";

/** Each operation resolves with text that must contain the expected outputs. */
export interface UserInterface {
  startRun(agent: string, input: string, id: string): Promise<string>;
  readRun(id: string): Promise<string>;
  runBatch(agent: string, inputs: string[]): Promise<string>;
}

const CONCURRENCY = 20;

const collectAsJson = async (items: AsyncIterable<unknown>): Promise<string> =>
  JSON.stringify(await Array.fromAsync(items));

export const createLibraryInterface = (client: Client): UserInterface => ({
  startRun: async (agent, input, id) => String((await (await client.start(agent, input, { id })).result()).output),
  readRun: (id) => collectAsJson(client.run(id).events()),
  async runBatch(agent, inputs) {
    const items = inputs.map((input) => ({ input }));
    return collectAsJson((await client.batch(agent, items, { concurrency: CONCURRENCY })).results());
  },
});

export function createHttpInterface(url: string): UserInterface {
  async function sendRequest(path: string, body?: object): Promise<string> {
    const postOptions = { method: "POST", headers: { "content-type": "application/json" }, body: JSON.stringify(body) };
    const response = await fetch(`${url}/api/${path}`, body && postOptions);
    const text = await response.text();
    assert(response.ok, text);
    return text;
  }
  const readRun = (id: string): Promise<string> => sendRequest(`runs/${id}/events`);
  return {
    startRun: (agent, input, id) => sendRequest("runs", { agent, input, id }).then(() => readRun(id)),
    readRun,
    async runBatch(agent, inputs) {
      const id = randomUUID();
      await sendRequest("batches", { id, agent, items: inputs.map((input) => ({ input })), concurrency: CONCURRENCY });
      while (!JSON.parse(await sendRequest(`batches/${id}`)).endedAt) await sleep(250);
      return sendRequest(`batches/${id}/results?limit=${inputs.length}`);
    },
  };
}

export function createCliInterface(dataDir: string): UserInterface {
  const cliPath = fileURLToPath(new URL("cli/main.js", import.meta.resolve("perdure")));
  const appPath = fileURLToPath(new URL("app.js", import.meta.url));
  async function runCli(...args: string[]): Promise<string> {
    const argv = [cliPath, ...args, "--data-dir", dataDir];
    return (await promisify(execFile)(process.execPath, argv, { maxBuffer: 2 ** 30 })).stdout;
  }
  return {
    startRun: (agent, input, id) => runCli("run", appPath, input, "--agent", agent, "--id", id, "--no-worker"),
    readRun: (id) => runCli("show", id),
    runBatch(agent, inputs) {
      const file = join(dataDir, `${randomUUID()}.jsonl`);
      writeFileSync(file, inputs.map((input) => JSON.stringify(input)).join("\n"));
      const jobFlags = ["--id", randomUUID(), "--concurrency", `${CONCURRENCY}`];
      return runCli("batch", appPath, file, "--agent", agent, ...jobFlags, "--no-worker");
    },
  };
}
