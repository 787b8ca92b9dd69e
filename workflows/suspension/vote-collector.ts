import { patched } from "@temporalio/workflow";
import type { EditValidation } from "../../protocol/activities.js";
import * as rules from "../../protocol/approval.js";
import { backdateApproval, findStrippedKey, hasNewEvidence, withEdit } from "../../protocol/approval-changes.js";
import type { Json } from "../../protocol/content.js";
import type { ApprovalOutcome, Entry } from "../../protocol/events.js";
import { isJsonEqual } from "../../protocol/json.js";
import { patches } from "../../protocol/stored-names.js";
import { toTimestamp } from "../../protocol/time.js";
import type { PendingToolCall } from "../../protocol/tool-call.js";
import { localActivities } from "../activities.js";
import type { RunParts } from "../run/components.js";
import { hasPassed, waitUntil } from "./suspension.js";

type Run = RunParts<"identity" | "state" | "journal" | "status" | "stop" | "votes" | "rollover" | "clock">;
type Approval = rules.Approval;

interface RequestOptions {
  /** The call whose request it is. Its `openRequest` is set if the request is carried through continue-as-new. */
  call?: PendingToolCall;
  validateEdit?(args: Json): Promise<EditValidation>;
  /** Once true, the request is withdrawn. */
  isObsolete?(approval: Approval): boolean;
}

export interface Decision {
  outcome: ApprovalOutcome | "carried";
  approval: Approval;
}

export const allocateApprovalId = ({ identity, state }: RunParts<"identity" | "state">): string =>
  rules.createApprovalId(identity.id, ++state.approvalsAsked);

const rejectEdit = async (): Promise<EditValidation> => ({ problem: "This request has no arguments to edit." });

/** Runs a `VoteCollector` as a blocked task. */
export function collectVotes(run: Run, request: Approval, options: RequestOptions = {}): Promise<Decision> {
  return run.status.trackBlockedTask(() => new VoteCollector(run, request, options).waitForDecision());
}

/** Keeps a request in the inbox, and applies its votes one at a time, until it is decided. */
export class VoteCollector {
  private queue: rules.VoteSignal[] = [];
  private outcome?: Decision["outcome"];

  constructor(
    private readonly run: Run,
    private approval: Approval,
    private readonly options: RequestOptions,
  ) {}

  async waitForDecision(): Promise<Decision> {
    const { call } = this.options;
    const removeListener = this.run.clock.onAdvance((millis) => this.backdateRequest(millis));
    if (call?.openRequest) {
      this.queue = call.openRequest.votes;
      this.run.status.setWaitReason(call.id, { type: "approval", approval: this.approval });
    } else await this.publish([this.openRequest(this.approval)]);
    while (!this.outcome) await this.publish(await this.waitForEntries());
    removeListener();
    // The queue itself, so that a vote which arrives before continue-as-new is carried too.
    if (call)
      call.openRequest = this.outcome === "carried" ? { approval: this.approval, votes: this.queue } : undefined;
    return { outcome: this.outcome, approval: this.approval };
  }

  private async waitForEntries(): Promise<Entry[]> {
    const { approval, run } = this;
    const { escalation, expiry } = rules.getDeadlines(approval);
    const deadline = Math.min(escalation, expiry);
    const hasInput = (): boolean =>
      this.queue.length > 0 || this.isWithdrawn || this.approval !== approval || run.rollover.isDue;
    if (!hasInput() && !hasPassed(deadline)) await waitUntil(hasInput, deadline);
    if (run.rollover.isDue && (await run.rollover.park())) {
      this.outcome = "carried";
      return [];
    }
    if (this.isWithdrawn) return [this.closeRequest("cancelled")];
    // Votes come before deadlines: one that the server stored in time counts, however late a worker reads it.
    const vote = this.queue.shift();
    if (vote)
      return this.applyVote({ ...vote, at: (await localActivities.getVoteTimestamp(vote.id)) ?? toTimestamp() });
    if (hasPassed(expiry)) return [this.closeRequest("expired")];
    return this.escalateIfDue(Date.now());
  }

  private backdateRequest(millis: number): void {
    if (this.outcome) return;
    this.approval = backdateApproval(this.approval, millis);
    this.run.status.setWaitReason(this.approval.callId, { type: "approval", approval: this.approval });
  }

  private escalateIfDue(time: number): Entry[] {
    const { escalation, expiry } = rules.getDeadlines(this.approval);
    if (time < escalation || time >= expiry) return [];
    this.approval = { ...this.approval, escalatedAt: toTimestamp(time) };
    return [{ type: "approval.escalated", ...this.ids, approval: this.approval }];
  }

