import { fileURLToPath } from "node:url";
import { spawnChild } from "../servers/process.js";
import type { TrialConfig, TrialResult } from "./target-process.js";

const targetProcessPath = fileURLToPath(new URL("target-process.js", import.meta.url));

export interface TrialOptions {
  /** An empty working directory. */
  directory: string;
  timeoutMs: number;
  profileDirectory: string | undefined;
}

/** Measures one target in a new process. */
export async function runTrial(
  config: TrialConfig,
  { directory, timeoutMs, profileDirectory }: TrialOptions,
): Promise<TrialResult> {
  const flags = profileDirectory ? ["--cpu-prof", `--cpu-prof-dir=${profileDirectory}`] : [];
  const child = spawnChild(process.execPath, [...flags, targetProcessPath, JSON.stringify(config)], {
    cwd: directory,
    stdio: ["ignore", "pipe", "pipe", "ipc"],
    timeout: timeoutMs,
    // Temporal's workers treat SIGTERM as a request to drain, which a hung worker never completes.
    killSignal: "SIGKILL",
  });
  let trialResult: TrialResult | undefined;
  child.process.on("message", (message) => {
    trialResult = message as TrialResult;
  });
  const exitCode = await child.exited;
  if (exitCode === 0 && trialResult) return trialResult;
  const cause = child.process.killed ? `did not exit within ${timeoutMs / 1000} s` : "failed";
  throw new Error(`${config.targetName} ${cause}:\n${child.getOutput()}`);
}
