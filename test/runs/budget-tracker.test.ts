import { expect, it, onTestFinished, vi } from "vitest";
import { ActiveTimeTracker } from "../../dist/workflows/active-time-tracker.js";
import { BudgetTracker } from "../../dist/workflows/run/budget-tracker.js";

it.each([
  ["before", 5000],
  ["with", 10_000],
  ["after", 40_000],
])("excludes overlapping waits from active time if the second ends %s the first", async (_, secondWaitMs) => {
  vi.useFakeTimers();
  onTestFinished(() => void vi.useRealTimers());
  const state = { activeMillis: 100 };
  const activeTime = new ActiveTimeTracker(state);
  const budget = new BudgetTracker(state as never, {}, activeTime);
  const startWait = (durationMs: number) =>
    budget.excludeActiveTime(() => new Promise((resolve) => setTimeout(resolve, durationMs)));

  void startWait(20_000);
  await vi.advanceTimersByTimeAsync(10_000);
  void startWait(secondWaitMs);
  await vi.runAllTimersAsync();
  expect(activeTime.flush()).toBe(100);

  await vi.advanceTimersByTimeAsync(50);
  void startWait(1000);
  await vi.runAllTimersAsync();
  expect(activeTime.flush()).toBe(150);
});
