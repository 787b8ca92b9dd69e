import { join } from "node:path";
import { Connection } from "@temporalio/client";
import getPort from "get-port";
import { type Server, spawnChild, waitUntilReady } from "./process.js";

// Not public exports. Importing them keeps the shared server identical to the embedded one.
const workerDirectory = new URL("worker/", import.meta.resolve("perdure"));
const { findTemporal }: { findTemporal(): Promise<string> } = await import(`${workerDirectory}embedded/binary.js`);
const { tuningFlags }: { tuningFlags: string[] } = await import(`${workerDirectory}overrides/server-tuning.js`);

export const temporalExecutable: string = await findTemporal();
export { tuningFlags };

/** Always passes --db-filename, because the development server is not durable without it. */
export async function startTemporal(directory: string, flags: string[]): Promise<Server> {
  const port = await getPort({ host: "127.0.0.1" });
  const address = `127.0.0.1:${port}`;
  const locationFlags = ["--ip", "127.0.0.1", "--port", `${port}`, "--db-filename", join(directory, "temporal.db")];
  const server = spawnChild(temporalExecutable, ["server", "start-dev", "--headless", ...locationFlags, ...flags], {
    cwd: directory,
  });
  await waitUntilReady(server, async () => {
    const connection = Connection.lazy({ address });
    await connection.workflowService.describeNamespace({ namespace: "default" }).finally(() => connection.close());
  });
  return { address, pid: server.process.pid, stop: () => server.stop("SIGKILL") };
}
