// A recording holds one scenario's workflow histories and blobs, and what a client read from them at the time.
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { gunzipSync } from "node:zlib";
import { bundleWorkflowCode, DefaultLogger } from "@temporalio/worker";
import type { Client } from "perdure";
import { HISTORIES_DIRECTORY } from "./versions.js";

export interface Execution {
  id: string;
  execution: string;
  type: string;
  /** Temporal's protobuf messages, as JSON. */
  description: object;
  history: object;
}

export interface Recording {
  /** Oldest first. */
  executions: Execution[];
  blobs: Record<string, string>;
  /** The result of `readRunsAndJobs()` when the scenario was recorded. */
  readings: Record<string, any>;
}

export const loadRecordings = (): [name: string, Recording][] =>
  readdirSync(HISTORIES_DIRECTORY, { recursive: true, encoding: "utf8" })
    .filter((name) => name.endsWith(".json.gz"))
    .map((name) => [name, JSON.parse(gunzipSync(readFileSync(join(HISTORIES_DIRECTORY, name))).toString())]);

export const createMemoryStorage = (blobs: Recording["blobs"]) => ({
  put: async (key: string, bytes: Uint8Array) => (blobs[key] = Buffer.from(bytes).toString("base64")),
  get: async (key: string) => Buffer.from(blobs[key], "base64"),
});

export const bundleCustomWorkflow = () =>
  bundleWorkflowCode({
    workflowsPath: join(import.meta.dirname, "custom-workflow.js"),
    logger: new DefaultLogger("ERROR"),
  });

/** Returns everything that `client` can read about the runs and jobs in `executions`, by id. */
export async function readRunsAndJobs(client: Client, executions: Execution[]): Promise<Recording["readings"]> {
  const readings = {};
  for (const [id, type] of new Map(executions.map(({ id, type }) => [id, type]))) {
    if (type === "perdureJob") {
      const job = client.job(id);
      readings[id] = { summary: await job.describe(), results: await Array.fromAsync(job.results({ follow: false })) };
    } else if (type === "perdureRun") {
      const run = client.run(id);
      const events = await Array.fromAsync(run.events({ follow: false }));
      readings[id] = { summary: await run.describe(), events, transcript: await run.transcript() };
    }
  }
  return JSON.parse(JSON.stringify(readings));
}
