import { computeStatistics, type Metrics, type Statistics } from "../measure/metrics.js";
import type { TargetName } from "../targets/target.js";

export interface RoundStatistics extends Statistics {
  rounds: number[];
}

/** Each target's metrics in one scenario, with an element for each round. */
export type Rounds = Partial<Record<TargetName, Metrics[]>>;

export type Summary = Partial<Record<keyof Metrics, RoundStatistics>>;

/** Keyed by scenario, then target, then metric. */
export type Results = Record<string, Partial<Record<TargetName, Summary>>>;

export function summarizeRounds(rounds: Rounds): Results[string] {
  return Object.fromEntries(Object.entries(rounds).map(([target, metrics]) => [target, summarizeTarget(metrics)]));
}

function summarizeTarget(metrics: Metrics[]): Summary {
  const summary: Summary = {};
  for (const name of Object.keys(metrics[0] ?? {}) as (keyof Metrics)[]) {
    const rounds = metrics.flatMap((round) => round[name] ?? []);
    summary[name] = { ...computeStatistics(rounds), rounds };
  }
  return summary;
}
