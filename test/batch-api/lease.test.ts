import { once } from "node:events";
import { afterEach, expect, it, vi } from "vitest";
import { acquireSubmissionLease } from "../../dist/activities/batch-api/lease.js";

const acquireLease = (recordActivityTaskHeartbeat: () => Promise<unknown>) => {
  const connection = { withDeadline: (_deadline: number, request: () => unknown) => request() };
  return acquireSubmissionLease({ connection, service: { recordActivityTaskHeartbeat } } as never, new Uint8Array());
};

afterEach(() => void vi.useRealTimers());

it("refuses a submission whose heartbeat the server has not confirmed", async () => {
  using lease = await acquireLease(() => Promise.reject(new Error("Unavailable.")));
  expect(lease.signal.aborted).toBe(true);
});

it("aborts a submission after the worker was suspended for longer than the heartbeat timeout", async () => {
  vi.useFakeTimers({ toFake: ["Date"] });
  using lease = await acquireLease(async () => ({}));
  expect(lease.signal.aborted).toBe(false);
  vi.setSystemTime(Date.now() + 30_000);
  await once(lease.signal, "abort");
});
