import type { Load } from "../scenarios.js";
import type { Target } from "../targets/target.js";
import { createPrompt, getExpectedOutput } from "../workload/mock-responses.js";
import { forEachConcurrently } from "./concurrency.js";
import { getMedian, type Metrics } from "./metrics.js";
import { getOwnCpuMs, getProcessTreeCpuMs } from "./resource-usage.js";

/** Executes `load`. Outputs are verified after the timed section. */
export async function applyLoad(target: Target, load: Load, serverPid?: number): Promise<Metrics> {
  const completedRuns: { prompt: string; output: unknown; durationMs: number }[] = [];

  const before = { server: getProcessTreeCpuMs(serverPid), worker: getOwnCpuMs(), time: performance.now() };
  await forEachConcurrently(generatePrompts(load), load.concurrency, async (prompt) => {
    const startTime = performance.now();
    const output = await target.runAgent(prompt);
    completedRuns.push({ prompt, output, durationMs: performance.now() - startTime });
  });
  const runCount = completedRuns.length;
  const metrics: Metrics = {
    runCount,
    runsPerSecond: (runCount * 1000) / (performance.now() - before.time),
    latencyMs: getMedian(completedRuns.map((run) => run.durationMs)),
    workerCpuMs: (getOwnCpuMs() - before.worker) / runCount,
    serverCpuMs: (getProcessTreeCpuMs(serverPid) - before.server) / runCount || undefined,
  };

  for (const { prompt, output } of completedRuns) {
    const expected = getExpectedOutput(prompt);
    if (output !== expected) throw new Error(`Expected output "${expected}"; received ${JSON.stringify(output)}.`);
  }
  return metrics;
}

/** Checks `timeLimitMs` only after each `concurrency` prompts, so that every client gets equally many. */
function* generatePrompts({ workload, runCount, concurrency, timeLimitMs = Infinity }: Load): Generator<string> {
  const deadline = performance.now() + timeLimitMs;
  for (let index = 0; index < runCount; index++) {
    if (index % concurrency === 0 && performance.now() > deadline) return;
    yield createPrompt(workload);
  }
}
