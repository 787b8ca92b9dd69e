import { rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import type { OutageKind } from "./outage-proxy.js";
import type { SupervisedWorker } from "./worker-supervisor.js";

export interface FaultTargets {
  worker: SupervisedWorker;
  /** The link between `worker` and the server. */
  link: { setOutage(kind?: OutageKind): void };
  server: { kill(): Promise<void>; start(): Promise<void> };
  directory: string;
  /** From 10 to 20 s, which is on both sides of the time after which a write is given up. */
  durationMs: number;
}

export const KILL_WORKER = "SIGKILL of every worker";

/** By name. Each resolves once the fault is over. */
export const faults: Record<string, (targets: FaultTargets) => Promise<void>> = {
  [KILL_WORKER]: ({ worker }) => worker.kill("SIGKILL"),
  "SIGTERM of a worker": ({ worker }) => worker.kill("SIGTERM"),
  async "freeze of a worker"({ worker, durationMs }) {
    worker.sendSignal("SIGSTOP");
    await sleep(durationMs);
    worker.sendSignal("SIGCONT");
  },
  async "stall of a link"({ link, durationMs }) {
    link.setOutage("stalled");
    await sleep(durationMs);
    link.setOutage();
  },
  async "SIGKILL of the server"({ server }) {
    await server.kill();
    await server.start();
  },
  async "30 s outage of the server"({ server }) {
    await server.kill();
    await sleep(30_000);
    await server.start();
  },
  async "failure of storage"({ directory, durationMs }) {
    const flagPath = join(directory, "storage-down");
    writeFileSync(flagPath, "");
    await sleep(durationMs);
    rmSync(flagPath);
  },
};
