import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { type Approval, isEditable, parseApprovalRunId } from "../../../protocol/approval.js";
import { formatCount } from "../../../protocol/format.js";
import { getStatusTone, RelativeTime, ShortcutHint } from "../components/badges.js";
import { Icon } from "../components/icon.js";
import { JsonValue } from "../components/json-viewer.js";
import { Loading, LoadingOrError, Notice, RequestNotFound } from "../components/loading-states.js";
import { RepeatNotice } from "../in-doubt/repeat-notice.js";
import { encodePath } from "../lib/api.js";
import { useConsoleStatus } from "../lib/console-status.js";
import { humanizeIdentifier } from "../lib/format.js";
import { useData, useShortcuts } from "../lib/hooks.js";
import { buildHref, navigate } from "../lib/route.js";
import type { RunTimeline, TimelineApproval } from "../lib/run-timeline.js";
import { useRunTimeline } from "../lib/use-run-timeline.js";
import { Conversation } from "../runs/conversation.js";
import { ApprovalWarnings } from "./approval-warnings.js";
import { DecisionDialog, type VoteDialogProps } from "./decision-dialog.js";
import { EditDialog } from "./edit-dialog.js";
import { type Decision, getApprovalTitle, getVoteRejectionMessage, hasApproved } from "./vote-eligibility.js";
import { TimeLeft, Votes } from "./votes.js";

interface Props extends Pick<VoteDialogProps, "onVoted"> {
  id: string;
  /** The inbox list's copy, shown until the run's events have loaded. */
  listedApproval?: Approval;
  /** False while the shortcuts apply to a multiple selection. */
  shortcutsEnabled: boolean;
}

/** Never switches to a replacement approval request automatically, so a user approves only what they saw. */
export function ApprovalDetail({ id, listedApproval, shortcutsEnabled, onVoted }: Props): VNode {
  const { timeline, connection } = useRunTimeline(parseApprovalRunId(id));
  const approval: TimelineApproval | undefined =
    timeline.approvals.get(id) ?? (listedApproval && { ...listedApproval, status: "pending" });
  if (!approval) return connection === "ended" ? <RequestNotFound /> : <ApprovalPlaceholder id={id} />;
  const isPending = approval.status === "pending" && connection !== "ended";
  return (
    <>
      <article class="inbox-detail">
        <header>
          <p class="meta">
            <span class="badge">{approval.root ? `${approval.root.agent} › ${approval.agent}` : approval.agent}</span>
            {isPending && approval.expiresAt && <TimeLeft expiresAt={approval.expiresAt} />}
            <span>
              Asked <RelativeTime at={approval.requestedAt} />
              {approval.requestedBy && ` for ${approval.requestedBy.id}`}
            </span>
          </p>
          <h1>{getApprovalTitle(approval)}</h1>
        </header>
        {!isPending && <ClosedNotice approval={approval} timeline={timeline} />}
        {isPending &&
          approval.doubts?.map((doubt) => (
            <RepeatNotice key={doubt.id ?? doubt.runId + doubt.callId} doubt={doubt} args={approval.args} />
          ))}
        {isPending && approval.moreDoubts && (
          <Notice tone="error">This tool has {formatCount(approval.moreDoubts, "more in-doubt call")}.</Notice>
        )}
        {isPending && <ApprovalWarnings approval={approval} />}
        {!approval.question && (
          <section class="card" aria-label="Arguments">
            <h2>
              <code>{approval.tool}</code>
              {approval.proposedArgs !== undefined && (
                <span class="badge info">Edited{approval.editedBy && ` by ${approval.editedBy}`}</span>
              )}
            </h2>
            <JsonValue value={approval.args} before={approval.proposedArgs} />
          </section>
        )}
        {approval.evidence !== undefined && (
          <section class="card" aria-label="Evidence">
            <h2>
              Evidence <small>Fetched by code, not by the model</small>
            </h2>
            <JsonValue value={approval.evidence} />
          </section>
        )}
        <Votes approval={approval} isPending={isPending} />
        <section>
          <h2 class="section-heading">
            What led here
            <a href={buildHref("runs", approval.runId)}>
              Open the run <Icon name="next" />
            </a>
          </h2>
          {timeline.items.length > 0 ? <Conversation timeline={timeline} untilCallId={approval.callId} /> : <Loading />}
        </section>
      </article>
      <VoteActions approval={approval} isPending={isPending} shortcutsEnabled={shortcutsEnabled} onVoted={onVoted} />
    </>
  );
}

