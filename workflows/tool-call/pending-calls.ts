import type { Json } from "../../protocol/content.js";
import * as inDoubt from "../../protocol/in-doubt-calls.js";
import type { RunState } from "../../protocol/run.js";
import type { PendingToolCall } from "../../protocol/tool-call.js";

/** Owns what outlasts a turn's calls: those that the next execution resumes, and those that are in doubt. */
export class PendingCalls {
  constructor(
    private readonly state: Pick<RunState, "unsettled" | "carried" | "doubts">,
    private readonly runId: string,
  ) {}

  get resumable(): PendingToolCall[] {
    return this.state.unsettled;
  }

  get carried(): PendingToolCall[] {
    return this.state.carried ?? [];
  }

  set carried(calls: PendingToolCall[]) {
    this.state.carried = calls.length > 0 ? calls : undefined;
  }

  get doubts(): inDoubt.DoubtMap {
    return this.state.doubts;
  }

  addResumable(call: PendingToolCall): void {
    this.state.unsettled.push(call);
  }

  clearResumable(): void {
    this.state.unsettled = [];
  }

  /** A later attempt belongs to a call that has already passed this check, and a compensation waits for resolutions. */
  getBlockingDoubts(call: PendingToolCall): inDoubt.Doubt[] {
    return call.attempt === 1 && !call.undo ? inDoubt.getBlockingDoubts(this.doubts, call) : [];
  }

  /** Makes later calls of the tool wait for approval, without opening a record. */
  addUnrecordedDoubt({ id, name, args }: PendingToolCall, reason: string): void {
    this.addDoubt({ runId: this.runId, callId: id, tool: name, args, reason });
  }

  addDoubt(doubt: inDoubt.Doubt): void {
    inDoubt.addDoubt(this.doubts, doubt);
  }

  removeDoubt(doubt: Pick<inDoubt.Doubt, "id" | "runId" | "callId">): void {
    inDoubt.removeDoubt(this.doubts, doubt);
  }

  markResolved(doubt: inDoubt.Doubt, isApplied: boolean): void {
    inDoubt.markResolved(this.doubts, doubt, isApplied);
  }

  /** For a sub-agent that `run.retry()` resumed and completed, if 0.1.0 recorded it as in doubt. */
  resolveDoubt(call: PendingToolCall): void {
    this.removeDoubt({ runId: this.runId, callId: call.id });
  }

  acknowledgeDoubts(shown: inDoubt.Doubt[], approvedArgs: Json): void {
    inDoubt.acknowledgeDoubts(this.doubts, shown, approvedArgs);
  }

  mergeDoubts(updates?: inDoubt.DoubtMap): void {
    inDoubt.mergeDoubts(this.doubts, updates);
  }
}
