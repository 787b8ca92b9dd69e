import { workflowInfo } from "@temporalio/workflow";
import type { Failure } from "../../protocol/errors.js";
import { limits } from "../../protocol/limits.js";

export const HISTORY_LIMIT_FAILURE: Failure = {
  code: "engine_error",
  message: `The run's history came close to Temporal's limits while sub-agents or in-doubt calls kept it from continuing as new. Call run.retry() to resume in a new execution.`,
};

/** Decides when an execution's history is large enough for continue-as-new. */
export class HistoryMonitor {
  rolloverEvents: number = limits.rollover.events;
  private baseline?: { historyLength: number; historySize: number; journalBytes: number };
  private hasProgress = false;

  constructor(private readonly journal: { readonly bytes: number }) {}

  /** Call on each turn, wait and signal. Before the first, continue-as-new would not make the history smaller. */
  markProgress(): void {
    this.hasProgress = true;
  }

  /** Whether a run that cannot continue as new must fail, before Temporal terminates it. */
  get isNearLimit(): boolean {
    const { historyLength, historySize } = workflowInfo();
    return historyLength > limits.delegationEvents || historySize > limits.signalBackpressure.bytes;
  }

  /** Growth is measured from the first call, so that a large copied window does not trigger the next continue-as-new. */
  shouldContinueAsNew(): boolean {
    const { historyLength, historySize } = workflowInfo();
    const { rollover, signalBackpressure } = limits;
    this.baseline ??= { historyLength, historySize, journalBytes: this.journal.bytes };
    const hasGrown =
      historyLength - this.baseline.historyLength > Math.min(this.rolloverEvents, rollover.events) ||
      historySize - this.baseline.historySize > rollover.historyBytes ||
      this.journal.bytes - this.baseline.journalBytes > rollover.journalBytes;
    // Below the size at which clients reject messages, because the workflow's figures lag behind theirs.
    const fill = Math.max(historyLength / signalBackpressure.events, historySize / signalBackpressure.bytes);
    return this.hasProgress && (hasGrown || fill > 0.85);
  }
}
