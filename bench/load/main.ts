// Measures quotas, large batches and waiting clients: npm run bench:load -- [--only NAME,...] [--quick] [--out FILE]
import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { resolve } from "node:path";
import { parseArgs } from "node:util";
import { describeEnvironment } from "../report/environment.js";
import { getCleanEnvironment } from "../servers/process.js";
import { measureBatchCost } from "./scenarios/batch-cost.js";
import { measureBatchProgress } from "./scenarios/batch-progress.js";
import { measureBillableActions } from "./scenarios/billable-actions.js";
import { measureInteractiveRun } from "./scenarios/interactive-run.js";
import { measureDeclaredQuota, measureUndeclaredQuota } from "./scenarios/quotas.js";
import { measureRunsInFlight } from "./scenarios/runs-in-flight.js";
import { measureWaitingClients } from "./scenarios/waiting-clients.js";
import type { Target } from "./testbed.js";

type Measure = (isQuick: boolean) => Promise<object>;

const measureBothTargets =
  (measure: (target: Target, isQuick: boolean) => Promise<object>): Measure =>
  async (isQuick) => ({ perdure: await measure("perdure", isQuick), peer: await measure("peer", isQuick) });

const scenarios: Record<string, Measure> = {
  declaredQuota: measureDeclaredQuota,
  undeclaredQuota: measureBothTargets(measureUndeclaredQuota),
  interactiveRun: measureInteractiveRun,
  runsInFlight: measureBothTargets(measureRunsInFlight),
  batchProgress: measureBatchProgress,
  batchCost: measureBatchCost,
  billableActions: measureBillableActions,
  waitingClients: measureWaitingClients,
};

const { values: flags } = parseArgs({
  options: { only: { type: "string" }, quick: { type: "boolean", default: false }, out: { type: "string" } },
});
const selected = (flags.only?.split(",") ?? Object.keys(scenarios)).map((name) => {
  const measure = scenarios[name];
  assert(measure, `--only must name any of ${Object.keys(scenarios).join(", ")}; received "${name}".`);
  return { name, measure };
});
const outputPath = flags.out && resolve(process.env.INIT_CWD ?? ".", flags.out);
process.env = getCleanEnvironment();

const results: Record<string, object> = {};
const report = { quick: flags.quick, scenarios: results, machine: describeEnvironment() };
for (const { name, measure } of selected) {
  const startTime = performance.now();
  results[name] = await measure(flags.quick).catch((error: unknown) => {
    console.error(error);
    process.exitCode = 1;
    return { error: String(error) };
  });
  console.log(`${name}, in ${Math.round((performance.now() - startTime) / 1000)} s:`, results[name]);
  if (outputPath) writeFileSync(outputPath, `${JSON.stringify(report, null, 2)}\n`);
}
