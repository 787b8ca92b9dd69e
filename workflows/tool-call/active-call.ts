import type { AttemptReport, CallRequest, ToolCallRecord } from "../../protocol/activities.js";
import type { ToolCompleted } from "../../protocol/events.js";
import {
  type Action,
  type Fact,
  getAttemptId,
  type PendingToolCall,
  type RecordAction,
} from "../../protocol/tool-call.js";
import { getNextAction } from "../../protocol/tool-call-state-machine.js";
import { createToolCompletedEntry } from "../../protocol/tool-result-messages.js";
import type { RunParts } from "../run/components.js";

/** The actions that remain once `ActiveCall` has performed `record`. */
export type NextAction = Exclude<Action, RecordAction>;

/** One call of the current turn. It feeds facts to the state machine, and applies the resulting state changes. */
export class ActiveCall {
  result?: ToolCompleted;
  /** What the worker of the latest fenced dispatch has signalled. */
  attemptReports: AttemptReport[] = [];
  private attemptId?: string;

  constructor(
    private readonly run: RunParts<"calls" | "journal" | "inDoubt" | "attemptReports">,
    readonly state: PendingToolCall,
    private readonly turnCallCount: number,
  ) {}

  get request(): CallRequest {
    const doubted = this.run.calls.getBlockingDoubts(this.state).length > 0 || undefined;
    return { call: this.state, among: this.turnCallCount, doubted };
  }

  /** Gives the next dispatch its own attempt id, so that a late report from an earlier one is ignored. */
  beginFencedDispatch(): void {
    this.unsubscribeFromReports();
    this.run.inDoubt.assignRecordId(this.state);
    this.state.dispatchCount = (this.state.dispatchCount ?? 0) + 1;
    this.attemptId = getAttemptId(this.state);
    this.attemptReports = this.run.attemptReports.subscribe(this.attemptId);
  }

  unsubscribeFromReports(): void {
    if (this.attemptId) this.run.attemptReports.unsubscribe(this.attemptId);
  }

  /** Not `async`: an extra microtask would reorder the commands of concurrent calls, and break replay. */
  handleFact(fact: Fact): NextAction | Promise<NextAction> {
    delete this.state.queuedAt;
    const action = this.applyChanges(getNextAction(this.state, fact));
    return action.type === "record" ? this.recordResult(action) : action;
  }

  /** Handles this call's part of a tool activity's record. */
  handleRecord({ facts, events }: ToolCallRecord): NextAction | Promise<NextAction> {
    const { id } = this.state;
    const fact = facts[id];
    // Only a replay that paired the activity with another call gets here. Dispatching again could repeat a write.
    if (!fact) throw new Error(`The activity's record has no fact for call "${id}".`);
    this.result = events.find(
      (entry): entry is ToolCompleted => entry.type === "tool.completed" && entry.callId === id,
    );
    return this.handleFact(fact);
  }

  applyChanges<Next extends Action>(action: Next): Next {
    Object.assign(this.state, action.update);
    if (action.resumeAs) this.run.calls.addResumable(action.resumeAs);
    return action;
  }

  private async recordResult({ result, doubt, fatal }: RecordAction): Promise<NextAction> {
    this.result = createToolCompletedEntry(this.state, result, doubt !== undefined);
    await this.run.journal.record(this.result);
    return this.handleFact({ type: "recorded", doubt, fatal });
  }
}
