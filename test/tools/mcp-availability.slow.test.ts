import { randomUUID } from "node:crypto";
import { setTimeout } from "node:timers/promises";
import { agent, type McpOptions, mcp, type Run, tool, waitForEvent as waitForExternalEvent } from "perdure";
import { type ScriptedModel, scriptedModel, type TestEngine } from "perdure/testing";
import { describe, expect, it } from "vitest";
import { z } from "zod";
import { collectEvents, createTestEngine, waitForEvent } from "../support/engine.js";
import { createListedTool, createTextResponse, ScriptedMcpServer } from "./fixtures/scripted-mcp-server.js";

const voter = { user: { id: "finance-1" } };
const createCallingModel = (...names: string[]): ScriptedModel =>
  scriptedModel([{ calls: names.map((name) => ({ name, args: {} })) }, { text: "Done." }]);
const startServer = (): Promise<ScriptedMcpServer> => new ScriptedMcpServer([createListedTool("pay")]).start();

async function startEngine(options: object): Promise<TestEngine & AsyncDisposable> {
  const engine = await createTestEngine(options);
  return { ...engine, [Symbol.asyncDispose]: engine.stop };
}

const createPayer = (options: McpOptions) =>
  agent({ name: "payer", description: "Pays.", model: createCallingModel("pay"), tools: [mcp(options)] });

async function expectPaidOnce(run: Run, server: ScriptedMcpServer): Promise<void> {
  const results = await collectEvents(run, "tool.completed");
  expect(results).toMatchObject([{ status: "ok", content: "Ran pay." }]);
  expect((await collectEvents(run, "tool.started")).at(-1)?.attempt).toBe(1);
  expect(server.calls).toHaveLength(1);
}

const outages: Record<string, [(server: ScriptedMcpServer) => unknown, RegExp]> = {
  "refuses connections": [(server) => server.stop(), /ECONNREFUSED/],
  "responds with 503": [(server) => Object.assign(server, { state: 503 }), /HTTP 503/],
  hangs: [(server) => Object.assign(server, { state: "hung" }), /has not responded|no response/],
};

async function endOutage(server: ScriptedMcpServer): Promise<void> {
  if (server.state === "up") await server.start();
  server.state = "up";
}

describe.each(Object.entries(outages))("an MCP server that %s", (_, [beginOutage, expectedReason]) => {
  it("at startup blocks only its own agents, whose runs can be cancelled and otherwise continue", async () => {
    using server = await startServer();
    beginOutage(server);
    const payer = createPayer({ url: `${server.url}?key=SECRET` });
    const parent = agent({ name: "parent", model: scriptedModel([{ text: "Hello." }]), tools: [payer] });
    await using engine = await startEngine({ agents: [parent], concurrency: 2 });
    const [run, ...cancelledRuns] = await Promise.all([0, 1, 2].map(() => engine.client.start(payer, "Pay.")));
    const { reason } = await waitForEvent(run, "run.blocked");
    expect(reason).toMatch(expectedReason);
    expect(reason).not.toContain("SECRET");
    await expect.poll(async () => (await run.describe()).status).toBe("waiting");
    expect((await (await engine.client.start(parent, "Hello.")).result()).output).toBe("Hello.");
    for (const cancelledRun of cancelledRuns) {
      await waitForEvent(cancelledRun, "run.blocked");
      await cancelledRun.cancel();
      await expect(cancelledRun.result()).rejects.toMatchObject({ code: "cancelled" });
    }
    await endOutage(server);
    await expectPaidOnce(run, server);
  });

  it("after an approval request delays the approved call, without using an attempt", async () => {
    using server = await startServer();
    await using engine = await startEngine({ agents: [createPayer({ url: server.url, approval: true })] });
    const runs = await Promise.all([0, 1].map(() => engine.client.start("payer", "Pay.")));
    const requests = await Promise.all(runs.map((run) => waitForEvent(run, "approval.requested")));
    beginOutage(server);
    for (const { approval } of requests) await engine.client.approvals.approve(approval.id, voter);
    for (const run of runs) expect((await waitForEvent(run, "run.blocked")).callId).toBe("call-1-1");
    await runs[1].cancel();
    const [cancelledResult] = await collectEvents(runs[1], "tool.completed");
    expect([cancelledResult.status, cancelledResult.doubtful]).toEqual(["cancelled", undefined]);
    await endOutage(server);
    await expectPaidOnce(runs[0], server);
  });
});

