// Runs the built CLI as a real process, in a temporary project directory.
import { spawn, spawnSync } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { existsSync, mkdirSync, mkdtempSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { type TestContext, vi } from "vitest";
import { address } from "./engine.js";

export const REPOSITORY_ROOT = fileURLToPath(new URL("../..", import.meta.url));
export const CLI_PATH = join(REPOSITORY_ROOT, "dist/cli/main.js");

/** Whether util-linux's `script`, which `spawnInTerminal` uses to allocate a pseudo-terminal, is installed. */
export const hasPseudoTerminal = (): boolean => spawnSync("script", ["--version"]).status === 0;

export const parseJsonLines = (text: string): any[] =>
  text
    .trimEnd()
    .split("\n")
    .map((line) => JSON.parse(line));

const toShellCommand = (words: string[]) => words.map((word) => `'${word.replaceAll("'", "'\\''")}'`).join(" ");

/** Only these variables are inherited, so that no provider key or other server's address reaches the child. */
function createBaseEnvironment(): NodeJS.ProcessEnv {
  const { HOME, PATH, TMPDIR, TEMPORAL_CLI_PATH } = process.env;
  return { HOME, PATH, TMPDIR, TEMPORAL_CLI_PATH, TERM: "xterm", TZ: "UTC" };
}

/** Spawns `command` as the leader of a new process group, and captures its output. */
function spawnCaptured(command: string, args: string[], options: { cwd?: string; env: NodeJS.ProcessEnv }) {
  const child = spawn(command, args, { ...options, detached: true });
  const output = { stdout: "", stderr: "" };
  const searchOffsets = { stdout: 0, stderr: 0 };
  for (const stream of ["stdout", "stderr"] as const)
    child[stream].setEncoding("utf8").on("data", (chunk) => (output[stream] += chunk));
  const exited = once(child, "close").then(([code]) => ({ ...output, code }));
  return {
    child,
    /** The output so far. */
    output,
    /** Resolves once the process, and every descendant that shares its output, has exited. */
    exited,
    sendKeys: (keys: string) => child.stdin.write(keys),
    /** Waits for `pattern` to match `stream`, after the previous match in that stream. */
    waitForOutput: (pattern: RegExp, stream: "stdout" | "stderr" = "stdout") =>
      vi.waitFor(
        () => {
          const match = pattern.exec(output[stream].slice(searchOffsets[stream]));
          if (!match) throw new Error(`${stream} does not match ${pattern}:\n${output.stdout}\n${output.stderr}`);
          searchOffsets[stream] += match.index + match[0].length;
          return match;
        },
        { timeout: 100_000, interval: 25 },
      ),
    /** Signals the whole process group, as a terminal does on Ctrl-C. */
    killGroup(signal: NodeJS.Signals) {
      if (child.exitCode === null && child.signalCode === null) process.kill(-child.pid!, signal);
      return exited;
    },
  };
}

/** Runs a command that needs no project directory against `taskQueue` on the suite's server. */
export const runCliOnTaskQueue = (taskQueue: string, ...args: string[]) =>
  spawnCaptured(process.execPath, [CLI_PATH, ...args, "--address", address, "--task-queue", taskQueue], {
    env: createBaseEnvironment(),
  }).exited;

export interface CliFixtureOptions {
  /** File contents by name, written to the project directory. */
  files?: Record<string, string | Uint8Array>;
  /** Use an embedded server in the project directory instead of a unique task queue on the suite's server. */
  embedded?: boolean;
  env?: NodeJS.ProcessEnv;
}

/**
 * Creates an ES module project with `perdure` and `zod` installed and `perdure` on its PATH. When the test finishes,
 * its processes are killed and the directory is deleted.
 */
export function createCliFixture(
  { onTestFinished }: Pick<TestContext, "onTestFinished">,
  options: CliFixtureOptions = {},
) {
  const cwd = mkdtempSync(join(tmpdir(), "perdure-cli-"));
  const processes: ReturnType<typeof spawnCaptured>[] = [];
  onTestFinished(async () => {
    await Promise.all(processes.map(({ killGroup }) => killGroup("SIGKILL")));
    rmSync(cwd, { recursive: true, force: true, maxRetries: 5 });
  });

  const resolvePath = (name: string) => join(cwd, name);
  const writeFile = (name: string, content: string | Uint8Array = "") => writeFileSync(resolvePath(name), content);
  mkdirSync(resolvePath("node_modules"));
  mkdirSync(resolvePath("bin"));
  symlinkSync(REPOSITORY_ROOT, resolvePath("node_modules/perdure"));
  symlinkSync(join(REPOSITORY_ROOT, "node_modules/zod"), resolvePath("node_modules/zod"));
  const launcher = `#!/bin/sh\nexec ${toShellCommand([process.execPath, CLI_PATH])} "$@"\n`;
  writeFileSync(resolvePath("bin/perdure"), launcher, { mode: 0o755 });
  for (const [name, content] of Object.entries({ "package.json": '{"type":"module"}', ...options.files }))
    writeFile(name, content);

  const taskQueue = `cli-${randomUUID()}`;
  const env: NodeJS.ProcessEnv = {
    ...createBaseEnvironment(),
    PATH: `${resolvePath("bin")}:${process.env.PATH}`,
    ...(!options.embedded && { TEMPORAL_ADDRESS: address, PERDURE_TASK_QUEUE: taskQueue }),
    ...options.env,
  };

  function spawnCommand(command: string, ...args: string[]) {
    const spawned = spawnCaptured(command, args, { cwd, env });
    processes.push(spawned);
    return spawned;
  }
  const spawnCli = (...args: string[]) => spawnCommand("perdure", ...args);
  const runCli = (...args: string[]) => spawnCli(...args).exited;

  return {
    env,
    taskQueue,
    resolvePath,
    writeFile,
    /** Returns an empty string if the file does not exist. */
    readFile: (name: string) => (existsSync(resolvePath(name)) ? readFileSync(resolvePath(name), "utf8") : ""),
    removeFile: (name: string) => rmSync(resolvePath(name)),
    spawnCommand,
    spawnCli,
    runCli,
    /** Runs the CLI with `--json` and parses its stdout. */
    runCliJson: async (...args: string[]) => JSON.parse((await runCli(...args, "--json")).stdout),
    runShell: (script: string) => spawnCommand("sh", "-c", script).exited,
    /** Spawns a command in a pseudo-terminal of 72 columns and 24 rows. */
    spawnInTerminal: (...words: string[]) =>
      spawnCommand("script", "-qefc", `stty cols 72 rows 24; exec ${toShellCommand(words)}`, "/dev/null"),
  };
}
