import type { ComponentChildren, VNode } from "preact";
import { useState } from "preact/hooks";
import { getErrorMessage } from "../../../protocol/errors.js";
import { sendJson } from "../lib/api.js";
import { useConsoleStatus } from "../lib/console-status.js";
import { useAction } from "../lib/hooks.js";
import { Dialog, FormField, getFormText } from "./dialog.js";
import { Icon, type IconName } from "./icon.js";
import { showToast } from "./toast.js";

interface Props {
  label: string;
  icon: IconName;
  path: string;
  method?: string;
  /** The toast shown after the request succeeds. */
  successMessage: string;
  danger?: boolean;
  buildBody?: (form: FormData) => object;
  /** The content of a confirmation dialog. Without it, a click sends the request immediately. */
  children?: ComponentChildren;
}

/** A button that changes a run, a batch, a schedule or a key. Only operators see it. */
export function ActionButton({
  label,
  icon,
  path,
  method,
  successMessage,
  danger,
  buildBody,
  children,
}: Props): VNode | null {
  const [isConfirming, setIsConfirming] = useState(false);
  const { isPending, runAction } = useAction();
  if (!useConsoleStatus()?.operator) return null;
  const sendRequest = (form = new FormData()): Promise<unknown> =>
    sendJson(path, buildBody?.(form), method).then(() => showToast(successMessage));
  const sendImmediately = (): Promise<void> =>
    runAction(() => sendRequest().catch((error) => showToast(getErrorMessage(error))));
  return (
    <>
      <button type="button" disabled={isPending} onClick={children ? () => setIsConfirming(true) : sendImmediately}>
        <Icon name={icon} /> {label}
      </button>
      {isConfirming && (
        <Dialog
          title={label}
          submitLabel={label}
          tone={danger ? "danger" : "primary"}
          onSubmit={sendRequest}
          onClose={() => setIsConfirming(false)}
        >
          {children}
        </Dialog>
      )}
    </>
  );
}

const BUDGET_LIMIT_LABELS = { turns: "Turns", tokens: "Tokens", usd: "Dollars" };

/** A retry button whose dialog can raise the budget. */
export const RetryButton = (props: { label: string; path: string; children: string }): VNode => (
  <ActionButton
    label={props.label}
    icon="retry"
    path={props.path}
    successMessage="Retrying"
    buildBody={parseBudgetForm}
  >
    <p>{props.children} To raise a limit of its budget, give the new total.</p>
    {Object.entries(BUDGET_LIMIT_LABELS).map(([name, label]) => (
      <FormField key={name} label={label} hint="Optional">
        <input name={name} type="number" min="0" step="any" />
      </FormField>
    ))}
    <FormField label="Time" hint="Optional, such as 30 minutes">
      <input name="time" />
    </FormField>
  </ActionButton>
);

function parseBudgetForm(form: FormData): object {
  const limits = [...form.keys()].flatMap((name) => {
    const text = getFormText(form, name);
    return text ? [[name, name === "time" ? text : Number(text)]] : [];
  });
  return limits.length > 0 ? { budget: Object.fromEntries(limits) } : {};
}
