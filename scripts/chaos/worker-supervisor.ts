import { type ChildProcess, fork } from "node:child_process";
import { EventEmitter, once } from "node:events";

/** A worker process that is restarted whenever it exits, as under an orchestrator. Emits "writing" and the tool's name when a write starts. */
export class SupervisedWorker extends EventEmitter {
  private child!: ChildProcess;
  private ready = Promise.resolve();
  private isStopped = false;
  private markReady?: () => void;

  constructor(private readonly args: string[]) {
    super();
    this.spawnProcess();
  }

  get pid(): number {
    return this.child.pid ?? 0;
  }

  /** Resolves once the current process or its replacement is ready. */
  waitUntilReady(): Promise<void> {
    return this.ready;
  }

  sendSignal(signal: NodeJS.Signals): void {
    this.child.kill(signal);
  }

  async kill(signal: NodeJS.Signals): Promise<void> {
    this.child.kill(signal);
    await once(this.child, "exit");
  }

  [Symbol.dispose](): void {
    this.isStopped = true;
    this.child.kill("SIGKILL");
  }

  private spawnProcess(): void {
    // A worker that starts while the server is down exits before it is ready, so its replacement reuses `ready`.
    if (!this.markReady) this.ready = new Promise((resolve) => (this.markReady = resolve));
    const stderr = process.env.CHAOS_LOGS ? "inherit" : "ignore";
    this.child = fork(new URL("worker.ts", import.meta.url), this.args, { stdio: ["ignore", "ignore", stderr, "ipc"] });
    this.child.on("message", ({ tool }: { tool?: string }) => {
      if (tool) {
        for (const event of ["writing", tool]) this.emit(event);
        return;
      }
      this.markReady?.();
      this.markReady = undefined;
    });
    this.child.once("exit", () => this.isStopped || this.spawnProcess());
  }
}
