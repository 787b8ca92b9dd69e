import type { Metrics } from "../measure/metrics.js";
import { ratioRules } from "./ratios.js";
import type { Results, RoundStatistics } from "./summary.js";

const numberFormat = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });

export function printResults(results: Results): void {
  console.log("\nMedians, with the lowest and highest round. CPU time, bytes and counts are per run.");
  for (const [scenario, targets] of Object.entries(results)) {
    const summaries = Object.values(targets);
    const metricNames = new Set(summaries.flatMap((summary) => Object.keys(summary) as (keyof Metrics)[]));
    const rows = [...metricNames].map((name) => [name, ...summaries.map((summary) => formatCell(summary[name]))]);
    printTable([[scenario, ...Object.keys(targets)], ...rows]);
  }
}

export function printRatios(ratios: Record<string, number>): void {
  const rows = Object.entries(ratioRules).flatMap(([key, { goal, baseline = "peer" }]) => {
    const ratio = ratios[key];
    return ratio
      ? [[key, baseline, `${numberFormat.format(ratio)}x`, `${goal}x`, ratio >= goal ? "met" : "missed"]]
      : [];
  });
  if (rows.length > 0) printTable([["ratio", "against", "value", "goal"], ...rows]);
}

function formatCell(statistics: RoundStatistics | undefined): string {
  if (!statistics) return "";
  const [median, min, max] = [statistics.median, statistics.min, statistics.max].map((value) =>
    numberFormat.format(value),
  );
  return min === max ? `${median}` : `${median} (${min} to ${max})`;
}

function printTable(rows: string[][]): void {
  const getColumnWidth = (column: number): number => Math.max(...rows.map((row) => row[column]?.length ?? 0)) + 3;
  const lines = rows.map((row) => row.map((text, column) => text.padEnd(getColumnWidth(column))).join(""));
  console.log(`\n${lines.map((line) => line.trimEnd()).join("\n")}`);
}
