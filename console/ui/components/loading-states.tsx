// The loading, empty and error states of a view.
import type { ComponentChildren, VNode } from "preact";
import type { LoadState } from "../lib/hooks.js";
import { Icon, type IconName } from "./icon.js";

export type Tone = "success" | "error" | "warning" | "info" | "neutral";

export const EmptyState = (props: { icon: IconName; title: string; children?: ComponentChildren }): VNode => (
  <div class="empty">
    <Icon name={props.icon} />
    <h2>{props.title}</h2>
    <p>{props.children}</p>
  </div>
);

export const RequestNotFound = (): VNode => (
  <EmptyState icon="warning" title="No such request">
    The link may be truncated, or its run may have passed its retention.
  </EmptyState>
);

export const Loading = (): VNode => (
  <div class="loading" role="status" aria-label="Loading">
    <i />
    <i />
    <i />
  </div>
);

/** Renders `children` once `data` has loaded, and until then a skeleton or `error`. */
export function Await<T>({ data, error, children }: LoadState<T> & { children: (data: T) => VNode }): VNode {
  return data ? children(data) : <LoadingOrError error={error} />;
}

export function LoadingOrError({ error }: Pick<LoadState<unknown>, "error">): VNode {
  if (!error) return <Loading />;
  return (
    <EmptyState icon="warning" title={error.status === 404 ? "Not found" : "This could not be loaded"}>
      {error.message}
    </EmptyState>
  );
}

export const Notice = ({ tone, children }: { tone: Tone; children: ComponentChildren }): VNode => (
  <div class={`notice ${tone}`} role={tone === "error" ? "alert" : "status"}>
    <Icon name={tone === "success" ? "check" : tone === "neutral" ? "lock" : "warning"} />
    <div>{children}</div>
  </div>
);

export const ErrorNotice = ({ error }: { error?: string }): VNode | null =>
  error ? <Notice tone="error">{error}</Notice> : null;
