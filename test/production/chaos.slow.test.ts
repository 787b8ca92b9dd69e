import { it } from "vitest";
import { faults } from "../../scripts/chaos/faults.js";
import { spawnNode } from "./support.js";

it.concurrent.for(["tuned", "stock"])(
  "ends every run, repeats no write, and loses no outcome or vote under every fault on a %s server",
  { timeout: 600_000 },
  async (serverKind, { expect }) => {
    const chaos = spawnNode(["--import", "tsx", "scripts/chaos/main.ts", "28", "1", serverKind]);
    expect(await chaos.exited, chaos.stdout + chaos.stderr).toBe(0);
    expect(chaos.stdout).toMatch(/ 28 {2}runs completed/);
    for (const fault of Object.keys(faults)) expect(chaos.stdout).toContain(`1  ${fault}`);
  },
);

it("pays each invoice at most once, keeps every limit, and frees every key and reservation under every fault", {
  timeout: 600_000,
}, async ({ expect }) => {
  const chaos = spawnNode(["--import", "tsx", "scripts/chaos/main.ts", "--payables", "30", "1", "tuned"]);
  expect(await chaos.exited, chaos.stdout + chaos.stderr).toBe(0);
  expect(chaos.stdout).toMatch(/ 6 {2}invoices/);
  expect(chaos.stdout).toMatch(/ [1-9]\d* {2}writes compensated/);
  for (const fault of Object.keys(faults)) expect(chaos.stdout).toContain(`1  ${fault}`);
});
