import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { connect, type Run } from "perdure";
import { expect, it, type TestContext } from "vitest";
import { createCliFixture } from "../support/cli-fixture.js";
import { address, collectEvents } from "../support/engine.js";
import { createListedTool, ScriptedMcpServer } from "./fixtures/scripted-mcp-server.js";

type CliFixture = ReturnType<typeof createCliFixture>;

const serverPath = join(import.meta.dirname, "fixtures/mcp-stdio-server.js");

function createProject(context: TestContext, mcpOptions: object): CliFixture {
  const app = `
    import { agent, mcp } from "perdure";
    import { scriptedModel } from "perdure/testing";
    const model = scriptedModel([{ calls: [{ name: "pay", args: {} }] }, { text: "Done." }]);
    export const payer = agent({ name: "payer", model, tools: [mcp(${JSON.stringify(mcpOptions)})] });`;
  return createCliFixture(context, { files: { "app.js": app } });
}

/** The shell stays between the worker and the server, as `npx` does. */
const createLauncherOptions = (legacy: "serve" | "reject"): object => ({
  command: "sh",
  args: ["-c", '"$@"; exit', "sh", process.execPath, serverPath, ".", legacy],
});

/** In a container without an init process, an orphan that has exited stays a zombie. */
function isRunning(pid: number): boolean {
  try {
    process.kill(pid, 0);
    return !(existsSync("/proc") && /\) Z /.test(readFileSync(`/proc/${pid}/stat`, "utf8")));
  } catch {
    return false;
  }
}

/** Resolves once the server is in the middle of a call. */
async function startPayment(
  context: TestContext,
  project: CliFixture,
): Promise<{ worker: ReturnType<CliFixture["spawnCli"]>; run: Run; pid: number }> {
  const worker = project.spawnCli("worker", "app.js");
  const client = await connect({ address, taskQueue: project.taskQueue });
  context.onTestFinished(() => client.close());
  const run = await client.start("payer", "Pay.");
  await expect.poll(() => existsSync(project.resolvePath("started")), { timeout: 100_000 }).toBe(true);
  return { worker, run, pid: Number(project.readFile("pid")) };
}

it("lets a stdio server finish its write after Ctrl-C, and then ends it", async (context) => {
  const project = createProject(context, createLauncherOptions("serve"));
  const { worker, run, pid } = await startPayment(context, project);
  const exited = worker.killGroup("SIGINT");
  project.writeFile("released");
  await exited;
  expect(isRunning(pid)).toBe(false);
  project.spawnCli("worker", "app.js");
  expect(await collectEvents(run, "tool.completed")).toMatchObject([{ status: "ok", content: "Paid.\u2028" }]);
});

it("reaches a stdio server of protocol 2026-07-28, and ends it after its worker is killed", async (context) => {
  const project = createProject(context, createLauncherOptions("reject"));
  const { worker, pid } = await startPayment(context, project);
  await worker.killGroup("SIGKILL");
  await expect.poll(() => isRunning(pid)).toBe(false);
});

it("fails `perdure check` for a server that is down, a misspelled name or an unusable tool", async (context) => {
  const tools = [createListedTool("pay"), createListedTool("odd", { inputSchema: { type: "string" } })];
  using server = await new ScriptedMcpServer(tools).start();
  const { url } = server;
  for (const [options, expectedError] of [
    [{ command: "no-such-mcp-server" }, /"no-such-mcp-server" cannot be reached: ENOENT/],
    [{ url, allow: ["pya"] }, /no tool "pya", which `allow` names. It has: pay, odd/],
    [{ url }, /tool "odd" .* is not an object schema/],
    [{ url, allow: ["pay"] }, undefined],
  ] as const) {
    const { code, stderr } = await createProject(context, options).runCli("check", "app.js", "--offline");
    expect(code === 0, stderr).toBe(!expectedError);
    expect(stderr).toMatch(expectedError ?? /^$/);
  }
});
