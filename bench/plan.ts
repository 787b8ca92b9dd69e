import type { Options } from "./options.js";
import { ratioRules } from "./report/ratios.js";
import { createScenarios, type Scenario } from "./scenarios.js";
import { type TargetName, targetNames } from "./targets/target.js";

/** One measurement of each of `targets`, in that order, on new servers. */
export interface Round {
  scenario: Scenario;
  targets: TargetName[];
  index: number;
  /** It only refines a ratio, so --quick omits it if it would exceed the time limit. */
  isOptional: boolean;
}

/** Every scenario has its first round before any has a second. With --quick, only a ratio's targets are repeated. */
export function planRounds({ quick, only, targets, rounds }: Options): Round[] {
  const scenarios = createScenarios(quick);
  const planRound = (scenario: Scenario, index: number): Round[] => {
    const rules = Object.entries(ratioRules).filter(([, rule]) => rule.scenario === scenario.name);
    if (only && ![scenario.name, ...rules.map(([key]) => key)].some((name) => only.includes(name))) return [];
    const isOptional = quick && !rounds && index > 0;
    const ratioTargets: TargetName[] = rules.flatMap(([, rule]) => ["perdure", rule.baseline ?? "peer"] as const);
    const selected = targetNames.filter(
      (target) =>
        scenario.targets[target] && targets.includes(target) && (!isOptional || ratioTargets.includes(target)),
    );
    // The first target in a round has a smaller database, so alternate the order.
    return selected.length > 0
      ? [{ scenario, targets: index % 2 ? selected.toReversed() : selected, index, isOptional }]
      : [];
  };
  return Array.from({ length: rounds ?? (quick ? 3 : 5) }).flatMap((_, index) =>
    scenarios.flatMap((scenario) => planRound(scenario, index)),
  );
}
