import { describe, it } from "vitest";
import { startOutageProxy } from "../../scripts/chaos/outage-proxy.js";
import { collectToolResults, collectToolStatuses, waitForApprovalRequest } from "../approvals/helpers.js";
import { address, collectEvents, waitForEvent } from "../support/engine.js";
import { temporalClient } from "../support/temporal-client.js";
import { createWorkerPool } from "../support/worker-pool.js";

const user = { id: "finance-1" };

/** Starts a run on one worker, which is suspended at `step`. A second worker can take over once the first is cut off. */
async function startPayment({ onTestFinished }, step: string, context = {}, agent = "payer") {
  const pool = await createWorkerPool(new URL("./write-app.js", import.meta.url));
  const link = await startOutageProxy(address);
  onTestFinished(() => pool.stop().finally(link[Symbol.dispose]));
  const breakpoint = pool.createBreakpoint(step);
  const worker = await pool.spawnWorker({ address: link.address });
  const run = await pool.client.start(agent, "Pay.", { context });
  await breakpoint.reached;
  const sendSignal = (signal: NodeJS.Signals) => process.kill(worker.pid, signal);
  const hasTimedOut = async () =>
    (await temporalClient.workflow.getHandle(run.id).fetchHistory()).events!.some(
      (event) => event.activityTaskTimedOutEventAttributes,
    );
  return { pool, link, worker, run, release: breakpoint.release, sendSignal, hasTimedOut };
}

describe.concurrent("a write whose worker is silent", { timeout: 180_000 }, () => {
  it("does not start after its activity has timed out, and is not in doubt", async (test) => {
    const { pool, run, release, sendSignal } = await startPayment(test, "authorizing", { hasHook: true });
    sendSignal("SIGSTOP");
    release();
    await pool.spawnWorker();
    test.expect(await run.result()).toMatchObject({ output: "Paid.", inDoubtCalls: [] });
    test.expect(await collectToolStatuses(run)).toEqual(["ok"]);
    // A worker exits only once its activities have ended.
    sendSignal("SIGCONT");
    await pool.hits[0].worker.kill("SIGTERM");
    test.expect(pool.getHitCount("started")).toBe(1);
  });

  it.for(["stalled", "refused"] as const)(
    "is recorded with its result if it ends while the link is %s",
    async (outage, test) => {
      const { pool, link, run, release, hasTimedOut } = await startPayment(test, "started");
      link.setOutage(outage);
      release();
      await test.expect.poll(hasTimedOut).toBe(true);
      link.setOutage();
      test.expect(await collectToolResults(run)).toMatchObject([{ status: "ok", content: "receipt-1" }]);
      test.expect(["paid", "aborted"].map(pool.getHitCount)).toEqual([1, 0]);
    },
  );

  it("keeps running after its activity has timed out, and is recorded when it ends", async (test) => {
    const { pool, link, run, release, hasTimedOut } = await startPayment(test, "started");
    link.setOutage("refused");
    await test.expect.poll(hasTimedOut).toBe(true);
    link.setOutage();
    const countReports = async () =>
      (await temporalClient.workflow.getHandle(run.id).fetchHistory()).events!.filter(
        (event) => event.workflowExecutionSignaledEventAttributes,
      ).length;
    // The third report comes after the grace period has passed.
    await test.expect.poll(countReports, { interval: 500 }).toBeGreaterThanOrEqual(3);
    release();
    test.expect(await collectToolStatuses(run)).toEqual(["ok"]);
    test.expect(["paid", "aborted"].map(pool.getHitCount)).toEqual([1, 0]);
  });

  it("still receives a cancellation after its activity has timed out", async (test) => {
    const { pool, link, run, release, hasTimedOut } = await startPayment(test, "started", { hasSafepoint: true });
    link.setOutage("refused");
    await test.expect.poll(hasTimedOut).toBe(true);
    link.setOutage();
    await run.cancel();
    await test.expect.poll(() => pool.getHitCount("aborted")).toBe(1);
    release();
    test.expect(await collectToolStatuses(run)).toEqual(["cancelled"]);
    test.expect(pool.getHitCount("paid")).toBe(0);
  });

  it("resolves its record with a late result, which withdraws the repeat", async (test) => {
    const { pool, run, release, sendSignal } = await startPayment(test, "started");
    sendSignal("SIGSTOP");
    release();
    await pool.spawnWorker();
    await waitForApprovalRequest(run);
    sendSignal("SIGCONT");
    test.expect(await run.result()).toMatchObject({ output: "Paid.", inDoubtCalls: [] });
    test.expect(await collectToolStatuses(run)).toEqual(["unknown", "cancelled"]);
    test.expect(await collectEvents(run, "tool.resolved")).toMatchObject([{ by: "worker", result: "receipt-1" }]);
    test.expect(pool.getHitCount("paid")).toBe(1);
  });

  it("stops at its safepoint once it has been given up and repeated", async (test) => {
    const { pool, worker, run, release, sendSignal } = await startPayment(test, "started", { hasSafepoint: true });
    sendSignal("SIGSTOP");
    release();
    await pool.spawnWorker();
    await pool.client.approvals.approve((await waitForApprovalRequest(run)).id, { user });
    await run.result();
    sendSignal("SIGCONT");
    await worker.kill("SIGTERM");
    test.expect(["started", "paid"].map(pool.getHitCount)).toEqual([2, 1]);
  });

  it("is attempted again only after `verify` has found nothing once its timeout has passed", async (test) => {
    const { pool, worker, run } = await startPayment(test, "started", {}, "verifier");
    await worker.kill();
    const firstCheck = pool.createBreakpoint("verify");
    await pool.spawnWorker();
    await firstCheck.reached;
    const secondCheck = pool.createBreakpoint("verify");
    firstCheck.release({ outcome: "not_applied" });
    await secondCheck.reached;
    test.expect(pool.getHitCount("started")).toBe(1);
    secondCheck.release({ outcome: "not_applied" });
    test.expect(await collectToolStatuses(run)).toEqual(["ok"]);
    const [started, resolved] = [await waitForEvent(run, "tool.started"), await waitForEvent(run, "tool.resolved")];
    test.expect(Date.parse(resolved.at) - Date.parse(started.at)).toBeGreaterThan(10_000);
    test.expect(pool.getHitCount("paid")).toBe(1);
  });
});

it("keeps heartbeating between synchronous writes that together exceed the heartbeat timeout", async (test) => {
  const pool = await createWorkerPool(new URL("./write-app.js", import.meta.url));
  test.onTestFinished(() => pool.stop());
  await pool.spawnWorker();
  const run = await pool.client.start("poster", "Post.");
  test.expect(await collectToolStatuses(run)).toEqual(Array(120).fill("ok"));
  const { events } = await temporalClient.workflow.getHandle(run.id).fetchHistory();
  test.expect(events!.filter((event) => event.activityTaskTimedOutEventAttributes)).toEqual([]);
});
