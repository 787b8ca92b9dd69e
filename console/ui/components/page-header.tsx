import type { ComponentChildren, VNode } from "preact";
import { humanizeIdentifier } from "../lib/format.js";
import { buildHref, type Route, type View } from "../lib/route.js";
import { StatusBadge } from "./badges.js";
import { Icon } from "./icon.js";

interface Props {
  view: View;
  id: string;
  title: string;
  status: string;
  /** The action buttons. */
  children: ComponentChildren;
}

/** The header of a run's, a batch's or a key's page. */
export const PageHeader = ({ view, id, title, status, children }: Props): VNode => (
  <header class="page-header">
    <div>
      <p class="meta">
        <a href={buildHref(view)}>{humanizeIdentifier(view)}</a> <Icon name="next" /> <code>{id}</code>
      </p>
      <h1>
        {title} <StatusBadge status={status} />
      </h1>
    </div>
    <div class="action-buttons">{children}</div>
  </header>
);

/** Links that filter a list by status. */
export const StatusTabs = (props: {
  view: View;
  id?: string;
  params: Route["params"];
  statuses: readonly string[];
}): VNode => (
  <nav class="tabs" aria-label="Status">
    {[undefined, ...props.statuses].map((status) => (
      <a
        key={status}
        href={buildHref(props.view, props.id, { ...props.params, status })}
        aria-current={status === props.params.status}
      >
        {humanizeIdentifier(status ?? "all")}
      </a>
    ))}
  </nav>
);
