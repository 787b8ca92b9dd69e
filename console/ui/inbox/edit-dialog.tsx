import type { VNode } from "preact";
import { useMemo, useState } from "preact/hooks";
import type { Approval } from "../../../protocol/approval.js";
import { truncateWithEllipsis } from "../../../protocol/content.js";
import { Dialog, FormField, getFormText } from "../components/dialog.js";
import { showToast } from "../components/toast.js";
import { escapeInvisibleCharacters, toDisplayString } from "../lib/format.js";
import { ApprovalWarnings } from "./approval-warnings.js";
import { InDoubtConfirmation, NoteField, type VoteDialogProps } from "./decision-dialog.js";
import { applyChanges, buildFields, type Field, type Schema } from "./schema-form.js";
import { submitVote, VOTE_STATUS_LABELS } from "./vote.js";
import { getApprovalTitle, hasInDoubtCalls } from "./vote-eligibility.js";

export function EditDialog({ approval, onVoted, onClose }: VoteDialogProps & { approval: Approval }): VNode {
  const fields = useMemo(() => buildFields((approval.schema ?? {}) as Schema, approval.args), [approval]);
  const [inputs, setInputs] = useState(new Map<Field, string>());
  const changes = new Map([...inputs].filter(([field, text]) => text !== field.initial));
  async function submitForm(form: FormData): Promise<void> {
    if (changes.size === 0) throw new Error("No argument has been changed.");
    const args = applyChanges(approval.args, changes);
    const result = await submitVote(approval, "approve", { args, note: getFormText(form, "note") });
    // With new evidence or an earlier stage, the edit does not count as an approval.
    const mayBeUncounted = result.status === "counted" && (approval.stage || approval.evidence !== undefined);
    showToast(
      `Edited. ${mayBeUncounted ? "The new request still needs approval" : VOTE_STATUS_LABELS[result.status]}.`,
    );
    onVoted(approval, result);
  }
  return (
    <Dialog
      title={`Edit: ${getApprovalTitle(approval)}`}
      submitLabel="Approve with changes"
      tone="approve"
      onSubmit={submitForm}
      onClose={onClose}
    >
      <ApprovalWarnings approval={approval} />
      {fields.map((field) => (
        <div key={field} class={changes.has(field) ? "changed" : undefined}>
          <FormField label={field.label} hint={field.schema.description}>
            <FieldControl
              field={field}
              text={inputs.get(field)}
              onChange={(text) => setInputs(new Map(inputs).set(field, text))}
            />
          </FormField>
          {changes.has(field) && (
            <small>Was {escapeInvisibleCharacters(truncateWithEllipsis(field.initial, 80)) || "not set"}</small>
          )}
        </div>
      ))}
      {hasInDoubtCalls(approval) && <InDoubtConfirmation approval={approval} />}
      <NoteField decision="approve" autofocus={false} />
      {approval.votes.length > 0 && <small>An edit clears the approvals given so far.</small>}
    </Dialog>
  );
}

function FieldControl({
  field,
  text,
  onChange,
}: {
  field: Field;
  text?: string;
  onChange: (text: string) => void;
}): VNode {
  const { kind, choices, required, nullable, initial } = field;
  const controlProps = {
    value: text ?? initial,
    onInput: (event: { currentTarget: { value: string } }) => onChange(event.currentTarget.value),
  };
  if (choices) {
    return (
      <select {...controlProps}>
        {(!required || nullable) && <option value="">Not set</option>}
        {choices.map((choice) => (
          <option key={choice} value={JSON.stringify(choice)}>
            {typeof choice === "boolean" ? (choice ? "Yes" : "No") : toDisplayString(choice)}
          </option>
        ))}
      </select>
    );
  }
  if (kind === "json" || initial.length > 80 || initial.includes("\n")) {
    return <textarea {...controlProps} class={kind} rows={Math.min(10, initial.split("\n").length + 2)} />;
  }
  // type="number" silently drops commas, and changes its value on scroll.
  return <input {...controlProps} inputMode={kind === "number" ? "decimal" : "text"} autocomplete="off" />;
}
