// What every kind of suspension has in common.
import { condition } from "@temporalio/workflow";
import type { Suspension } from "../../protocol/tool-call.js";
import type { RunComponents } from "../run/components.js";
import type { ActiveCall, NextAction } from "../tool-call/active-call.js";

/**
 * Waits until a suspension ends, then passes what happened to `call.handleFact` and returns the result. A handler
 * - waits only through `waitUntil`, and does not wait for a person once `run.stop.isStopped`;
 * - publishes why it waits with `run.status.setWaitReason`;
 * - waits inside `run.status.trackBlockedTask` while it is idle, which releases the run's batch slot;
 * - keeps anything that a later execution needs in `call.state`, and calls `run.rollover.park()` if it can be carried.
 */
export type SuspensionHandler<Type extends Suspension["type"]> = (
  run: RunComponents,
  call: ActiveCall,
  suspension: Extract<Suspension, { type: Type }>,
) => Promise<NextAction>;

export const hasPassed = (deadline: number): boolean => Date.now() >= deadline;

/** Resolves once `isReady` is true, or at `deadline` (epoch milliseconds), which must not have passed. */
export const waitUntil = (isReady: () => boolean, deadline = Infinity): Promise<unknown> =>
  deadline === Infinity ? condition(isReady) : condition(isReady, deadline - Date.now());
