import { MockActivityEnvironment } from "@temporalio/testing";
import { agent } from "perdure";
import { scriptedModel } from "perdure/testing";
import { afterAll, expect, it, onTestFinished, vi } from "vitest";
import { withHeartbeat } from "../../dist/activities/heartbeat.js";
import { createTestEngine } from "../support/engine.js";
import { temporalClient } from "../support/temporal-client.js";

const engine = await createTestEngine({ agents: [agent({ name: "chat", model: scriptedModel([{ text: "Hi." }]) })] });
afterAll(engine.stop);

/** The times of an activity's heartbeats on a fake clock. Each of `phaseDurationsMs` has a sender of its own. */
async function recordHeartbeatTimes(heartbeatTimeoutMs: number, phaseDurationsMs: number[]): Promise<number[]> {
  vi.useFakeTimers({ toFake: ["setTimeout", "clearTimeout", "performance"] });
  onTestFinished(() => void vi.useRealTimers());
  const environment = new MockActivityEnvironment({ heartbeatTimeoutMs });
  const times: number[] = [];
  environment.on("heartbeat", () => times.push(performance.now()));
  await environment.run(async () => {
    for (const durationMs of phaseDurationsMs) await withHeartbeat(() => vi.advanceTimersByTimeAsync(durationMs));
  });
  return times;
}

/** Runs an agent, and returns the heartbeat timeout of its model call. */
async function getModelHeartbeatTimeoutMs(): Promise<number> {
  const run = await engine.client.start("chat", "Hello.");
  await run.result();
  const { events } = await temporalClient.workflow.getHandle(run.id).fetchHistory();
  const [scheduled] = events!.flatMap((event) => event.activityTaskScheduledEventAttributes ?? []);
  return Number(scheduled!.heartbeatTimeout!.seconds) * 1000;
}

it("sends one heartbeat during a 10 s model call", async () => {
  expect(await recordHeartbeatTimes(await getModelHeartbeatTimeoutMs(), [10_000])).toEqual([5500]);
});

it("sends fewer on a worker that has 100 activities", async () => {
  const release = Promise.withResolvers<void>();
  const holdActivity = () => new MockActivityEnvironment().run(() => withHeartbeat(() => release.promise));
  const held = Array.from({ length: 100 }, holdActivity);
  const timeoutMs = await getModelHeartbeatTimeoutMs().finally(release.resolve);
  await Promise.all(held);
  expect(await recordHeartbeatTimes(timeoutMs, [30_000])).toEqual([13_500, 27_000]);
});

it("sends a heartbeat every 1.5 s in an activity that was scheduled with an 8 s timeout", async () => {
  expect(await recordHeartbeatTimes(8000, [5000])).toEqual([1500, 3000, 4500]);
});

it("keeps the interval when an activity goes on to store its result", async () => {
  expect(await recordHeartbeatTimes(12_000, [10_000, 7000])).toEqual([5500, 11_000, 16_500]);
});
