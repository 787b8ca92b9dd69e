import { once } from "node:events";
import { createServer } from "node:http";
import { getErrorMessage } from "../../protocol/errors.js";
import { resolveSettings } from "../../store/settings.js";
import { createWorker } from "../../worker/worker.js";
import { formatDefinitions, loadAppDefinitions } from "../app.js";
import { withServer } from "../connection.js";
import { createInterruptSignal, createUsageError } from "../exit.js";
import type { ConnectionFlags, Endpoint } from "../flags.js";
import { printLine } from "../output.js";
import { sanitizeToSingleLine } from "../sanitize.js";

interface WorkerFlags extends ConnectionFlags {
  concurrency?: number;
  metrics?: Endpoint;
  health?: Endpoint;
}

export async function runWorker(path: string, flags: WorkerFlags): Promise<void> {
  const definitions = await loadAppDefinitions(path);
  const stopSignal = createInterruptSignal();
  let isHealthy = async (): Promise<boolean> => false;
  if (flags.health) await serveHealth(flags.health, () => isHealthy());
  await withServer(flags, async (connection) => {
    const metrics = flags.metrics && `${flags.metrics.host ?? "0.0.0.0"}:${flags.metrics.port}`;
    const worker = await createWorker({ ...definitions, ...connection, concurrency: flags.concurrency, metrics });
    if (stopSignal.aborted) return worker.shutdown();
    isHealthy = () => worker.isHealthy();
    stopSignal.addEventListener("abort", () => printLine("Stopping after in-flight calls finish."));
    const workerResult = worker.run();
    const { address, taskQueue } = resolveSettings(connection);
    printLine(
      sanitizeToSingleLine(
        `Worker ready on task queue "${taskQueue}" at ${address}, with ${formatDefinitions(definitions)}.`,
      ),
    );
    await workerResult;
  });
  printLine("Stopped.");
}

async function serveHealth({ host, port }: Endpoint, isHealthy: () => Promise<boolean>): Promise<void> {
  const server = createServer(async (_request, response) => {
    const healthy = await isHealthy();
    response.writeHead(healthy ? 200 : 503, { "content-type": "text/plain" }).end(healthy ? "ok\n" : "unavailable\n");
  });
  await once(server.listen(port, host), "listening").catch((error: unknown) => {
    throw createUsageError(`Cannot serve health checks (${getErrorMessage(error)}). Set --health to another port.`);
  });
}
