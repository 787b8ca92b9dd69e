// The recorded scenarios, by file name. Every new code path through a workflow needs one.
import type { Client as TemporalClient } from "@temporalio/client";
import type { Client, Run } from "perdure";
import { download, nightly } from "./app.js";
import { batchApi } from "./batch-api.js";
import { mcpOutage } from "./mcp-outage.js";
import { rateLimited } from "./rate-limited.js";
import { waitForApprovalId, waitUntil, waitUntilSettled } from "./wait-until.js";

interface ScenarioContext {
  client: Client;
  temporal: TemporalClient;
  runCustomWorkflow(): Promise<unknown>;
}

export interface Scenario {
  /** Passed to `startEngine()`. */
  options?: object;
  /** Replaces the agents of `app.ts`. */
  createAgents?(): Promise<object[]>;
  execute(context: ScenarioContext): Promise<unknown>;
}

/** Not a secret: it encrypts only the recordings. */
export const encryptionKeys = [{ id: "recorded", key: Buffer.alloc(32, 7).toString("base64") }];

export const [firstVoter, secondVoter] = ["finance-1", "finance-2"].map((id) => ({ user: { id }, wait: 120_000 }));

async function approveWithBothVoters(client: Client, run: Run) {
  const approvalId = await waitForApprovalId(run);
  for (const voter of [firstVoter, secondVoter]) await client.approvals.approve(approvalId, voter);
}

/** Creates a scenario that starts one run of `agent` and passes it to `driveRun`. */
const createRunScenario = (
  agent: string,
  driveRun: (run: Run, client: Client) => Promise<unknown>,
  options?: object,
): Scenario => ({
  options,
  execute: async ({ client }) => driveRun(await client.start(agent, "Begin."), client),
});