/** For an id that is not in the timeline yet, asks the API whether the approval request exists. */
function ApprovalPlaceholder({ id }: { id: string }): VNode {
  const { error } = useData(encodePath`approvals/${id}`);
  return error?.status === 404 ? <RequestNotFound /> : <LoadingOrError error={error} />;
}

function ClosedNotice({
  approval: { status, replacedBy, callId, question },
  timeline,
}: {
  approval: TimelineApproval;
  timeline: RunTimeline;
}): VNode {
  if (status === "cancelled" && timeline.getCall(callId)?.result?.code === "duplicate")
    return <Notice tone="neutral">Withdrawn, because the call that it repeats took effect. Nothing ran.</Notice>;
  // The status is still "pending" if the run ended and the approval request is not among its events.
  const outcome = status === "pending" ? "cancelled" : status;
  const label = question && outcome === "approved" ? "Answered" : humanizeIdentifier(outcome);
  if (!replacedBy) return <Notice tone={getStatusTone(outcome)}>{label}. Nothing is left to decide.</Notice>;
  const editor = timeline.approvals.get(replacedBy)?.editedBy;
  return (
    <Notice tone="warning">
      {editor ? `${editor} has edited this request.` : "This request has been replaced."} What you see here is out of
      date. <a href={buildHref("inbox", replacedBy)}>Review the new request</a>
    </Notice>
  );
}

function VoteActions({
  approval,
  isPending,
  shortcutsEnabled,
  onVoted,
}: Omit<Props, "id"> & { approval: Approval; isPending: boolean }): VNode {
  const caller = useConsoleStatus();
  const [dialog, setDialog] = useState<{ kind: Decision | "edit"; approval: Approval }>();
  const rejectionMessage = getVoteRejectionMessage(approval, caller, "approve");
  const hasUserApproved = hasApproved(approval, caller?.user);
  const createDialogOpener = (kind: Decision | "edit", isAllowed: boolean): (() => void) | undefined =>
    isPending && isAllowed ? () => setDialog({ kind, approval: { ...approval } }) : undefined;
  const openApproveDialog = createDialogOpener("approve", !rejectionMessage && !hasUserApproved);
  const openDenyDialog = createDialogOpener("deny", !getVoteRejectionMessage(approval, caller, "deny"));
  const openEditDialog = createDialogOpener("edit", !rejectionMessage && isEditable(approval) && !approval.question);
  useShortcuts({
    ...(shortcutsEnabled && { a: openApproveDialog, d: openDenyDialog, e: openEditDialog }),
    o: () => navigate(buildHref("runs", approval.runId)),
  });
  const dialogProps = dialog && { approval: dialog.approval, onVoted, onClose: () => setDialog(undefined) };
  return (
    <>
      {isPending && (
        <footer class="actions">
          <button type="button" class="approve" disabled={!openApproveDialog} onClick={openApproveDialog}>
            <Icon name="check" /> {approval.question ? "Answer" : "Approve"} <ShortcutHint name="A" />
          </button>
          {openEditDialog && (
            <button type="button" onClick={openEditDialog}>
              <Icon name="edit" /> Edit <ShortcutHint name="E" />
            </button>
          )}
          <button type="button" disabled={!openDenyDialog} onClick={openDenyDialog}>
            <Icon name="cross" /> Deny <ShortcutHint name="D" />
          </button>
          {(rejectionMessage || hasUserApproved) && (
            <small>{rejectionMessage ?? "You have approved. Someone else must too."}</small>
          )}
        </footer>
      )}
      {dialogProps &&
        (dialog.kind === "edit" ? (
          <EditDialog {...dialogProps} />
        ) : (
          <DecisionDialog {...dialogProps} decision={dialog.kind} />
        ))}
    </>
  );
}
