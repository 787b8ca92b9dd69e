import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { getErrorMessage } from "../../../protocol/errors.js";
import { assertExactNumbers } from "../../api/exact-numbers.js";
import { Dialog, FormField, getFormText } from "../components/dialog.js";
import { Notice } from "../components/loading-states.js";
import { showToast } from "../components/toast.js";
import { type ApiError, sendJson } from "../lib/api.js";
import { escapeInvisibleCharacters } from "../lib/format.js";

export function SendEventDialog({ keys, onClose }: { keys: string[]; onClose: () => void }): VNode {
  // One id for all attempts, so that the queue ignores a repeat. `randomUUID` would require a secure context.
  const [id] = useState(() => crypto.getRandomValues(new Uint32Array(4)).join("-"));
  // A request that may have been stored. The form is then locked, because an edit would be ignored as a repeat.
  const [unconfirmedBody, setUnconfirmedBody] = useState<object>();
  async function submitForm(form: FormData): Promise<void> {
    const body = unconfirmedBody ?? { id, key: form.get("key"), data: parseData(getFormText(form, "data")) };
    await sendJson("events", body).catch((error: ApiError) => {
      if (error.status < 400 || error.status >= 500) setUnconfirmedBody(body);
      throw error;
    });
    showToast("Event sent");
  }
  const isLocked = unconfirmedBody !== undefined;
  return (
    <Dialog title="Send event" submitLabel={isLocked ? "Retry" : "Send"} onSubmit={submitForm} onClose={onClose}>
      <p>The event goes to one wait with this key, which may be another run's. It cannot be withdrawn.</p>
      <FormField label="Key">
        <select name="key" disabled={isLocked}>
          {keys.map((key) => (
            <option key={key} value={key}>
              {escapeInvisibleCharacters(key)}
            </option>
          ))}
        </select>
      </FormField>
      <FormField label="Data" hint="Optional, as JSON">
        <textarea name="data" rows={5} spellcheck={false} disabled={isLocked} autofocus />
      </FormField>
      {isLocked && <Notice tone="warning">Retry is safe: if the event was stored, it is not sent twice.</Notice>}
    </Dialog>
  );
}

function parseData(text = "null"): unknown {
  let data: unknown;
  try {
    data = JSON.parse(text);
  } catch (error) {
    throw new Error(`The data is not JSON: ${getErrorMessage(error)}. Example: {"cents": 5000}, or "text" in quotes.`);
  }
  assertExactNumbers(data, "the data");
  return data;
}
