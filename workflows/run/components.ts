// Builds the parts of one execution. Each owns some fields of `RunState`, and none holds a reference to the whole.

import { CancellationScope, defineSignal, setHandler, workflowInfo } from "@temporalio/workflow";
import type { AttemptReport } from "../../protocol/activities.js";
import { isVoteSignal, type VoteSignal } from "../../protocol/approval.js";
import type { BatchReply } from "../../protocol/batch-api.js";
import type { ClaimReply } from "../../protocol/claim.js";
import { CANCELLATION, type Failure } from "../../protocol/errors.js";
import type { QueueReply } from "../../protocol/event-queue.js";
import { assertSupportedFormat } from "../../protocol/format-version.js";
import { type ResolvedCall, summarizeResolvedCall } from "../../protocol/in-doubt-record.js";
import {
  createInitialState,
  type Message,
  type Permit,
  type Report,
  type RunInput,
  type RunState,
} from "../../protocol/run.js";
import { signals } from "../../protocol/stored-names.js";
import type { PendingToolCall } from "../../protocol/tool-call.js";
import { ActiveTimeTracker } from "../active-time-tracker.js";
import { signalWorkflow } from "../children.js";
import { Clock } from "../clock.js";
import { ClaimTracker } from "../tool-call/claim-tracker.js";
import { InDoubtTracker } from "../tool-call/in-doubt-tracker.js";
import { PendingCalls } from "../tool-call/pending-calls.js";
import { TurnRollover } from "../tool-call/turn-rollover.js";
import { BudgetTracker } from "./budget-tracker.js";
import { CommandSizeLimiter } from "./command-size-limiter.js";
import { EventSubscriptions } from "./event-subscriptions.js";
import { HistoryMonitor } from "./history-monitor.js";
import { RunIdentity } from "./identity.js";
import { Journal } from "./journal.js";
import { Mailbox } from "./mailbox.js";
import { ParentChannel } from "./parent-channel.js";
import { PauseGate } from "./pause-gate.js";
import { SignalRouter } from "./signal-router.js";
import { StatusPublisher } from "./status-publisher.js";
import { StopController } from "./stop-controller.js";

export interface RunComponents {
  /** Copied to the next execution. Change a field only through its owner, if it has one. */
  state: RunState;
  identity: RunIdentity;
  stop: StopController;
  limiter: CommandSizeLimiter;
  journal: Journal;
  history: HistoryMonitor;
  mailbox: Mailbox;
  calls: PendingCalls;
  inDoubt: InDoubtTracker;
  budget: BudgetTracker;
  status: StatusPublisher;
  parent: ParentChannel;
  pause: PauseGate;
  /** By approval id. */
  votes: SignalRouter<VoteSignal>;
  /** Sub-agents' reports, by call id. */
  reports: SignalRouter<Report>;
  /** The sub-agents that are running. */
  subRunIds: Set<string>;
  /** By attempt id. */
  attemptReports: SignalRouter<AttemptReport>;
  /** By the id of the model activity. */
  batchReplies: SignalRouter<BatchReply>;
  subscriptions: EventSubscriptions;
  claims: ClaimTracker;
  rollover: TurnRollover;
  clock: Clock;
}

/** The components that a function needs. */
export type RunParts<Name extends keyof RunComponents> = Pick<RunComponents, Name>;

