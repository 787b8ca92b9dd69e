import type { RefObject, VNode } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";
import type { Approval } from "../../../protocol/approval.js";
import { isObject, type Json } from "../../../protocol/content.js";
import type { InDoubtCall } from "../../../protocol/in-doubt-record.js";
import { InDoubtBadge, RelativeTime } from "../components/badges.js";
import { Icon } from "../components/icon.js";
import { getInDoubtCallTitle } from "../in-doubt/resolution.js";
import { escapeInvisibleCharacters, formatArgumentsPreview } from "../lib/format.js";
import { getApprovalTitle, getMissingVoteCount, hasChangedEvidence, hasInDoubtCalls } from "./vote-eligibility.js";
import { TimeLeft } from "./votes.js";

interface RowProps {
  href: string;
  isCurrent: boolean;
}

interface ApprovalRowProps extends RowProps {
  approval: Approval;
  isSelected: boolean;
  onToggle: () => void;
}

/** Returns a ref for a row, which is scrolled into view when it becomes the current one. */
function useRowRef(isCurrent: boolean): RefObject<HTMLLIElement | null> {
  const row = useRef<HTMLLIElement>(null);
  useLayoutEffect(() => {
    if (isCurrent) row.current?.scrollIntoView({ block: "nearest" });
  }, [isCurrent]);
  return row;
}

/** It has no checkbox, because in-doubt calls are resolved one at a time. */
export const InDoubtRow = ({ call, href, isCurrent }: RowProps & { call: InDoubtCall }): VNode => (
  <li ref={useRowRef(isCurrent)} class="row in-doubt" aria-current={isCurrent}>
    <Icon name="warning" />
    <a href={href}>
      <b>{getInDoubtCallTitle(call)}</b>
      <small>{formatArgumentsPreview(call.args, false)}</small>
      <span class="meta">
        <InDoubtBadge count={1} />
        <span>
          {call.agent} · <RelativeTime at={call.at} />
        </span>
      </span>
    </a>
  </li>
);

/** Returns the arguments without the string values that the policy's summary already contains. */
function omitSummarizedArgs(approval: Approval): Json {
  const { args } = approval;
  const isAbsentFromSummary = (value: Json): boolean =>
    typeof value !== "string" || !approval.policy.summary?.includes(value);
  return isObject(args)
    ? Object.fromEntries(Object.entries(args).filter(([, value]) => isAbsentFromSummary(value)))
    : args;
}

export function ApprovalRow({ approval, href, isCurrent, isSelected, onToggle }: ApprovalRowProps): VNode {
  const row = useRowRef(isCurrent);
  const { votes, expiresAt, question, stage, limit } = approval;
  const requiredVoteCount = votes.length + getMissingVoteCount(approval);
  return (
    <li ref={row} class={hasInDoubtCalls(approval) ? "row in-doubt" : "row"} aria-current={isCurrent}>
      <input
        type="checkbox"
        checked={isSelected}
        onChange={onToggle}
        aria-label={`Select ${getApprovalTitle(approval)}`}
      />
      <a href={href}>
        <b>{getApprovalTitle(approval)}</b>
        <small>
          {question
            ? escapeInvisibleCharacters(question.options?.join(" / ") ?? "Needs an answer")
            : formatArgumentsPreview(omitSummarizedArgs(approval), false)}
        </small>
        <span class="meta">
          {hasInDoubtCalls(approval) && (
            <span class="badge error">
              <Icon name="warning" /> May repeat
            </span>
          )}
          {hasChangedEvidence(approval) && (
            <span class="badge error">
              <Icon name="warning" /> Evidence changed
            </span>
          )}
          {limit && <span class="badge warning">Over limit</span>}
          {stage && (
            <span class={votes.length > 0 ? "badge success" : "badge"}>
              Stage {stage.number} of {stage.count}
            </span>
          )}
          {!stage && requiredVoteCount > 1 && (
            <span class={votes.length > 0 ? "badge success" : "badge"}>
              <Icon name="person" /> {votes.length} of {requiredVoteCount}
            </span>
          )}
          {expiresAt && <TimeLeft expiresAt={expiresAt} />}
          <span>
            {approval.agent} · <RelativeTime at={approval.requestedAt} />
          </span>
        </span>
      </a>
    </li>
  );
}
