import { TestWorkflowEnvironment } from "@temporalio/testing";
import { DefaultLogger, Runtime } from "@temporalio/worker";
import { afterAll, describe, it } from "vitest";
import { findTemporal } from "../../dist/worker/embedded/binary.js";
import { searchAttributeFlags } from "../../dist/worker/search-attributes.js";
import { startRunSuspendedAt } from "../crashes/helpers.js";
import { address as tunedAddress } from "../support/engine.js";
import { createWorkerPool } from "../support/worker-pool.js";

/** 25 s, plus time for the runs' remaining steps on a loaded machine. With Temporal's default polls they take 60 s. */
const MAX_DELAY_MS = 40_000;

Runtime.install({ logger: new DefaultLogger("ERROR"), shutdownSignals: [] });
const stockServer = await TestWorkflowEnvironment.createLocal({
  server: {
    executable: { type: "existing-path", path: await findTemporal() },
    extraArgs: searchAttributeFlags,
    log: { format: "pretty", level: "never" },
    startupTimeout: "60s",
  },
});
afterAll(() => stockServer.teardown());

describe.concurrent.for([
  ["a stock server", { address: stockServer.address }],
  ["a tuned server, without the poll proxy", { address: tunedAddress, pollProxy: false }],
] as const)("on %s, another worker continues", ([, { address, ...workerOptions }]) => {
  it.for(["write", "turn 4", "approval"] as const)(
    "a run whose worker freezes during its %s",
    async (step, { expect, onTestFinished }) => {
      const workerPool = await createWorkerPool(new URL("./frozen-worker-app.js", import.meta.url), { address });
      onTestFinished(() => workerPool.stop());
      const frozenWorker = await workerPool.spawnWorker(workerOptions);
      const suspended = await startRunSuspendedAt(workerPool, step);
      await workerPool.spawnWorker(workerOptions);

      process.kill(frozenWorker.pid, "SIGSTOP");
      const frozenAt = performance.now();
      if (step === "approval") await suspended.approve("1ms");
      expect(await suspended.waitForOutcome()).toMatchObject({
        output: "Paid.",
        stepCounts: { write: 1 },
        statuses: ["ok", "ok", step === "write" ? "unknown" : "ok"],
      });
      expect(performance.now() - frozenAt).toBeLessThan(MAX_DELAY_MS);
    },
  );
});