export function createRunComponents(input: RunInput, cancelRequested: Promise<never>): RunComponents {
  assertSupportedFormat(input);
  const state = input.resumes?.state ?? createInitialState(input, workflowInfo().runId);
  const identity = new RunIdentity(input, state);
  const stop = new StopController();
  const limiter = new CommandSizeLimiter();
  const journal = new Journal(state, identity, limiter);
  const history = new HistoryMonitor(journal);
  const activeTime = new ActiveTimeTracker(state);
  const calls = new PendingCalls(state, identity.id);
  const budget = new BudgetTracker(state, input, activeTime);
  const status = new StatusPublisher(state, activeTime);
  const parent = new ParentChannel(input.parent, stop, () => ({
    spent: budget.takeUnreportedUsage(),
    doubts: input.lineage && calls.doubts,
    records: input.lineage && inDoubt.statuses,
    asking: status.isAsking,
    idle: status.isIdle,
  }));
  const inDoubt: InDoubtTracker = new InDoubtTracker(
    state,
    identity,
    journal,
    limiter,
    calls,
    () => input.lineage && parent.sendReport(),
  );
  const run: RunComponents = {
    state,
    identity,
    stop,
    limiter,
    journal,
    history,
    mailbox: new Mailbox(state, journal, stop),
    calls,
    inDoubt,
    budget,
    status,
    parent,
    pause: new PauseGate(state, journal, status, parent, stop),
    votes: new SignalRouter(),
    reports: new SignalRouter(),
    subRunIds: new Set(),
    attemptReports: new SignalRouter(),
    batchReplies: new SignalRouter(),
    subscriptions: new EventSubscriptions(identity.id),
    claims: new ClaimTracker([...calls.carried, ...calls.resumable]),
    rollover: new TurnRollover(history, stop),
    clock: new Clock(),
  };
  for (const call of calls.carried) restoreSubscriptions(run, call);
  void status.publishChanges(() => void parent.sendReport());
  cancelRequested.catch(() => stop.request(CANCELLATION));
  registerSignalHandlers(run);
  return run;
}

/** Signals can arrive, and the status is published, before a carried call's handler has started again. */
function restoreSubscriptions(
  { votes, subscriptions, status }: RunComponents,
  { id, wait, openRequest, claims }: PendingToolCall,
): void {
  if (wait) {
    subscriptions.getReplies(wait);
    status.setWaitReason(id, { type: "wait" });
  }
  if (claims?.key?.isPending) status.setWaitReason(id, { type: "key" });
  if (openRequest) {
    votes.subscribe(openRequest.approval.id, openRequest.votes);
    status.setWaitReason(id, { type: "approval", approval: openRequest.approval });
  }
}

function registerSignalHandlers(run: RunComponents): void {
  // A handler runs in the root scope, where after a cancel request every wait and command would throw, and fail the task.
  const handleSignal = <Payload>(name: string, handler: (payload: Payload) => void): void =>
    setHandler(
      defineSignal<[Payload]>(name),
      (payload) => void CancellationScope.nonCancellable(async () => handler(payload)),
    );
  handleSignal(signals.permit, (permit: Permit) => {
    run.parent.acceptPermit(permit.serial);
    run.budget.sharedFailure = permit.overspent;
    run.calls.mergeDoubts(permit.doubts);
  });
  handleSignal(signals.vote, (vote: unknown) => {
    run.history.markProgress();
    if (isVoteSignal(vote)) run.votes.route(vote.approvalId, vote);
  });
  handleSignal(signals.report, (report: Report) => {
    if (run.reports.route(report.key, report) && report.records) run.inDoubt.mergeStatuses(report.records);
  });
  handleSignal(
    signals.attemptReport,
    (report: AttemptReport) => void run.attemptReports.route(report.attemptId, report),
  );
  handleSignal(signals.queueReply, (reply: QueueReply) => {
    run.history.markProgress();
    void run.subscriptions.receive(reply);
  });
  handleSignal(signals.batchReply, (reply: BatchReply) => void run.batchReplies.route(reply.activityId, reply));
  handleSignal(signals.claimReply, (reply: ClaimReply) => void run.claims.receive(reply));
  handleSignal(signals.resolved, (resolved: ResolvedCall) => {
    run.inDoubt.applyResolution(resolved);
    void forwardResolution(run, summarizeResolvedCall(resolved));
  });
  handleSignal(signals.message, (message: Message) => {
    run.history.markProgress();
    run.mailbox.receive(message);
  });
  handleSignal(signals.pause, (isPaused: boolean) => {
    run.history.markProgress();
    run.pause.setPaused(isPaused);
  });
  handleSignal(signals.halt, (failure: Failure) => run.stop.request(failure));
  handleSignal(signals.close, () => {
    if (run.state.session) run.state.session.closed = true;
  });
}

/** A sub-agent may be waiting for approval of a repeat of the resolved call. */
async function forwardResolution({ limiter, subRunIds }: RunComponents, summary: ResolvedCall): Promise<void> {
  for (const id of [...subRunIds]) {
    await limiter.reserveBytes(summary);
    void signalWorkflow(id, signals.resolved, summary);
  }
}
