// Runs the workflow on a separate worker, next to Perdure's: npx tsx examples/custom-workflow/main.ts
import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { Client } from "@temporalio/client";
import { NativeConnection, Worker } from "@temporalio/worker";
import { dataConverter, startEngine } from "perdure";
import * as activities from "./activities.js";
import { drafter, lookupOrder } from "./app.js";
import type { answerComplaint } from "./workflows.js";

const dataDir = await mkdtemp(join(tmpdir(), "custom-workflow-"));
const engine = await startEngine({ agents: [drafter], tools: [lookupOrder], dataDir, taskQueue: "perdure" });
const connection = await NativeConnection.connect({ address: engine.address });
try {
  // Use the encryption keys and storage of Perdure's workers, so that both can decode each other's payloads.
  const connectionOptions = { connection, dataConverter: dataConverter({ dataDir }) };
  const taskQueue = "help-desk";
  const workflowsPath = fileURLToPath(new URL("./workflows.ts", import.meta.url));
  const worker = await Worker.create({ ...connectionOptions, taskQueue, workflowsPath, activities });
  await worker.runUntil(async () => {
    const options = { workflowId: "complaint-T-88", taskQueue, args: ["T-88"] as [string] };
    const workflow = await new Client(connectionOptions).workflow.start<typeof answerComplaint>(
      "answerComplaint",
      options,
    );
    const result = workflow.result();
    const workflowEnded = new AbortController();
    await Promise.all([result.finally(() => workflowEnded.abort()), simulateApprover(workflowEnded.signal)]);
    console.log(`The workflow's result: ${await result}`);
  });
} finally {
  await connection.close();
  await engine.stop();
  await rm(dataDir, { recursive: true });
}

/** In production a person answers, in the console or with `perdure approve ID --answer send`. */
async function simulateApprover(signal: AbortSignal): Promise<void> {
  for (; !signal.aborted; await sleep(200)) {
    for await (const { id, question } of engine.client.approvals.list({ role: "lead" })) {
      console.log(`In the inbox: ${question?.text}\nThis example plays the lead, and answers "send".`);
      await engine.client.approvals.approve(id, { user: { id: "lead-1", roles: ["lead"] }, answer: "send" });
      return;
    }
  }
}
