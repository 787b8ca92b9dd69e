import { setTimeout as sleep } from "node:timers/promises";
import { countBillableActions } from "../../measure/billable-actions.js";
import { startTestbed, type Target } from "../testbed.js";

const MODEL_MS = 10_000;

/** One ticket with a slow model. The targets run at the same time, each on its own server. */
export async function measureBillableActions(isQuick: boolean): Promise<object> {
  const modelCallCount = isQuick ? 2 : 5;
  const [perdure, peer] = await Promise.all([
    countActions("perdure", modelCallCount),
    countActions("peer", modelCallCount),
  ]);
  return { modelCallCount, perdure, peer };
}

async function countActions(target: Target, modelCallCount: number): Promise<object> {
  await using testbed = await startTestbed({
    target,
    provider: { waitToRespond: () => sleep(MODEL_MS) },
    isStockServer: true,
  });
  const run = await testbed.startRun("support", modelCallCount);
  await run.verify();
  const { events } = await testbed.temporal.workflow.getHandle(run.id).fetchHistory();
  const historyActions = countBillableActions(events ?? []);
  const heartbeats = await countHeartbeats(testbed.metricsUrl);
  return { historyActions, heartbeats, total: historyActions + heartbeats };
}

/** History has no heartbeats, so they are read from the frontend's request counter. */
async function countHeartbeats(metricsUrl: string): Promise<number> {
  const lines = (await (await fetch(metricsUrl)).text()).split("\n");
  return lines
    .filter((line) =>
      /^service_requests\{.*operation="RecordActivityTaskHeartbeat".*service_name="frontend"/.test(line),
    )
    .reduce((sum, line) => sum + Number(line.split(" ").at(-1)), 0);
}