it("keeps an approved call for a worker that has never reached its server", async () => {
  using server = await startServer();
  const options = { agents: [createPayer({ url: server.url, approval: { editable: true } })], taskQueue: randomUUID() };
  const firstEngine = await startEngine(options);
  const firstRun = await firstEngine.client.start("payer", "Pay.");
  const { approval } = await waitForEvent(firstRun, "approval.requested");
  await firstEngine.stop();
  server.state = 503;
  await using engine = await startEngine(options);
  await expect(engine.client.approvals.approve(approval.id, { ...voter, args: { cents: 1 } })).rejects.toThrow(
    /cannot be checked until.*HTTP 503/,
  );
  await engine.client.approvals.approve(approval.id, voter);
  const run = engine.client.run(firstRun.id);
  await waitForEvent(run, "run.blocked");
  server.state = "up";
  await expectPaidOnce(run, server);
});

it("continues a parent once its sub-agent's server is back, and applies a toolChoice that names an MCP tool", async () => {
  using server = await startServer();
  server.state = 503;
  const model = createCallingModel("pay");
  const payer = agent({ name: "payer", model, toolChoice: { name: "pay" }, tools: [mcp({ url: server.url })] });
  const parentModel = scriptedModel([{ calls: [{ name: "payer", args: { task: "Pay." } }] }, { text: "Done." }]);
  await using engine = await startEngine({ agents: [agent({ name: "parent", model: parentModel, tools: [payer] })] });
  const run = await engine.client.start("parent", "Pay.");
  await expect.poll(async () => (await run.describe()).status).toBe("waiting");
  server.state = "up";
  expect(await collectEvents(run, "tool.completed")).toMatchObject([{ status: "ok" }]);
  expect(model.requests[0].toolChoice).toEqual({ type: "tool", toolName: "pay" });
});

it("does not count an outage against budget.time", async () => {
  const timeBudgetMs = 15_000;
  using server = await startServer();
  await using engine = await startEngine({ agents: [createPayer({ url: server.url, approval: true })] });
  const run = await engine.client.start("payer", "Pay.", { budget: { time: timeBudgetMs } });
  const { approval } = await waitForEvent(run, "approval.requested");
  server.state = 503;
  await engine.client.approvals.approve(approval.id, voter);
  await waitForEvent(run, "run.blocked");
  // `advanceTime` does not advance `budget.time`.
  await setTimeout(timeBudgetMs);
  server.state = "up";
  expect((await run.result()).output).toBe("Done.");
});

it("resumes another tool's wait on a worker that has never reached the agent's server", async () => {
  using server = await startServer();
  const confirm = tool({
    name: "confirm",
    description: "Waits for a confirmation.",
    input: z.object({}),
    run: () => waitForExternalEvent(eventKey, { timeout: "1 day" }),
    resume: () => "Confirmed.",
  });
  const eventKey = randomUUID();
  const tools = [confirm, mcp({ url: server.url })];
  const agents = [agent({ name: "payer", model: createCallingModel("confirm"), tools })];
  const options = { agents, taskQueue: randomUUID() };
  const firstEngine = await startEngine(options);
  const firstRun = await firstEngine.client.start("payer", "Pay.");
  await expect.poll(async () => (await firstRun.describe()).status).toBe("waiting");
  await firstEngine.stop();
  server.state = 503;
  await using engine = await startEngine(options);
  await engine.client.sendEvent(eventKey, {});
  const run = engine.client.run(firstRun.id);
  expect(await waitForEvent(run, "tool.completed")).toMatchObject({ status: "ok", content: "Confirmed." });
  await waitForEvent(run, "run.blocked");
  server.state = "up";
  expect((await run.result()).output).toBe("Done.");
});

it("starts a new session if a restarted server responds with JSON-RPC errors", async () => {
  using server = await startServer();
  await using engine = await startEngine({ agents: [createPayer({ url: server.url, approval: true })] });
  const run = await engine.client.start("payer", "Pay.");
  const { approval } = await waitForEvent(run, "approval.requested");
  server.isInitialized = false;
  await engine.client.approvals.approve(approval.id, voter);
  await expectPaidOnce(run, server);
});