  private async applyVote(signal: rules.VoteSignal): Promise<Entry[]> {
    const createReply = (verdict: rules.VoteOutcome): Entry => ({ type: "_verdict", ballotId: signal.id, verdict });
    const refusal = rules.validateVote(this.approval, signal);
    if (refusal) return [createReply({ refusal })];
    const answerRejection = rules.validateAnswerField(this.approval, signal);
    if (answerRejection && patched(patches.rejectAnswer)) return [createReply({ refusal: answerRejection })];
    const edit = rules.isEdit(this.approval, signal) ? await this.parseEdit(signal.args) : undefined;
    if (this.run.stop.isStopped) return [];
    if (edit && "problem" in edit) return [createReply({ refusal: { code: "invalid_args", message: edit.problem } })];

    // After an outage, the audit trail must still show the escalation that made this voter eligible.
    const entries = this.escalateIfDue(Date.parse(signal.at));
    const edited = (edit && !isJsonEqual(edit.args, this.approval.args)) || undefined;
    if (edit && edited) {
      const changed = withEdit(this.approval, edit.args, edit.policy, Date.now());
      entries.push(this.openRequest({ ...changed, id: allocateApprovalId(this.run), replaces: this.approval.id }));
    }
    const vote = rules.toVote(signal);
    entries.push(...this.countVote(vote, edited));
    const status = vote.decision === "deny" ? "denied" : rules.isApproved(this.approval) ? "approved" : "counted";
    if (status !== "counted") entries.push(this.closeRequest(status));
    return [createReply({ status, approvalId: this.approval.id }), ...entries];
  }

  private countVote(vote: rules.Vote, edited?: true): Entry[] {
    const { approval } = this;
    const entry = { type: "approval.voted", ...this.ids, args: approval.args, edited, ...vote } as const;
    // An editor has not seen the evidence for the new arguments.
    const isCounted = !rules.isDuplicateVote(approval, vote) && !(edited && hasNewEvidence(approval));
    if (vote.decision === "approve" && !isCounted) return edited ? [{ ...entry, isUncounted: true }] : [];
    this.approval = { ...approval, votes: [...approval.votes, vote] };
    const entries: Entry[] = [{ ...entry, stage: approval.stage?.number }];
    if (vote.decision === "deny") return entries;
    this.approval = rules.withStage(this.approval);
    if (!isJsonEqual(this.approval.stage, approval.stage) && !rules.isApproved(this.approval))
      entries.push({ type: "approval.advanced", ...this.ids, approval: this.approval });
    return entries;
  }

  private async parseEdit(args: Json): Promise<EditValidation> {
    const { stop } = this.run;
    const unavailable = { problem: "The edited arguments could not be checked. Try again." };
    if (stop.isStopped) return unavailable;
    const edit = await stop
      .runInterruptible("failure", () => (this.options.validateEdit ?? rejectEdit)(args))
      .catch(() => unavailable);
    const unknownKey = "args" in edit && findStrippedKey(args, edit.args);
    return unknownKey ? { problem: `The tool has no argument "${unknownKey}". Check its spelling.` } : edit;
  }

  /** Drops queued votes for the request that `approval` replaces. Their senders read the replacement in the journal. */
  private openRequest(request: Approval): Entry {
    const approval = rules.withStage(request);
    this.run.votes.unsubscribe(this.approval.id);
    this.approval = approval;
    this.queue = this.run.votes.subscribe(approval.id);
    return { type: "approval.requested", approval };
  }

  private closeRequest(outcome: ApprovalOutcome): Entry {
    this.outcome = outcome;
    this.run.votes.unsubscribe(this.approval.id);
    return { type: "approval.decided", ...this.ids, outcome, args: this.approval.args, votes: this.approval.votes };
  }

  private get isWithdrawn(): boolean {
    return this.run.stop.isStopped || Boolean(this.options.isObsolete?.(this.approval));
  }

  private get ids(): { approvalId: string; callId: string } {
    return { approvalId: this.approval.id, callId: this.approval.callId };
  }

  private async publish(entries: Entry[]): Promise<void> {
    const { approval, outcome, run } = this;
    if (entries.some((entry) => entry.type !== "_verdict"))
      run.status.setWaitReason(approval.callId, outcome ? undefined : { type: "approval", approval });
    if (entries.length > 0) await run.journal.record(...entries);
  }
}
