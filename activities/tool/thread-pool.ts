import { availableParallelism } from "node:os";
import { MessageChannel, type MessagePort } from "node:worker_threads";
import type { Piscina } from "piscina";
import type { ToolContext } from "../../agent/context.js";
import type { ResolvedTool } from "../../agent/resolved-tool.js";
import type { Json } from "../../protocol/content.js";
import type { LeaseClock } from "./lease-clock.js";
import type { BodyOutcome } from "./result.js";

export interface ThreadTask {
  module: string;
  name: string;
  args: Json;
  timeout: number;
  ctx: Omit<ToolContext, "deps" | "signal" | "safepoint" | "progress">;
  /** Holds `flags`. Shared memory reaches a thread that never yields. */
  shared: Int32Array;
  /** Carries `ThreadMessage`s from the thread, and cancellation to it. */
  port: MessagePort;
  /** The memory of a fenced call's `LeaseClock`. */
  lease?: BigInt64Array;
}

export type ThreadMessage = "started" | { progress: Json };

const flags = { claimed: 0, cancelled: 1 };

/** The thread claims a task to run it, and the worker to withdraw it. Only the first succeeds. */
export const claimTask = (shared: Int32Array): boolean => Atomics.exchange(shared, flags.claimed, 1) === 0;
export const isCancelled = (shared: Int32Array): boolean => Atomics.load(shared, flags.cancelled) === 1;

/** After this a queued call is reported as not started, before the activity's timeout would report it as lost. */
const QUEUE_TIMEOUT_MS = 60_000;

/** The pool for `thread` tools, started on first use. */
export class ThreadPool {
  private pool?: Promise<Piscina>;

  /**
   * `abandoned` terminates the thread. Cancellation only aborts `ctx.signal`, because the body may be in the middle of a write.
   * `onStart` is called once a thread is free and has loaded the tool.
   */
  async run(
    { thread: module = "", name, timeout }: ResolvedTool,
    args: Json,
    { deps: _deps, safepoint: _safepoint, signal, progress, ...ctx }: ToolContext,
    abandoned: AbortSignal,
    onStart: () => void,
    lease?: LeaseClock,
  ): Promise<BodyOutcome> {
    this.pool ??= startPool();
    const shared = new Int32Array(new SharedArrayBuffer(8));
    const { port1: workerPort, port2: port } = new MessageChannel();
    const stop = new AbortController();
    const withdrawTask = (): unknown => claimTask(shared) && stop.abort();
    const queueTimer = setTimeout(withdrawTask, QUEUE_TIMEOUT_MS);
    workerPort.on("message", (message: ThreadMessage) =>
      message === "started" ? onStart() : progress(message.progress),
    );
    abandoned.addEventListener("abort", () => stop.abort());
    signal.addEventListener("abort", () => {
      Atomics.store(shared, flags.cancelled, 1);
      workerPort.postMessage("cancel");
      withdrawTask();
    });
    try {
      const task: ThreadTask = { module, name, args, timeout, ctx, shared, port, lease: lease?.shared };
      return await (await this.pool).run(task, { signal: stop.signal, transferList: [port] as never });
    } catch (error) {
      return stop.signal.aborted ? "threadPoolBusy" : { error };
    } finally {
      clearTimeout(queueTimer);
      workerPort.removeAllListeners().close();
    }
  }

  async close(): Promise<void> {
    await (await this.pool)?.destroy();
  }
}

async function startPool(): Promise<Piscina> {
  const { Piscina } = await import("piscina");
  return new Piscina({
    filename: new URL("./thread-entry.js", import.meta.url).href,
    minThreads: 0,
    maxThreads: Math.max(2, availableParallelism()),
    idleTimeout: 60_000,
    atomics: "disabled",
    workerData: { perdureThread: true },
  });
}
