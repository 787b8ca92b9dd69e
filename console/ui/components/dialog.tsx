import type { ComponentChildren, VNode } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";
import { useAction } from "../lib/hooks.js";
import { ErrorNotice } from "./loading-states.js";

interface Props {
  title: string;
  /** The label of the submit button. Without it, the dialog has only a Close button. */
  submitLabel?: string;
  tone?: "approve" | "danger" | "primary";
  /** The dialog closes when this resolves, and shows the error if it rejects. */
  onSubmit?: (form: FormData) => Promise<unknown>;
  onClose: () => void;
  children: ComponentChildren;
}

export function Dialog({ title, submitLabel, tone = "primary", onSubmit, onClose, children }: Props): VNode {
  const dialog = useRef<HTMLDialogElement>(null);
  const { isPending, error, runAction } = useAction();
  useLayoutEffect(() => dialog.current?.showModal(), []);
  return (
    <dialog ref={dialog} aria-label={title} onClose={onClose} onCancel={(event) => isPending && event.preventDefault()}>
      <form
        // Ignore auto-repeat, so that holding Enter cannot both open and submit a dialog.
        onKeyDown={(event) => event.repeat && event.key === "Enter" && event.preventDefault()}
        onSubmit={(event) => {
          event.preventDefault();
          const form = new FormData(event.currentTarget);
          void runAction(async () => onSubmit?.(form).then(onClose));
        }}
      >
        <h2>{title}</h2>
        <div class="dialog-body">{children}</div>
        <ErrorNotice error={error} />
        <footer>
          <button type="button" disabled={isPending} onClick={onClose}>
            {submitLabel ? "Back" : "Close"}
          </button>
          {submitLabel && (
            <button type="submit" class={tone} disabled={isPending}>
              {submitLabel}
            </button>
          )}
        </footer>
      </form>
    </dialog>
  );
}

export const FormField = (props: { label: string; hint?: string; children: ComponentChildren }): VNode => (
  // biome-ignore lint/a11y/noLabelWithoutControl: the control is the child
  <label class="form-field">
    <span>
      {props.label} {props.hint && <small>{props.hint}</small>}
    </span>
    {props.children}
  </label>
);

/** Returns the trimmed value of field `name`, or `undefined` if it is blank. */
export const getFormText = (form: FormData, name: string): string | undefined =>
  String(form.get(name) ?? "").trim() || undefined;
