import { type ChildProcess, type SpawnOptions, spawn } from "node:child_process";
import { setTimeout as sleep } from "node:timers/promises";

export interface Server {
  address: string;
  pid: number | undefined;
  stop(): Promise<void>;
}

export interface ManagedChild {
  process: ChildProcess;
  /** The exit code, or null after a signal or a failure to start. */
  exited: Promise<number | null>;
  /** The tail of stdout and stderr, for error messages. */
  getOutput(): string;
  stop(signal: NodeJS.Signals): Promise<void>;
}

const runningChildren = new Set<ChildProcess>();
process.on("exit", () => {
  for (const child of runningChildren) child.kill();
});

/** Starts a process that is killed when this one exits. */
export function spawnChild(executable: string, args: string[], options: SpawnOptions): ManagedChild {
  const child = spawn(executable, args, { stdio: ["ignore", "pipe", "pipe"], env: getCleanEnvironment(), ...options });
  runningChildren.add(child);
  let output = "";
  const appendOutput = (chunk: unknown): void => {
    output = `${output}${chunk}`.slice(-4000);
  };
  child.stdout?.on("data", appendOutput);
  child.stderr?.on("data", appendOutput);
  const exited = new Promise<number | null>((resolve) => {
    child.on("exit", resolve);
    child.on("error", (error) => {
      appendOutput(error);
      resolve(null);
    });
  }).finally(() => runningChildren.delete(child));
  return {
    process: child,
    exited,
    getOutput: () => output,
    async stop(signal) {
      child.kill(signal);
      await exited;
    },
  };
}

export async function waitUntilReady(server: ManagedChild, probe: () => Promise<unknown>): Promise<void> {
  const deadline = Date.now() + 30_000;
  while (runningChildren.has(server.process) && Date.now() < deadline) {
    try {
      await probe();
      return;
    } catch {
      await sleep(100);
    }
  }
  await server.stop("SIGKILL");
  throw new Error(`${server.process.spawnfile} did not start:\n${server.getOutput()}`);
}

/** Omits variables that would change the defaults being measured, or send the load to the user's real server. */
export function getCleanEnvironment(): NodeJS.ProcessEnv {
  const excludedNames = /^(TEMPORAL_(?!CLI_PATH)|PERDURE_|DBOS_|PG|OPENAI_|NODE_ENV$)/;
  const entries = Object.entries(process.env).filter(([name]) => !excludedNames.test(name));
  return { ...Object.fromEntries(entries), TEMPORAL_VERSION_CHECK_DISABLED: "1" };
}
