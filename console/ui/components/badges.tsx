// Small inline labels: statuses, times and statistics.
import type { ComponentChildren, VNode } from "preact";
import type { Usage } from "../../../protocol/budget.js";
import { formatDollars, formatNumber } from "../../../protocol/format.js";
import { formatDateTime, formatRelativeTime, humanizeIdentifier } from "../lib/format.js";
import { useNow } from "../lib/hooks.js";
import { Icon } from "./icon.js";
import type { Tone } from "./loading-states.js";

const STATUSES_BY_TONE: Record<Exclude<Tone, "neutral">, string[]> = {
  success: ["completed", "ok", "approved", "active", "used"],
  error: ["failed", "error", "timeout", "unknown", "denied", "blocked", "invalid", "in_doubt"],
  warning: ["waiting", "expired", "held"],
  info: ["running", "compensating"],
};

export const getStatusTone = (status: string): Tone =>
  (Object.entries(STATUSES_BY_TONE).find(([, statuses]) => statuses.includes(status))?.[0] as Tone | undefined) ??
  "neutral";

export const StatusBadge = ({ status }: { status: string }): VNode => (
  <span class={`badge status ${getStatusTone(status)}`}>{humanizeIdentifier(status)}</span>
);

/** Marks a run or an item that has `count` unresolved in-doubt calls. */
export const InDoubtBadge = ({ count }: { count?: number }): VNode | null =>
  count ? (
    <span class="badge error">
      <Icon name="warning" /> {count > 1 ? `${formatNumber(count)} in doubt` : "In doubt"}
    </span>
  ) : null;

export function RelativeTime({ at }: { at: string }): VNode {
  return (
    <time dateTime={at} title={formatDateTime(at)}>
      {formatRelativeTime(at, useNow(30_000))}
    </time>
  );
}

export const Stat = ({ label, children }: { label: string; children: ComponentChildren }): VNode => (
  <div class="stat">
    <dt>{label}</dt>
    <dd>{children}</dd>
  </div>
);

export const UsageStats = ({ usage }: { usage: Usage }): VNode => (
  <>
    <Stat label="Turns">{formatNumber(usage.turns)}</Stat>
    <Stat label="Tokens in">{formatNumber(usage.inputTokens)}</Stat>
    <Stat label="Tokens out">{formatNumber(usage.outputTokens)}</Stat>
    {usage.usd !== undefined && <Stat label="Cost">{formatDollars(usage.usd)}</Stat>}
  </>
);

/** A button's keyboard shortcut, excluded from its accessible name. */
export const ShortcutHint = ({ name }: { name: string }): VNode => (
  <span aria-hidden="true">
    <kbd>{name}</kbd>
  </span>
);
