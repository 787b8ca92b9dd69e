import {
  addUsage,
  checkBudget,
  type StoredBudget,
  subtractUsage,
  type Usage,
  ZERO_USAGE,
} from "../../protocol/budget.js";
import type { Failure } from "../../protocol/errors.js";
import { limits } from "../../protocol/limits.js";
import type { RunInput, RunState } from "../../protocol/run.js";
import type { ActiveTimeTracker } from "../active-time-tracker.js";

/** Owns a run's usage and active time, and compares them with its budget. */
export class BudgetTracker {
  /** The deployed agent's budget, as of the latest activity. */
  agentBudget: StoredBudget = {};
  /** Set if the parent's latest permit reported its budget as spent. */
  sharedFailure?: Failure;
  private excludedWaitCount = 0;
  private activeMillisBeforeWaits = 0;

  constructor(
    private readonly state: Pick<RunState, "usage" | "unreported" | "activeMillis" | "session">,
    private readonly input: Pick<RunInput, "budget" | "lineage">,
    private readonly activeTime: ActiveTimeTracker,
  ) {}

  get limits(): StoredBudget {
    // A sub-agent's turns count against its parent's budget, so it needs no default limit.
    return { turns: this.input.lineage ? undefined : limits.defaultTurns, ...this.agentBudget, ...this.input.budget };
  }

  /** In a session, the usage of the current answer; otherwise the run's. */
  get answerUsage(): Usage {
    return subtractUsage(this.state.usage, this.state.session?.answering?.usageBefore ?? ZERO_USAGE);
  }

  /** Returns `budget_exceeded` if this run's budget or a shared one is spent. */
  checkLimits(): Failure | undefined {
    return checkBudget(this.limits, this.answerUsage, this.activeTime.flush()) ?? this.sharedFailure;
  }

  recordUsage(usage?: Usage): void {
    this.state.usage = addUsage(this.state.usage, usage);
    this.state.unreported = addUsage(this.state.unreported, usage);
  }

  takeUnreportedUsage(): Usage {
    const { unreported } = this.state;
    this.state.unreported = ZERO_USAGE;
    return unreported;
  }

  /** Call before `state` is stored. */
  flushActiveTime(): void {
    this.activeTime.flush();
  }

  /** The time spent in `wait` does not count against `budget.time`. */
  async excludeActiveTime(wait: () => Promise<void>): Promise<void> {
    // Overlapping waits share one starting value, because a later one's own would include part of the first wait.
    if (this.excludedWaitCount++ === 0) this.activeMillisBeforeWaits = this.activeTime.flush();
    try {
      await wait();
      this.activeTime.flush();
      this.state.activeMillis = this.activeMillisBeforeWaits;
    } finally {
      this.excludedWaitCount--;
    }
  }

  resetActiveTime(): void {
    this.activeTime.flush();
    this.state.activeMillis = 0;
  }
}
