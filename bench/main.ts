import { mkdirSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import { runRound } from "./measure/run-round.js";
import { parseOptions } from "./options.js";
import { planRounds, type Round } from "./plan.js";
import { describeEnvironment } from "./report/environment.js";
import { printRatios, printResults } from "./report/print.js";
import { computeRatios } from "./report/ratios.js";
import { type Results, type Rounds, summarizeRounds } from "./report/summary.js";
import { findConda } from "./setup/conda.js";
import { createTempDirectory } from "./setup/temp-directory.js";

/** With --quick, an optional round starts only if it is expected to end before this uptime. */
const QUICK_TIME_LIMIT_SECONDS = 540;

const options = parseOptions();
const tempDirectory = createTempDirectory("perdure-bench-");

const results: Results = {};
const roundsByScenario = new Map<string, Rounds>();
/** How long each scenario's latest round took. */
const roundSeconds = new Map<string, number>();
const notMeasured: string[] = [];

if (options.targets.includes("dbos") && !findConda()) {
  options.targets = options.targets.filter((target) => target !== "dbos");
  notMeasured.push("dbos: its PostgreSQL comes from conda-forge; put micromamba, mamba or conda on PATH.");
}

for (const round of planRounds(options)) {
  const { name } = round.scenario;
  const startSeconds = process.uptime();
  if (round.isOptional && startSeconds + (roundSeconds.get(name) ?? 0) > QUICK_TIME_LIMIT_SECONDS) continue;
  await tryRound(round);
  roundSeconds.set(name, process.uptime() - startSeconds);
  if (options.out) writeReport(options.out);
}

printResults(results);
printRatios(computeRatios(results));
for (const reason of notMeasured) console.error(`\nNot measured: ${reason}`);

/** A failure sets the exit code, but the remaining rounds still run. */
async function tryRound(round: Round): Promise<void> {
  const { name } = round.scenario;
  const rounds = roundsByScenario.getOrInsert(name, {});
  try {
    for await (const [target, metrics] of runRound(round, options, tempDirectory)) {
      rounds[target] = [...(rounds[target] ?? []), metrics];
      results[name] = summarizeRounds(rounds);
    }
  } catch (error) {
    notMeasured.push(`${name}, round ${round.index + 1}: ${error instanceof Error ? error.message : error}`);
    process.exitCode = 1;
  }
}

function writeReport(path: string): void {
  const report = {
    ratios: computeRatios(results),
    figures: results,
    notMeasured,
    quick: options.quick,
    seconds: Math.round(process.uptime()),
    environment: describeEnvironment(),
  };
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, `${JSON.stringify(report, null, 2)}\n`);
}
