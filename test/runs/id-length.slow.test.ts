// PostgreSQL stores at most 255 characters of a workflow id, a task queue or a search attribute. SQLite has no limit.
import { randomBytes, randomUUID } from "node:crypto";
import { batch, connect } from "perdure";
import { afterAll, describe, expect, it } from "vitest";
import { address, collectEvents, createTestEngine } from "../support/engine.js";
import { temporalClient } from "../support/temporal-client.js";
import { createCallStep, createScriptedAgent, expiredKeyStep, getToolResultTexts, getUserTexts } from "./support.js";

const COLUMN_LENGTH = 255;
const createId = (filler: string, length = 200) => randomUUID().padEnd(length, filler);
const countCharacters = (text: string) => [...text].length;

let isKeyValid = false;
const createParentAgent = (subAgent, level: number) =>
  createScriptedAgent(
    `level_${level}`.padEnd(64, "_"),
    [createCallStep(subAgent.name, { task: "Do it." }), (request) => ({ text: getToolResultTexts(request).at(-1) })],
    { tools: [subAgent] },
  );
const leaf = createScriptedAgent("leaf", [{ text: "Done." }]);
const delegating = createParentAgent(leaf, 1);
const tree = [2, 3, 4, 5].reduce(createParentAgent, delegating);
const chat = createScriptedAgent("c".repeat(64), [(request) => ({ text: getUserTexts(request).join(" ") })]);
const flakyLeaf = createScriptedAgent("flaky", [() => (isKeyValid ? { text: "Done." } : expiredKeyStep)]);
const flakyTree = createScriptedAgent(
  "over_flaky",
  [createCallStep("flaky", { task: "Do it." }), () => (isKeyValid ? { text: "Done." } : expiredKeyStep)],
  { tools: [flakyLeaf] },
);
const nightly = batch({ name: "nightly", agent: tree, items: () => [{ input: "Go." }] });

const taskQueue = createId("q", COLUMN_LENGTH);
const encryptionKeys = [{ id: "k1", key: randomBytes(32).toString("base64") }];
const { client, stop } = await createTestEngine({
  agents: [tree, chat],
  batches: [nightly],
  taskQueue,
  encryptionKeys,
});
afterAll(stop);

const listWorkflows = (query: string) => Array.fromAsync(temporalClient.workflow.list({ query }));

it("keeps every workflow id and search attribute within 255 characters", async () => {
  const scheduleId = createId("s");
  await client.schedules.set(scheduleId, { cron: "0 0 1 1 *", batch: nightly });
  await client.schedules.trigger(scheduleId);
  // The first two differ only in their last character, which a shortened id omits.
  const prefix = createId("語", 199);
  const sendMessage = async (sessionId: string) => {
    expect((await (await client.session(delegating, sessionId).send("Go.")).result()).output).toBe("Done.");
    const { runId } = client.session(delegating, sessionId);
    expect(await client.run(runId).describe()).toMatchObject({ sessionId, usage: { turns: 3 } });
  };
  await Promise.all([`${prefix}a`, `${prefix}b`, createId("😀")].map(sendMessage));
  const job = await client.batch(leaf, [{ input: "Go." }], { id: createId("й") });
  expect(await Array.fromAsync(job.results())).toMatchObject([{ output: "Done." }]);
  await expect
    .poll(() => Array.fromAsync(client.jobs({ schedule: scheduleId })))
    .toMatchObject([{ status: "completed", usage: { turns: 11 } }]);
  await expect.poll(() => Array.fromAsync(client.schedules.list())).toMatchObject([{ id: scheduleId }]);

  const query = `TaskQueue = '${taskQueue}'`;
  // The schedule's action and tree, three sessions with a sub-agent each, one item, and two jobs with a page each.
  await expect.poll(() => listWorkflows(query)).toHaveLength(1 + 6 + 3 * 2 + 1 + 2 * 2);
  const workflows = await listWorkflows(query);
  const keyrings = await listWorkflows("WorkflowType = 'perdureKeys'");
  const ownKeyrings = keyrings.filter(({ workflowId }) => workflowId.includes(taskQueue.slice(0, 36)));
  expect(ownKeyrings).toHaveLength(1);
  const values = [...workflows, ...ownKeyrings].flatMap(({ workflowId, typedSearchAttributes }) => [
    workflowId,
    ...typedSearchAttributes.getAll().flatMap(({ key, value }) => {
      if (key.name === "TemporalScheduledById") return `temporal-sys-scheduler:${value}`;
      return key.type === "KEYWORD" ? `${value}` : [];
    }),
  ]);
  expect(values.filter((value) => countCharacters(value) > COLUMN_LENGTH || !value.isWellFormed())).toEqual([]);
  await client.schedules.delete(scheduleId);
});

