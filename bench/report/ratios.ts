import type { Metrics } from "../measure/metrics.js";
import type { Results } from "./summary.js";

interface RatioRule {
  scenario: string;
  metric: keyof Metrics;
  better: "higher" | "lower";
  /** The target that Perdure is compared with. The peer by default. */
  baseline?: "floor";
  goal: number;
}

export const ratioRules: Record<string, RatioRule> = {
  ticketThroughput: { scenario: "ticket", metric: "runsPerSecond", better: "higher", goal: 2.5 },
  floorFraction: { scenario: "ticket", metric: "runsPerSecond", better: "higher", baseline: "floor", goal: 0.9 },
  writeTicketThroughput: { scenario: "writeTicket", metric: "runsPerSecond", better: "higher", goal: 2 },
  fanOutThroughput: { scenario: "fanOut", metric: "runsPerSecond", better: "higher", goal: 5 },
  longRunTime: { scenario: "longRun", metric: "latencyMs", better: "lower", goal: 5 },
  longRunBytes: { scenario: "longRun", metric: "storedBytes", better: "lower", goal: 20 },
  workerStart: { scenario: "start", metric: "workerStartMs", better: "lower", goal: 4 },
  memory: { scenario: "ticket", metric: "peakMemoryMb", better: "lower", goal: 3 },
  outOfTheBoxLatency: { scenario: "outOfTheBox", metric: "latencyMs", better: "lower", goal: 5 },
};

/** Returns the ratio of medians for each metric measured on both targets. Above 1, Perdure is better. */
export function computeRatios(results: Results): Record<string, number> {
  const ratios: Record<string, number> = {};
  for (const [key, { scenario, metric, better, baseline = "peer" }] of Object.entries(ratioRules)) {
    const perdureMedian = results[scenario]?.perdure?.[metric]?.median;
    const baselineMedian = results[scenario]?.[baseline]?.[metric]?.median;
    if (perdureMedian && baselineMedian)
      ratios[key] = better === "higher" ? perdureMedian / baselineMedian : baselineMedian / perdureMedian;
  }
  return ratios;
}
