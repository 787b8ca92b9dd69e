import { execFile } from "node:child_process";
import { randomBytes, randomUUID } from "node:crypto";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { Client } from "@temporalio/client";
import { NativeConnection, Worker } from "@temporalio/worker";
import { dataConverter, ToolError } from "perdure";
import { afterAll, describe, expect, it } from "vitest";
import { address, createTestEngine, waitForEvent } from "../support/engine.js";
import { createMapStorage, createScriptedAgent, createTool, expiredKeyStep, getUserTexts } from "./support.js";

const wireRunIds: string[] = [];
const tools = [
  createTool("echo", ({ value }) => value),
  createTool("pay", (_, { user, context, approvedBy }) => [user.id, context, approvedBy[0].id], { approval: true }),
  createTool("reject", () => Promise.reject(new ToolError("There is no such order."))),
  createTool("wire", (_, { runId }) => (wireRunIds.push(runId) === 1 ? Promise.reject(new Error("Reset.")) : "Wired.")),
];
const agents = [
  createScriptedAgent("counter", [(request) => ({ text: `${getUserTexts(request)[0]!.length}` })]),
  createScriptedAgent("expired_key", [expiredKeyStep]),
];

const encryptionKeys = [{ id: "k1", key: randomBytes(32).toString("base64") }];
const settings = { address, storage: createMapStorage(), encryptionKeys };
const { client, stop, taskQueue } = await createTestEngine({ agents, tools, ...settings });

const customWorkerOptions = {
  connection: await NativeConnection.connect({ address }),
  dataConverter: dataConverter(settings),
};
const customTaskQueue = randomUUID();
const workflowsPath = fileURLToPath(new URL("./fixtures/workflows.js", import.meta.url));
const worker = await Worker.create({ ...customWorkerOptions, taskQueue: customTaskQueue, workflowsPath });
const running = worker.run();
afterAll(async () => {
  worker.shutdown();
  await running;
  await Promise.all([customWorkerOptions.connection.close(), stop()]);
});

/** Starts a workflow that calls `invoke` or `ask` once, and returns it with the child run that the call starts. */
async function startWorkflow(type: "invokeWorkflow" | "askWorkflow", args: unknown[], options: object = {}) {
  const id = randomUUID();
  const workflow = await new Client(customWorkerOptions).workflow.start(type, {
    workflowId: randomUUID(),
    taskQueue: customTaskQueue,
    args: [...args, { id, taskQueue, ...options }],
  });
  return {
    workflow,
    run: client.run(id),
    getResult: () => workflow.result().catch(({ cause }) => Promise.reject(cause)),
  };
}
const runInvokeWorkflow = async (name, input, options?) =>
  (await startWorkflow("invokeWorkflow", [name, input], options)).getResult();

async function waitForPendingApproval({ id: runId }, expect) {
  await expect.poll(() => Array.fromAsync(client.approvals.list({ runId }))).toHaveLength(1);
  return (await Array.fromAsync(client.approvals.list({ runId })))[0]!;
}
const leadVoteOptions = { user: { id: "lead-1", roles: ["lead"] }, wait: "1 minute" };