it("checks a pending call against the server's current tools", async () => {
  const names = ["changed", "removed"];
  using server = await new ScriptedMcpServer(names.map((name) => createListedTool(name))).start();
  const model = createCallingModel(...names);
  const tools = [mcp({ url: server.url, approval: true, allow: [...names, "added"] })];
  await using engine = await startEngine({ agents: [agent({ name: "payer", model, tools })] });
  const run = await engine.client.start("payer", "Pay.");
  const requests = await Array.fromAsync(names, (name) =>
    waitForEvent(run, "approval.requested", ({ approval }) => approval.tool === name),
  );
  server.tools = [
    createListedTool("changed", { inputSchema: { type: "object", required: ["currency"] } }),
    createListedTool("added"),
  ];
  for (const { approval } of requests) await engine.client.approvals.approve(approval.id, voter);
  await run.result();
  expect(model.requests[1].messages.slice(-2).map(({ text }) => text)).toEqual([
    expect.stringContaining("currency"),
    expect.stringContaining("no longer exists"),
  ]);
  expect(model.requests[1].tools?.map(({ name }) => name)).toEqual(["added", "changed"]);
  expect(server.calls).toEqual([]);
});

it("blocks an agent while two servers list the same name", async () => {
  using firstServer = await startServer();
  using secondServer = await startServer();
  const tools = [firstServer, secondServer].map(({ url }) => mcp({ url }));
  await using engine = await startEngine({
    agents: [agent({ name: "payer", model: createCallingModel("pay"), tools })],
  });
  const run = await engine.client.start("payer", "Pay.");
  expect((await waitForEvent(run, "run.blocked")).reason).toContain('two tools named "pay"');
  await run.cancel();
});

it("keeps a call's result when a sibling finds that the session has ended", async () => {
  const slowCallGate = Promise.withResolvers<void>();
  const tools = [createListedTool("slow"), createListedTool("rejected")];
  using server: ScriptedMcpServer = await new ScriptedMcpServer(tools, async ({ name }) => {
    if (name === "slow") await slowCallGate.promise;
    if (name === "slow" || server.calls.length > 2) return createTextResponse("Paid.");
    await expect.poll(() => server.calls).toHaveLength(2);
    server.state = 404;
    return { status: 404 };
  }).start();
  const model = createCallingModel("slow", "rejected");
  await using engine = await startEngine({
    agents: [agent({ name: "payer", model, tools: [mcp({ url: server.url })] })],
  });
  const run = await engine.client.start("payer", "Pay.");
  await waitForEvent(run, "run.blocked");
  await expect.poll(() => server.rejectionCount).toBeGreaterThan(1);
  slowCallGate.resolve();
  server.state = "up";
  expect(await collectEvents(run, "tool.completed")).toMatchObject([{ content: "Paid." }, { content: "Paid." }]);
});

describe("a token that expires before an approved call", () => {
  async function expectTokenRefreshed(createOptions: (getToken: () => string) => object): Promise<void> {
    using server = await startServer();
    let token = "first";
    server.authorization = `Bearer ${token}`;
    const payer = createPayer({ url: server.url, approval: true, ...createOptions(() => token) });
    await using engine = await startEngine({ agents: [payer] });
    const run = await engine.client.start(payer, "Pay.");
    const { approval } = await waitForEvent(run, "approval.requested");
    server.authorization = "Bearer second";
    await engine.client.approvals.approve(approval.id, voter);
    const { reason } = await waitForEvent(run, "run.blocked");
    expect(reason).toContain("HTTP 401");
    expect(reason).not.toContain("first");
    token = "second";
    await expectPaidOnce(run, server);
  }

  it("is refreshed by a `headers` function", () =>
    expectTokenRefreshed((getToken) => ({ headers: async () => ({ authorization: `Bearer ${getToken()}` }) })));

  it("is refreshed by `authProvider`", () =>
    expectTokenRefreshed((getToken) => {
      let cachedToken = getToken();
      const onUnauthorized = async (): Promise<void> => {
        cachedToken = getToken();
      };
      return { authProvider: { token: async () => cachedToken, onUnauthorized } };
    }));
});
