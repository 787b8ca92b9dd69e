import type { VoteResult } from "perdure/client";
import type { VNode } from "preact";
import { useState } from "preact/hooks";
import type { Approval } from "../../../protocol/approval.js";
import { getErrorMessage } from "../../../protocol/errors.js";
import { formatCount } from "../../../protocol/format.js";
import { isSameCall } from "../../../protocol/in-doubt-calls.js";
import { Dialog, FormField, getFormText } from "../components/dialog.js";
import { JsonValue } from "../components/json-viewer.js";
import { Notice } from "../components/loading-states.js";
import { showToast } from "../components/toast.js";
import { escapeInvisibleCharacters, formatArgumentsPreview } from "../lib/format.js";
import { ApprovalWarnings } from "./approval-warnings.js";
import { submitVote, VOTE_STATUS_LABELS } from "./vote.js";
import { type Decision, getApprovalTitle, hasInDoubtCalls, requiresIndividualReview } from "./vote-eligibility.js";

export interface VoteDialogProps {
  onVoted: (approval: Approval, result: VoteResult) => void;
  onClose: () => void;
}

const DECISION_LABELS = { approve: "Approve", deny: "Deny" };
const DECISION_TONES = { approve: "approve", deny: "danger" } as const;

export const NoteField = ({ decision, autofocus = true }: { decision: Decision; autofocus?: boolean }): VNode => (
  <FormField label="Note" hint={decision === "deny" ? "The agent reads it" : "Optional, kept with your vote"}>
    <input name="note" autocomplete="off" maxLength={2000} autofocus={autofocus} />
  </FormField>
);

export const InDoubtConfirmation = ({ approval: { doubts, args } }: { approval: Approval }): VNode => (
  <label class="choice error">
    <input type="checkbox" required />
    {doubts?.some((doubt) => doubt.applied && isSameCall(doubt, args))
      ? "The earlier call took effect, and I want this one to run as well."
      : "I have checked the earlier call, and this one should still run."}
  </label>
);

/** Confirms one vote. `approval` is a snapshot from when the dialog opened. */
export function DecisionDialog(props: VoteDialogProps & { approval: Approval; decision: Decision }): VNode {
  const { approval, decision, onVoted, onClose } = props;
  const question = decision === "approve" ? approval.question : undefined;
  const needsConfirmation = decision === "approve" && hasInDoubtCalls(approval);
  async function submitForm(form: FormData): Promise<void> {
    const answer = question && String(form.get("answer"));
    const result = await submitVote(approval, decision, { note: getFormText(form, "note"), answer });
    const label = question && result.status === "approved" ? "Answered" : VOTE_STATUS_LABELS[result.status];
    showToast(`${label}: ${getApprovalTitle(approval)}`);
    onVoted(approval, result);
  }
  const submitLabel = question ? "Answer" : DECISION_LABELS[decision];
  return (
    <Dialog
      title={getApprovalTitle(approval)}
      submitLabel={submitLabel}
      tone={DECISION_TONES[decision]}
      onSubmit={submitForm}
      onClose={onClose}
    >
      {decision === "approve" && <ApprovalWarnings approval={approval} />}
      {!approval.question && (
        <div class="card">
          <JsonValue value={approval.args} />
        </div>
      )}
      {question?.options?.map((option) => (
        <label class="choice" key={option}>
          <input type="radio" name="answer" value={option} required /> {escapeInvisibleCharacters(option)}
        </label>
      ))}
      {question && !question.options && (
        <FormField label="Answer">
          <input name="answer" autocomplete="off" required />
        </FormField>
      )}
      {needsConfirmation && <InDoubtConfirmation approval={approval} />}
      <NoteField decision={decision} autofocus={!question && !needsConfirmation} />
    </Dialog>
  );
}

/** Below the browser's limit of connections per origin, so that polling continues. */
const VOTE_CONCURRENCY = 3;

export function BulkDecisionDialog(props: VoteDialogProps & { approvals: Approval[]; decision: Decision }): VNode {
  const { approvals, decision, onVoted, onClose } = props;
  const eligible =
    decision === "approve" ? approvals.filter((approval) => !requiresIndividualReview(approval)) : approvals;
  const [results] = useState(() => new Map<string, VoteResult>());
  const [errors] = useState(() => new Map<string, string>());
  const [, rerender] = useState({});
  const remaining = eligible.filter(({ id }) => !results.has(id));

  async function submitForm(form: FormData): Promise<void> {
    errors.clear();
    const queue = remaining.values();
    const drainQueue = async (): Promise<void> => {
      for (const approval of queue) {
        try {
          const result = await submitVote(approval, decision, { note: getFormText(form, "note") });
          results.set(approval.id, result);
          onVoted(approval, result);
        } catch (error) {
          errors.set(approval.id, getErrorMessage(error));
        }
        rerender({});
      }
    };
    await Promise.all(Array.from({ length: VOTE_CONCURRENCY }, drainQueue));
    const statuses = [...results.values()].map((result) => result.status);
    const counts = [...new Set(statuses)].map(
      (status) => `${statuses.filter((other) => other === status).length} ${status}`,
    );
    if (errors.size > 0) throw new Error(`${[...counts, `${errors.size} rejected`].join(", ")}.`);
    showToast(counts.join(", "));
  }

  const submitLabel = `${DECISION_LABELS[decision]} ${formatCount(remaining.length, "request")}`;
  return (
    <Dialog
      title={submitLabel}
      submitLabel={remaining.length > 0 ? submitLabel : undefined}
      tone={DECISION_TONES[decision]}
      onSubmit={submitForm}
      onClose={onClose}
    >
      {eligible.length < approvals.length && (
        <Notice tone="warning">
          {approvals.length - eligible.length} left out: possible repeats and questions are approved one at a time, as
          are requests with changed evidence or over a limit.
        </Notice>
      )}
      <ul class="card bulk-list">
        {remaining.map((approval) => (
          <li key={approval.id}>
            <b>{getApprovalTitle(approval)}</b>
            <small>{formatArgumentsPreview(approval.args)}</small>
            {approval.evidence !== undefined && <small>Evidence: {formatArgumentsPreview(approval.evidence)}</small>}
            {errors.has(approval.id) && <span class="vote-error">{errors.get(approval.id)}</span>}
          </li>
        ))}
      </ul>
      <NoteField decision={decision} />
    </Dialog>
  );
}
