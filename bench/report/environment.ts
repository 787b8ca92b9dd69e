import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { availableParallelism, cpus, totalmem } from "node:os";
import { temporalExecutable, tuningFlags } from "../servers/temporal.js";

/** Returns the hardware and software versions, for comparing results between machines. */
export function describeEnvironment(): Record<string, unknown> {
  const manifest = readFileSync(new URL("../../package.json", import.meta.url), "utf8");
  return {
    platform: `${process.platform} ${process.arch}`,
    cpu: cpus()[0]?.model,
    cores: availableParallelism(),
    memoryGb: Math.round(totalmem() / 1e9),
    node: process.version,
    temporal: execFileSync(temporalExecutable, ["--version"], { encoding: "utf8" }).trim(),
    tuningFlags,
    peers: (JSON.parse(manifest) as { dependencies: Record<string, string> }).dependencies,
  };
}
