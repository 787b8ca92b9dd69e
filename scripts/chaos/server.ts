import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import getPort from "get-port";
import { connect } from "perdure";
import { findTemporal } from "../../worker/embedded/binary.js";
import { tuningFlags } from "../../worker/overrides/server-tuning.js";

/** "tuned" has the embedded server's settings, such as eager activities. "stock" has Temporal's defaults. */
export type ServerKind = "tuned" | "stock";

/** A Temporal server on a database file, which can be killed and started again at the same address. */
export async function startServer(directory: string, kind: ServerKind) {
  const [executable, port] = await Promise.all([findTemporal(), getPort({ host: "127.0.0.1" })]);
  const address = `127.0.0.1:${port}`;
  const flags = kind === "tuned" ? tuningFlags : ["--sqlite-pragma", "journal_mode=WAL"];
  const args = [
    "server",
    "start-dev",
    "--headless",
    "--ip",
    "127.0.0.1",
    "--port",
    `${port}`,
    "--db-filename",
    "temporal.db",
  ];
  const env = { HOME: directory, TEMPORAL_VERSION_CHECK_DISABLED: "1" };
  let child: ChildProcess;

  async function startProcess(): Promise<void> {
    child = spawn(executable, [...args, ...flags], { cwd: directory, env, stdio: "ignore" });
    while (child.exitCode === null) {
      const client = await connect({ address }).catch(() => sleep(200));
      if (client) return client.close();
    }
    throw new Error(`The Temporal server exited with code ${child.exitCode} during start-up.`);
  }

  async function killProcess(): Promise<void> {
    if (child.kill("SIGKILL")) await once(child, "exit");
  }

  await startProcess();
  return { address, start: startProcess, kill: killProcess, [Symbol.asyncDispose]: killProcess };
}
