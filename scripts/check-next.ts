// A Next.js app with no configuration, whose route imports an agent and starts a run on a separate worker.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import getPort from "get-port";

const TIMEOUT_MS = 120_000;

const routeSource = `
import { connect } from "perdure/client";
import { clerk } from "../../../app.ts";

export async function POST() {
  const client = await connect();
  const run = await client.start(clerk, "Add 19 and 23.");
  const { output } = await run.result();
  const conflict = await client.start(clerk, "Another input.", { id: run.id }).catch((error) => error);
  return Response.json({ output, error: \`\${conflict.name}: \${conflict.code}\` });
}
`;

/** Creates the app in `projectDirectory`, which has the agent in `app.ts`. Returns the app's directory. */
export function createNextApp(projectDirectory: string): string {
  const routeDirectory = join(projectDirectory, "web/app/ask");
  mkdirSync(routeDirectory, { recursive: true });
  writeFileSync(join(routeDirectory, "route.js"), routeSource);
  return join(projectDirectory, "web");
}

/** A worker's health check responds with 503 until it polls. */
const isReady = (origin: string): Promise<boolean> =>
  fetch(origin).then(
    ({ status }) => status !== 503,
    () => false,
  );

/** Serves the app's last build, and checks the route's response. */
export async function checkNextRoute(projectDirectory: string): Promise<void> {
  await using processes = new AsyncDisposableStack();
  const env = { ...process.env, PERDURE_DATA_DIR: join(projectDirectory, ".perdure") };
  /** Resolves with the process's origin, once it is ready. `getArgs` receives the port to listen on. */
  const startProcess = async (name: string, getArgs: (port: number) => string[]): Promise<string> => {
    const port = await getPort({ host: "127.0.0.1" });
    const args = [join("node_modules/.bin", name), ...getArgs(port)];
    const child = spawn(process.execPath, args, { cwd: projectDirectory, env, stdio: ["ignore", "ignore", "inherit"] });
    const exited = once(child, "exit");
    processes.defer(async () => void (child.kill() && (await exited)));
    const origin = `http://127.0.0.1:${port}`;
    for (const deadline = Date.now() + TIMEOUT_MS; !(await isReady(origin)); await sleep(100))
      assert.ok(child.exitCode === null && Date.now() < deadline, `\`${name}\` did not become ready on ${origin}.`);
    return origin;
  };
  await startProcess("perdure", (port) => ["worker", "app.ts", "--health", `127.0.0.1:${port}`]);
  const origin = await startProcess("next", (port) => ["start", "web", "--hostname", "127.0.0.1", "--port", `${port}`]);
  const response = await fetch(`${origin}/ask`, { method: "POST", signal: AbortSignal.timeout(TIMEOUT_MS) });
  assert.equal(response.status, 200);
  assert.deepEqual(await response.json(), { output: "Added.", error: "PerdureError: conflict" });
}
