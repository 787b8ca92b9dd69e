import { randomUUID } from "node:crypto";
import { existsSync, mkdtempSync } from "node:fs";
import { join } from "node:path";
import type { Options } from "../options.js";
import type { Round } from "../plan.js";
import type { ServerKind } from "../scenarios.js";
import { startModelServer } from "../servers/model.js";
import { startPostgres } from "../servers/postgres.js";
import type { Server } from "../servers/process.js";
import { startTemporal, tuningFlags } from "../servers/temporal.js";
import type { TargetName } from "../targets/target.js";
import { readHistoryMetrics } from "./history.js";
import type { Metrics } from "./metrics.js";
import type { TrialConfig } from "./target-process.js";
import { runTrial } from "./trial.js";

/** Only a hung target reaches it. */
const TRIAL_TIMEOUT_MS = 600_000;

const bundlerLoaders: Partial<Record<TargetName, () => Promise<{ writeBundle(path: string): Promise<void> }>>> = {
  floor: () => import("../targets/floor/bundle.js"),
  peerPrebuilt: () => import("../targets/temporal-ai-sdk/bundle.js"),
};

/** Measures each of `targets` once, on new servers. A scenario's first trial fixes its `load.runCount`. */
export async function* runRound(
  { scenario, targets, index }: Round,
  options: Options,
  tempDirectory: string,
): AsyncGenerator<[TargetName, Metrics]> {
  const servers = new Map<ServerKind | "model", Server>();
  const createWorkingDirectory = (): string => mkdtempSync(join(tempDirectory, `${scenario.name}-`));

  const serverStarters = {
    tuned: () => startTemporal(createWorkingDirectory(), tuningFlags),
    stock: () => startTemporal(createWorkingDirectory(), []),
    postgres: () => startPostgres(createWorkingDirectory()),
    model: () => startModelServer(scenario.modelDelayMs ?? 0),
  };

  async function getServer(kind: keyof typeof serverStarters): Promise<Server> {
    return servers.get(kind) ?? servers.getOrInsert(kind, await serverStarters[kind]());
  }

  async function measureTarget(target: TargetName): Promise<Metrics> {
    const { warmUp, load, effect = "read" } = scenario;
    const kind = scenario.targets[target] ?? "embedded";
    const server = kind === "embedded" ? undefined : await getServer(kind);
    const config: TrialConfig = {
      targetName: target,
      address: server?.address,
      serverPid: server?.pid,
      modelUrl: scenario.modelDelayMs ? (await getServer("model")).address : undefined,
      taskQueue: `bench-${randomUUID().slice(0, 8)}`,
      bundlePath: await getPrebuiltBundlePath(target, tempDirectory),
      effect,
      warmUp,
      load,
    };
    const trialResult = await runTrial(config, {
      directory: createWorkingDirectory(),
      timeoutMs: TRIAL_TIMEOUT_MS,
      profileDirectory: options.profile && join(options.profile, `${scenario.name}-${target}`),
    });
    const { runCount } = trialResult.metrics;
    // Warm-up effects and peak memory depend on `runCount`, so it must be the same for every target and round.
    if (load && runCount) scenario.load = { ...load, runCount, timeLimitMs: undefined };
    if (!server || !runCount || kind === "postgres") return trialResult.metrics;
    return { ...trialResult.metrics, ...(await readHistoryMetrics(server.address, trialResult, runCount)) };
  }

  try {
    for (const target of targets) {
      console.error(`${scenario.name}: ${target}, round ${index + 1}`);
      yield [target, await measureTarget(target)];
    }
  } finally {
    await Promise.all([...servers.values()].map((server) => server.stop()));
  }
}

async function getPrebuiltBundlePath(target: TargetName, tempDirectory: string): Promise<string | undefined> {
  const bundler = await bundlerLoaders[target]?.();
  if (!bundler) return undefined;
  const path = join(tempDirectory, `${target}-workflows.js`);
  if (!existsSync(path)) await bundler.writeBundle(path);
  return path;
}