export const scenarios: Record<string, Scenario> = {
  tools: createRunScenario("clerk", (run) => run.result()),
  "rate-limited": rateLimited,
  corrected: createRunScenario("typist", (run) => run.result()),
  "encrypted-and-stored": createRunScenario("exporter", (run) => run.result(), { encryptionKeys }),
  "rolled-over-and-compacted": createRunScenario("marathon", (run) => run.result(), { rolloverEvents: 40 }),

  "expired-and-escalated": createRunScenario("waiter", async (run, client) => {
    for await (const event of run.events())
      if (event.type === "approval.escalated")
        await client.approvals.approve(event.approvalId, { user: { id: "board-1", roles: ["board"] } });
  }),

  parked: createRunScenario("payer", async (run, client) =>
    client.approvals.approve(await waitForApprovalId(run), firstVoter),
  ),

  "edited-paused-and-steered": createRunScenario("payer", async (run, client) => {
    const edit = await client.approvals.approve(await waitForApprovalId(run), { ...firstVoter, args: { cents: 50 } });
    await run.pause();
    await run.steer("Be brief.");
    await client.approvals.approve(edit.approvalId, secondVoter);
    await run.resume();
    await run.result();
  }),

  "doubted-and-denied": createRunScenario("doubter", async (run, client) => {
    await client.approvals.deny(await waitForApprovalId(run), { ...firstVoter, note: "It went through." });
    await run.result();
  }),

  "verified-and-resolved": createRunScenario("resolver", async (run, client) => {
    for await (const event of run.events()) {
      const isAwaited = event.type === "tool.in_doubt" && event.name === "wire_awaited";
      const id = isAwaited ? event.id : event.type === "approval.requested" && event.approval.doubts?.[0]?.id;
      if (id) await client.inDoubtCalls.resolve(id, { user: firstVoter.user, outcome: "applied" });
    }
  }),

  // The first turn's waits are carried through continue-as-new. The second turn's stays open.
  waiting: createRunScenario(
    "collector",
    async (run, client) => {
      for await (const event of run.events()) {
        if (event.type === "tool.suspended" && event.callId === "call-2-1") return;
        if (event.type !== "tool.completed" || event.name !== "poll") continue;
        await client.approvals.approve(await waitForApprovalId(run), { ...firstVoter, answer: "yes" });
        await client.sendEvent("paid", { cents: 100 });
      }
    },
    { rolloverEvents: 40 },
  ),

  // A duplicate waits for the key. The first run's last request expires, and its compensation fails once.
  "claimed-and-compensated": createRunScenario("remitter", async (run, client) => {
    await waitForApprovalId(run);
    const duplicate = await client.start("repeater", "Begin.");
    await waitUntil(async () => (await duplicate.describe()).waits.length > 0);
    await approveWithBothVoters(client, run);
    for await (const event of run.events())
      if (event.type === "approval.requested" && event.approval.limit)
        await client.approvals.approve(event.approval.id, firstVoter);
    await duplicate.result();
    await waitUntil(async () => (await run.describe()).compensation?.status === "failed");
    await run.compensate({ user: firstVoter.user });
  }),

  "sub-agent": createRunScenario("manager", async (run, client) => {
    await approveWithBothVoters(client, run);
    await run.result();
  }),

  cancelled: createRunScenario("manager", async (run) => {
    await waitForApprovalId(run);
    await run.cancel();
    await waitUntilSettled(run);
  }),

  "failed-and-retried": {
    async execute({ client }) {
      const run = await client.start("poster", "Begin.", { budget: { turns: 1 } });
      await waitUntilSettled(run);
      await run.retry({ budget: { turns: 5 } });
      await run.result();
    },
  },

  sessions: {
    options: { rolloverEvents: 20 },
    async execute({ client }) {
      const [open, closed] = [client.session("chat", "open"), client.session("chat", "closed")];
      for (const id of ["a", "b", "a", "c", "d"]) await waitUntilSettled(await open.send("Hello?", { id }));
      await closed.send("Hello?");
      await closed.close();
      await client.run(closed.runId).result();
    },
  },

  "batch-retried": {
    async execute({ client }) {
      const items = ["a", "b", "c"].map((key) => ({ key, input: "Post." }));
      const job = await client.batch("poster", items, { concurrency: 1, budget: { turns: 3 } });
      await job.ended();
      await job.retryFailed({ budget: { turns: 100 } });
      await job.ended();
    },
  },

  "batch-item-retried": {
    async execute({ client }) {
      const job = await client.batch("recovering", [{ input: "Post." }]);
      await job.ended();
      await client.run(`${job.id}.0`).retry();
      await job.ended();
    },
  },

  "batch-waiting": {
    async execute({ client }) {
      const job = await client.batch("payer", [{ input: "Pay." }, { input: "Pay." }], { concurrency: 1 });
      await waitUntil(async () => (await job.progress()).waiting === 2);
      await approveWithBothVoters(client, await waitUntil(() => findFirstRun(client)));
      await waitUntil(async () => (await job.progress()).completed === 1);
    },
  },

  // One item is waiting for approval, one is running and one is pending when the job continues as new.
  "batch-continued-as-new": {
    async execute({ client, temporal }) {
      const items = ["pay", "download", "post"].map((input) => ({ input }));
      const job = await client.batch("dispatcher", items, { id: "continued", concurrency: 1 });
      await download.started.promise;

      // A job has no `rolloverEvents` option. Ignored signals exceed its 8 MB history limit, and compress to nothing.
      const workflow = temporal.workflow.getHandle(job.id);
      const firstExecution = (await workflow.describe()).runId;
      for (let count = 0; count < 17; count++) await workflow.signal("padding", new Uint8Array(500_000));
      // The job checks its history size only after a signal that it handles.
      await job.setConcurrency(1);
      await waitUntil(async () => (await workflow.describe()).runId !== firstExecution);

      download.released.resolve();
      await waitUntil(async () => (await job.progress()).completed === 2);
      await approveWithBothVoters(client, client.run(`${job.id}.0`));
      await job.ended();
    },
  },

  "mcp-outage": mcpOutage,

  "batch-api": batchApi,

  "scheduled-run": {
    async execute({ client }) {
      await client.schedules.set("digest", { cron: "0 2 1 1 *", agent: "poster", input: "Post." });
      await client.schedules.trigger("digest");
      await (await waitUntil(() => findFirstRun(client))).result();
    },
  },

  "scheduled-batch": {
    async execute({ client }) {
      await client.schedules.set("audit", { cron: "0 2 1 1 *", batch: nightly });
      await client.schedules.trigger("audit");
      await (await waitUntil(() => findFirstRun(client))).result();
    },
  },

  "run-key": {
    async execute({ client, temporal }) {
      await (await client.start("poster", "Post.", { key: "ended" })).result();
      await waitForApprovalId(await client.start("payer", "Pay.", { key: "open" }));
      const listLocks = () => Array.fromAsync(temporal.workflow.list({ query: "WorkflowType = 'perdureRunKeyLock'" }));
      await waitUntil(async () => (await listLocks()).length >= 2);
      // A signal-with-start ends a lock's start delay.
      for (const { workflowId, taskQueue } of await listLocks())
        await temporal.workflow.signalWithStart("perdureRunKeyLock", { workflowId, taskQueue, signal: "wake" });
    },
  },

  "invoke-and-ask": {
    async execute({ client, runCustomWorkflow }) {
      const answerQuestion = async () =>
        client.approvals.approve(await waitForApprovalId(client.run("question")), { ...firstVoter, answer: "yes" });
      await Promise.all([runCustomWorkflow(), answerQuestion()]);
    },
  },
};

async function findFirstRun(client: Client) {
  for await (const { id } of client.runs()) return client.run(id);
}
