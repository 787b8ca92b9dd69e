import { randomUUID } from "node:crypto";
import { TestWorkflowEnvironment } from "@temporalio/testing";
import { DefaultLogger, Runtime } from "@temporalio/worker";
import { connect } from "perdure/client";
import { afterAll, expect, it, onTestFinished } from "vitest";
import { findTemporal } from "../../dist/worker/embedded/binary.js";
import { searchAttributeFlags } from "../../dist/worker/search-attributes.js";
import { payer } from "../batch/support.js";
import { createTestEngine, address as tunedAddress, waitForEvent } from "../support/engine.js";
import { temporalClient } from "../support/temporal-client.js";

const SERVER_POLL_LIMIT = 60;

Runtime.install({ logger: new DefaultLogger("ERROR"), shutdownSignals: [] });
const settings = [
  `frontend.namespaceCount=${SERVER_POLL_LIMIT}`,
  // No poll expires during a test, so one that is refused gets a slot only if a client gives one up.
  'history.longPollExpirationInterval="10m"',
  // Priority orders tasks within a partition.
  "matching.numTaskqueueReadPartitions=1",
  "matching.numTaskqueueWritePartitions=1",
];
const server = await TestWorkflowEnvironment.createLocal({
  server: {
    executable: { type: "existing-path", path: await findTemporal() },
    extraArgs: [...searchAttributeFlags, ...settings.flatMap((setting) => ["--dynamic-config-value", setting])],
    log: { format: "pretty", level: "never" },
    startupTimeout: "60s",
  },
});
afterAll(() => server.teardown());

it.for(["the same client", "another client"])(
  "confirms a vote while %s waits for more results than the server allows",
  async (waiter) => {
    const { address } = server;
    const { client, taskQueue, stop } = await createTestEngine({ address, agents: [payer] });
    onTestFinished(stop);
    const otherClient = await connect({ address, taskQueue });
    onTestFinished(() => otherClient.close());
    const [awaitedRun, votedRun] = [await client.start(payer, "large-1"), await client.start(payer, "large-2")];
    for (const run of [awaitedRun, votedRun]) await waitForEvent(run, "approval.requested");
    const approveRun = async (run) =>
      client.approvals.approve((await run.describe()).approvals[0].id, { user: { id: "ana" }, wait: "60s" });

    const handle = (waiter === "the same client" ? client : otherClient).run(awaitedRun.id);
    const results = Array.from({ length: 2 * SERVER_POLL_LIMIT }, () => handle.result());
    expect(await approveRun(votedRun)).toMatchObject({ status: "approved" });
    await votedRun.result();
    expect(await votedRun.describe()).toMatchObject({ status: "completed" });

    await approveRun(awaitedRun);
    for (const result of await Promise.all(results)) expect(result.output).toBe("Paid.");
  },
);

it.for([
  ["a stock server", server.address, server.connection],
  ["the embedded server's settings", tunedAddress, temporalClient.connection],
] as const)("dispatches a run before a backlog of low-priority runs, with %s", async ([, address, connection]) => {
  const taskQueue = { name: randomUUID() };
  const client = await connect({ address, taskQueue: taskQueue.name });
  onTestFinished(() => client.close());
  for (let index = 0; index < 10; index++) await client.start("chat", "Later.", { priority: "low" });
  const run = await client.start("chat", "Now.");

  const request = { namespace: "default", taskQueue };
  const describeQueue = () =>
    connection.workflowService.describeTaskQueue({ ...request, taskQueueType: 1, reportStats: true });
  await expect.poll(async () => Number((await describeQueue()).stats?.approximateBacklogCount)).toBe(11);
  const task = await connection.withDeadline(Date.now() + 60_000, () =>
    connection.workflowService.pollWorkflowTaskQueue(request),
  );
  expect(task.workflowExecution?.workflowId).toBe(run.id);
});
