import { type ChildProcess, fork } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { connect } from "perdure";
import { createBreakpoint } from "./breakpoint.js";
import { address } from "./engine.js";

export interface WorkerProcess {
  pid: number;
  /** Sends the signal, and resolves with the exit code once the process has exited. */
  kill(signal?: NodeJS.Signals): Promise<number | null>;
}

export interface BreakpointHit {
  step: string;
  data: any;
  worker: WorkerProcess;
}

/**
 * Runs workers as child processes on a unique task queue, and connects a client to it. The caller must stop the pool.
 *
 * `app` is a JavaScript module whose default export takes `{ hitBreakpoint, variant }` and returns the worker's
 * options. `await hitBreakpoint(step, data)` records a hit, and blocks only if `step` has a breakpoint.
 */
export async function createWorkerPool(app: URL, options: object = {}) {
  const connection = { address, taskQueue: `worker-pool-${randomUUID()}`, ...options };
  const client = await connect(connection);
  const hits: BreakpointHit[] = [];
  const breakpoints = new Map<string, (hit: BreakpointHit) => Promise<unknown>>();
  const workers: WorkerProcess[] = [];

  async function handleHit(child: ChildProcess, requestId: number, hit: BreakpointHit) {
    hits.push(hit);
    const suspend = breakpoints.get(hit.step);
    breakpoints.delete(hit.step);
    const value = await suspend?.(hit);
    // The worker may have been killed while suspended, so ignore send errors.
    child.send({ requestId, value }, () => {});
  }

  return {
    client,
    taskQueue: connection.taskQueue,
    /** Every `hitBreakpoint` call from any worker, in arrival order. */
    hits,
    getHitCount: (step: string) => hits.filter((hit) => hit.step === step).length,

    /** Starts a worker. `variant` is any JSON value, which the app uses to simulate a different deployment. */
    async spawnWorker(variant?: unknown, env?: NodeJS.ProcessEnv): Promise<WorkerProcess> {
      const entryPoint = new URL("./worker-process.js", import.meta.url);
      const child = fork(entryPoint, [JSON.stringify({ app, connection, variant })], {
        execArgv: [],
        env: { ...process.env, ...env },
      });
      const exited = once(child, "exit").then(([code]) => code as number | null);
      const worker: WorkerProcess = {
        pid: child.pid!,
        kill(signal = "SIGKILL") {
          child.kill(signal);
          return exited;
        },
      };
      workers.push(worker);
      return new Promise((resolve, reject) => {
        child.on("message", (message: any) => {
          if (message === "ready") resolve(worker);
          else void handleHit(child, message.requestId, { step: message.step, data: message.data, worker });
        });
        void exited.then((code) => reject(new Error(`The worker exited with code ${code} before it was ready.`)));
      });
    },

    /** Suspends the next `hitBreakpoint(step)` call, which resolves with the value passed to `release`. */
    createBreakpoint(step: string) {
      const { hit, reached, release } = createBreakpoint<BreakpointHit, unknown>();
      breakpoints.set(step, hit);
      return { reached, release: (value?: unknown) => release(value) };
    },

    async stop() {
      await Promise.all([...workers.map((worker) => worker.kill()), client.close()]);
    },
  };
}

export type WorkerPool = Awaited<ReturnType<typeof createWorkerPool>>;
