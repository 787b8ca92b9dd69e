// Creates the audit's schedule and triggers it once: npx tsx examples/nightly-audit/main.ts
import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { startEngine } from "perdure";
import { deps, nightly } from "./app.js";

// A temporary data directory, so that the schedule does not outlive the example.
const dataDir = await mkdtemp(join(tmpdir(), "nightly-audit-"));
let isReportSent = false;
const sendReport = (text: string): void => {
  console.log(`\nAudit report: ${text}`);
  isReportSent = true;
};
const { client, stop } = await startEngine({ batches: [nightly], deps: { ...deps, sendReport }, dataDir });
try {
  const { next } = await client.schedules.set("audit", { cron: "0 2 * * *", timezone: "Europe/Paris", batch: nightly });
  console.log(`The audit next starts at ${next[0]}. This example triggers it now, and simulates the controller.`);
  await client.schedules.trigger("audit");
  while (!isReportSent) {
    await sleep(500);
    for await (const { id, status, progress } of client.jobs({ schedule: "audit" })) {
      if (status !== "waiting") continue;
      for await (const approval of client.approvals.list({ role: "controller" })) {
        console.log(`${id}: ${progress.completed} claims are done, while ${progress.waiting} waits.`);
        console.log(`controller-1 approves ${approval.tool} ${JSON.stringify(approval.args)}`);
        await client.approvals.approve(approval.id, { user: { id: "controller-1", roles: ["controller"] } });
      }
    }
  }
} finally {
  await stop();
  await rm(dataDir, { recursive: true });
}
