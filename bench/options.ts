import { resolve } from "node:path";
import { Command, InvalidArgumentError } from "commander";
import { ratioRules } from "./report/ratios.js";
import { createScenarios } from "./scenarios.js";
import { type TargetName, targetNames } from "./targets/target.js";

export interface Options {
  quick: boolean;
  targets: TargetName[];
  only?: string[];
  rounds?: number;
  out?: string;
  profile?: string;
}

export function parseOptions(): Options {
  const names = [...Object.keys(ratioRules), ...createScenarios(true).map((scenario) => scenario.name)];
  const { sides, ...options } = new Command("npm run bench --")
    .description("Compares Perdure with @temporalio/ai-sdk (the peer), bare Temporal (the floor) and DBOS.")
    .option("--quick", "sizes the loads and rounds to take about ten minutes", false)
    .option("--out <file>", "write the ratios and raw metrics as JSON", resolveUserPath)
    .option("--only <names>", `ratios or scenarios, from: ${names.join(", ")}`, createListParser(names))
    .option(
      "--sides <names>",
      `targets to measure, from: ${targetNames.join(", ")} (default: all; the first three with --only)`,
      createListParser(targetNames),
    )
    .option(
      "--rounds <count>",
      "rounds for each target (default: 5; with --quick, 1 to 3 as time allows)",
      parsePositiveInteger,
    )
    .option("--profile <directory>", "write CPU profiles of the measured processes, which slows them", resolveUserPath)
    .parse()
    .opts<Omit<Options, "targets"> & { sides?: TargetName[] }>();
  return { ...options, targets: sides ?? (options.only ? ["peer", "perdure", "floor"] : [...targetNames]) };
}

/** npm runs scripts in the package directory, so resolve `value` against the user's working directory. */
function resolveUserPath(value: string): string {
  return resolve(process.env.INIT_CWD ?? ".", value);
}

function parsePositiveInteger(value: string): number {
  if (!/^[1-9]\d*$/.test(value)) throw new InvalidArgumentError("Expected a positive integer.");
  return Number(value);
}

function createListParser(allowed: readonly string[]): (value: string) => string[] {
  return (value) => {
    const names = value.split(",");
    if (names.every((name) => allowed.includes(name))) return names;
    throw new InvalidArgumentError(`Expected a comma-separated list of: ${allowed.join(", ")}.`);
  };
}