it("still checks encryption keys on a task queue with a long name", async () => {
  const otherKeys = [{ id: "k1", key: randomBytes(32).toString("base64") }];
  await expect(connect({ address, taskQueue, encryptionKeys: otherKeys })).rejects.toThrow("is not the one");
});

it("rejects a task queue name that the server may be unable to store", async () => {
  await expect(connect({ address, taskQueue: `${taskQueue}q` })).rejects.toThrow("`taskQueue` has 256 characters");
});

it("resumes a sub-agent under the same shortened id after a retry", async ({ onTestFinished }) => {
  const engine = await createTestEngine({ agents: [flakyTree] });
  onTestFinished(engine.stop);
  // The length of a sub-agent's id at depth 5, or of a custom workflow's child.
  const workflowId = createId("r", 250);
  await temporalClient.workflow.start("perdureRun", {
    workflowId,
    taskQueue: engine.taskQueue,
    args: [{ v: 1, agent: flakyTree.name, input: "Go." }],
  });
  const run = engine.client.run(workflowId);
  await expect(run.result()).rejects.toMatchObject({ code: "model_error" });
  isKeyValid = true;
  await run.retry();
  expect((await run.result()).output).toBe("Done.");
  const [first, second] = (await collectEvents(run, "tool.started")).map(({ subRunId }) => subRunId!);
  expect(second).toBe(first);
  expect(first!.length).toBeLessThanOrEqual(COLUMN_LENGTH);
  expect(await collectEvents(engine.client.run(first!), "run.retried")).toHaveLength(1);
});

describe("a longer id that 0.1.0 stored", () => {
  const { temporal } = (client as any).store;

  it("remains its session's id", async () => {
    const sessionId = createId("s");
    const workflowId = `session.${chat.name}.${sessionId}`;
    await temporal.workflow.signalWithStart("perdureRun", {
      workflowId,
      taskQueue,
      args: [{ v: 1, agent: chat.name, sessionId }],
      signal: "message",
      signalArgs: [{ id: "1", content: "one" }],
    });
    const session = client.session(chat, sessionId);
    expect((await (await session.send("two")).result()).output).toBe("one two");
    expect(session.runId).toBe(workflowId);
    expect(await client.session(chat, sessionId).transcript()).toHaveLength(4);
    await client.session(chat, sessionId).close();
    expect(await collectEvents(client.session(chat, sessionId), "answer.completed")).toHaveLength(2);
  });

  it("remains its schedule's id", async () => {
    const scheduleId = `${taskQueue}/legacy`;
    const work = { scheduleId: "legacy", run: { v: 1, agent: chat.name, input: "Old." } };
    await temporal.schedule.create({
      scheduleId,
      spec: { cronExpressions: ["0 0 1 1 *"] },
      action: { type: "startWorkflow", workflowType: "perdureScheduled", taskQueue, args: [work, { overlap: "skip" }] },
    });
    await client.schedules.set("legacy", { cron: "0 0 1 1 *", agent: chat, input: "New." });
    await expect
      .poll(async () => (await temporal.schedule.getHandle(scheduleId).describe()).action.args[0].run.input)
      .toBe("New.");
    await expect.poll(() => Array.fromAsync(client.schedules.list())).toMatchObject([{ id: "legacy" }]);
  });
});