describe.concurrent("invoke", () => {
  it.for([[{ a: [1, null] }], ["42"], [42], [""], [["a", "b"]], [false]])("returns %j unchanged", async ([value]) => {
    expect(await runInvokeWorkflow("echo", { value })).toEqual(value);
  });

  it("returns null for a tool without a result, and output and usage for an agent", async () => {
    expect(await runInvokeWorkflow("echo", {}, { id: undefined })).toBeNull();
    expect(await runInvokeWorkflow("counter", "Hello")).toMatchObject({ output: "5", usage: { turns: 1 } });
  });

  it("derives a run id of at most 255 characters from a workflow id of that length", async () => {
    const workflowId = randomUUID().padEnd(255, "語");
    const args = ["reject", {}, { taskQueue }];
    const { cause } = await new Client(customWorkerOptions).workflow
      .execute("invokeWorkflow", { workflowId, taskQueue: customTaskQueue, args })
      .catch((error) => error);
    const [{ runId }] = cause.details;
    expect(runId).toHaveLength(255);
    expect(await client.run(runId).describe()).toMatchObject({ agent: "reject" });
  });

  it("passes large arguments and results intact and encrypted", async () => {
    const value = "secret ".repeat(500_000);
    expect((await runInvokeWorkflow("echo", { value })) === value).toBe(true);
    expect([...settings.storage.blobs.values()].map((blob) => Buffer.from(blob).includes("secret"))).not.toContain(
      true,
    );
    expect(settings.storage.blobs.size).toBeGreaterThan(1);
  });

  it("waits for approval if the tool requires it", async ({ expect }) => {
    const { run, getResult } = await startWorkflow("invokeWorkflow", ["pay", {}], {
      user: { id: "clerk-1" },
      context: "EU",
    });
    await client.approvals.approve((await waitForPendingApproval(run, expect)).id, leadVoteOptions);
    expect(await getResult()).toEqual(["clerk-1", "EU", "lead-1"]);
  });

  it.for([
    ["reject", {}, {}, "tool_error", "There is no such order."],
    ["expired_key", "Go.", {}, "model_error", "The key has expired."],
    ["nothing", {}, {}, "engine_error", '"nothing"'],
    ["echo", {}, { budjet: {} }, "invalid", "budjet"],
  ] as const)("of %s fails the workflow, with the cause", async ([name, input, options, type, expectedMessage]) => {
    await expect(runInvokeWorkflow(name, input, options)).rejects.toMatchObject({
      type,
      message: expect.stringContaining(expectedMessage),
    });
  });

  it("requires approval before retry() repeats an in-doubt write", async ({ expect }) => {
    const { run, getResult } = await startWorkflow("invokeWorkflow", ["wire", {}]);
    await expect(getResult()).rejects.toMatchObject({ type: "tool_error" });
    await run.retry();
    const request = await waitForPendingApproval(run, expect);
    expect(wireRunIds).toHaveLength(1);
    await client.approvals.approve(request.id, leadVoteOptions);
    expect((await run.result()).output).toBe("Wired.");
  });

  it("requires approval before retry() repeats a write that threw ToolError", async ({ expect }) => {
    const { run, getResult } = await startWorkflow("invokeWorkflow", ["reject", {}]);
    await expect(getResult()).rejects.toMatchObject({ type: "tool_error" });
    await run.retry();
    expect((await waitForPendingApproval(run, expect)).doubts).toMatchObject([
      { reason: "It ran, but reported an error." },
    ]);
  });

  it("cancels its run when the workflow is cancelled", async ({ expect }) => {
    const { run, workflow } = await startWorkflow("invokeWorkflow", ["pay", {}]);
    await waitForPendingApproval(run, expect);
    await workflow.cancel();
    await expect(workflow.result()).rejects.toMatchObject({ cause: { name: "CancelledFailure" } });
    await waitForEvent(run, "run.cancelled");
  });
});

describe.concurrent("ask", () => {
  it("accepts only an answer in `options`, from a user in `roles`", async ({ expect }) => {
    const { run, getResult } = await startWorkflow("askWorkflow", ["Send it?"], {
      options: ["yes", "no"],
      roles: ["lead"],
    });
    const { id, question } = await waitForPendingApproval(run, expect);
    expect(question).toEqual({ text: "Send it?", options: ["yes", "no"] });
    const castVote = (options) => client.approvals.approve(id, { ...leadVoteOptions, ...options });
    await expect(castVote({ answer: "maybe" })).rejects.toMatchObject({ code: "invalid_args" });
    await expect(castVote({ answer: "yes", user: { id: "clerk-1" } })).rejects.toMatchObject({ code: "forbidden" });
    await castVote({ answer: "no" });
    expect(await getResult()).toBe("no");
  });

  it("tells who answered or declined, with `details`", async ({ expect }) => {
    const [answered, declined] = await Array.fromAsync([1, 2], () =>
      startWorkflow("askWorkflow", ["Why?"], { details: true }),
    );
    const { user } = leadVoteOptions;
    await client.approvals.approve((await waitForPendingApproval(answered.run, expect)).id, {
      ...leadVoteOptions,
      answer: "Late.",
    });
    await client.approvals.deny((await waitForPendingApproval(declined.run, expect)).id, {
      ...leadVoteOptions,
      note: "No idea.",
    });
    expect([await answered.getResult(), await declined.getResult()]).toEqual([
      { type: "answer", answer: "Late.", user },
      { type: "declined", user, note: "No idea." },
    ]);
  });

  it("returns undefined when denied or expired", async ({ expect }) => {
    const [denied, expired] = [
      await startWorkflow("askWorkflow", ["Why?"]),
      await startWorkflow("askWorkflow", ["Why?"], { expiresIn: "1s" }),
    ];
    await client.approvals.deny((await waitForPendingApproval(denied.run, expect)).id, leadVoteOptions);
    expect([await denied.getResult(), await expired.getResult()]).toEqual([undefined, undefined]);
  });
});

it("the custom workflow example combines activities, a tool, an agent and a question", async () => {
  const { stdout } = await promisify(execFile)(
    process.execPath,
    ["--import", "tsx", "examples/custom-workflow/main.ts"],
    {
      env: { ...process.env, MISTRAL_API_KEY: "" },
    },
  );
  expect(stdout.trim().split("\n")).toEqual([
    "Loaded ticket T-88.",
    "In the inbox: Send this reply about the Burr grinder? It has shipped. We are sorry for the wait.",
    'This example plays the lead, and answers "send".',
    "Mailed customer@example.com: Your grinder is on its way. It has shipped. We are sorry for the wait.",
    "The workflow's result: sent",
  ]);
});
