import type { VNode } from "preact";
import type { CallOutcome, InDoubtCall } from "../../../protocol/in-doubt-record.js";
import { parseJson } from "../../../protocol/json.js";
import { assertExactNumbers } from "../../api/exact-numbers.js";
import { Dialog, FormField, getFormText } from "../components/dialog.js";
import { JsonValue } from "../components/json-viewer.js";
import { showToast } from "../components/toast.js";
import { encodePath, sendJson } from "../lib/api.js";
import { getInDoubtCallTitle, OUTCOME_LABELS } from "./resolution.js";

interface Props {
  call: InDoubtCall;
  outcome: CallOutcome;
  onResolved: (call: InDoubtCall) => void;
  onClose: () => void;
}

const CONSEQUENCES: Record<CallOutcome, string> = {
  applied: "A pending repeat is withdrawn. If the run is still open, the agent is told not to repeat the call.",
  not_applied: "If the run is still open, the agent is told, and may make the call again.",
};

export function ResolveDialog({ call, outcome, onResolved, onClose }: Props): VNode {
  const title = `${getInDoubtCallTitle(call)}: ${OUTCOME_LABELS[outcome].toLowerCase()}`;
  async function submitForm(form: FormData): Promise<void> {
    const body = { outcome, result: parseResult(getFormText(form, "result")), note: getFormText(form, "note") };
    const resolved = await sendJson<InDoubtCall>(encodePath`in-doubt-calls/${call.id}/resolve`, body);
    showToast(`Resolved. ${title}`);
    onResolved(resolved);
  }
  return (
    <Dialog title={title} submitLabel="Confirm" onSubmit={submitForm} onClose={onClose}>
      <div class="card">
        <JsonValue value={call.args} />
      </div>
      <p>{CONSEQUENCES[outcome]} You cannot change this answer later.</p>
      <FormField label="Note" hint="Optional. The agent reads it">
        <input name="note" autocomplete="off" maxLength={2000} autofocus />
      </FormField>
      {outcome === "applied" && (
        <FormField label="Result" hint="Optional. What the tool would have returned, as text or JSON">
          <textarea name="result" rows={3} />
        </FormField>
      )}
    </Dialog>
  );
}

/** Parses `text` if it is a JSON object or array. Anything else, such as the reference "0042", stays a string. */
function parseResult(text?: string): unknown {
  const result = text && /^[[{]/.test(text) ? parseJson(text) : undefined;
  assertExactNumbers(result, "the result");
  return result ?? text;
}
