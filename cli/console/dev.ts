import { fork } from "node:child_process";
import { once } from "node:events";
import { relative } from "node:path";
import type { Client } from "../../client/index.js";
import { getApproverRoles } from "../../protocol/approval.js";
import { isLoopback } from "../../protocol/loopback.js";
import { assertAppFileExists } from "../app.js";
import { withClient } from "../connection.js";
import { createInterruptSignal } from "../exit.js";
import { getConnectionFlagValues } from "../flags.js";
import { printLine, printStderr } from "../output.js";
import { sanitizeToSingleLine } from "../sanitize.js";
import { type ConsoleFlags, loadAuthenticate, startConsoleServer } from "./serve.js";
import { SourceWatcher } from "./source-watcher.js";

/** Runs the server and the console in this process, and the worker in a child that restarts when the app changes. */
export async function runDevServer(path: string, flags: ConsoleFlags): Promise<void> {
  assertAppFileExists(path);
  const watcher = new SourceWatcher(path);
  // Loading an app may open ports or files, so this process loads it only when it needs the `authenticate` export.
  const shouldLoadApp = (await watcher.scan()).includes("authenticate") || !isLoopback(flags.host);
  const authenticate = await loadAuthenticate(shouldLoadApp ? path : undefined, flags);
  const stopSignal = createInterruptSignal();
  await withClient(flags, async (client) => {
    const closeConsole = await startConsoleServer(client, flags, {
      authenticate,
      getRoles: createEligibleRolesLookup(client),
    });
    while (!stopSignal.aborted) {
      const stopWorker = startWorker(path, flags, stopSignal);
      const changedFile = await watcher.waitForChange(stopSignal);
      if (changedFile)
        printLine(sanitizeToSingleLine(`${relative(".", changedFile)} changed. Reloading; open runs are preserved.`));
      await stopWorker();
      if (changedFile) await watcher.scan();
    }
    closeConsole();
  });
}

/** Forks the worker. Returns a function that stops it and resolves after in-flight writes finish. */
function startWorker(path: string, flags: ConsoleFlags, stopSignal: AbortSignal): () => Promise<unknown> {
  const connection = Object.entries(getConnectionFlagValues(flags));
  const connectionArgs = connection.flatMap(([name, value]) => (value ? [`--${name}=${value}`] : []));
  const worker = fork(new URL("./dev-worker.js", import.meta.url), ["worker", ...connectionArgs, "--", path]);
  let isStopRequested = false;
  const exited = once(worker, "exit").then(() => {
    if (!isStopRequested && !stopSignal.aborted)
      printStderr("The worker has stopped. It starts again when the app changes; runs wait until then.");
  });
  return () => {
    isStopRequested = true;
    if (worker.connected) worker.disconnect();
    return exited;
  };
}

/**
 * Grants the developer every role that an approval request or an in-doubt call has accepted. Listing those is slow, so
 * the set is refreshed only on the routes that use roles.
 */
function createEligibleRolesLookup(client: Client): (request: Request) => Promise<string[]> {
  const roles = new Set<string>();
  return async ({ url }) => {
    if (/\/api\/(status|approvals\/.+\/(approve|deny)|in-doubt-calls\/.+\/resolve)$/.test(url)) {
      for await (const approval of client.approvals.list()) {
        for (const role of getApproverRoles(approval) ?? []) roles.add(role);
      }
      for await (const call of client.inDoubtCalls.list()) {
        for (const role of call.roles ?? []) roles.add(role);
      }
    }
    return [...roles];
  };
}
