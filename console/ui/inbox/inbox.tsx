import type { VoteResult } from "perdure/client";
import type { VNode } from "preact";
import { useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import { type Approval, parseApprovalRunId } from "../../../protocol/approval.js";
import { formatNumber } from "../../../protocol/format.js";
import type { InDoubtCall } from "../../../protocol/in-doubt-record.js";
import { ShortcutHint } from "../components/badges.js";
import { Icon } from "../components/icon.js";
import { Await, EmptyState, Notice } from "../components/loading-states.js";
import { InDoubtDetail } from "../in-doubt/in-doubt-detail.js";
import { getInDoubtCallTitle } from "../in-doubt/resolution.js";
import { getResolveRejectionMessage } from "../in-doubt/resolve-eligibility.js";
import { useConsoleStatus } from "../lib/console-status.js";
import { useShortcuts } from "../lib/hooks.js";
import { buildHref, navigate, type Route } from "../lib/route.js";
import { ApprovalDetail } from "./approval-detail.js";
import { BulkDecisionDialog } from "./decision-dialog.js";
import { ApprovalRow, InDoubtRow } from "./rows.js";
import { type InboxItem, type InboxState, isApproval } from "./use-inbox.js";
import { type Decision, getApprovalTitle, needsApprovalFrom } from "./vote-eligibility.js";

/** The number of rows that each "Show more" adds. */
const PAGE_SIZE = 60;

const isSplitLayout = (): boolean => matchMedia("(min-width: 861px)").matches;

const isApprovalId = (id: string): boolean => parseApprovalRunId(id) !== id;

function matchesSearch(item: InboxItem, search: string): boolean {
  const { id, agent, tool, args } = item;
  const label = isApproval(item) ? getApprovalTitle(item) : `${getInDoubtCallTitle(item)} ${item.idempotencyKey}`;
  const text = `${label} ${id} ${item.root?.runId ?? ""} ${agent} ${tool} ${JSON.stringify(args)}`.toLowerCase();
  return search.split(/\s+/).every((word) => text.includes(word.toLowerCase()));
}

export function Inbox({ route: { id, params }, inbox }: { route: Route; inbox: InboxState }): VNode {
  const caller = useConsoleStatus();
  const { q: search = "", show } = params;
  const [rowCount, setRowCount] = useState(PAGE_SIZE);
  const [selectedIds, setSelectedIds] = useState<ReadonlySet<string>>(new Set());
  const [bulkDecision, setBulkDecision] = useState<{ decision: Decision; approvals: Approval[] }>();
  const searchInput = useRef<HTMLInputElement>(null);

  const items = inbox.data;
  const matching = useMemo(
    () => items?.filter((item) => !search || matchesSearch(item, search)) ?? [],
    [items, search],
  );
  const awaitingUser = useMemo(
    () =>
      matching.filter((item) =>
        isApproval(item) ? needsApprovalFrom(item, caller) : !getResolveRejectionMessage(item, caller),
      ),
    [matching, caller],
  );
  const visible = show === "mine" ? awaitingUser : matching;
  const selectable = visible.filter(isApproval);
  const selected = selectable.filter((approval) => selectedIds.has(approval.id));
  const index = visible.findIndex((item) => item.id === id);
  const current = visible[index];

  const showItem = (itemId?: string, paramChanges?: Route["params"]): void =>
    navigate(buildHref("inbox", itemId, { ...params, ...paramChanges }), { replace: true });
  const showNextItem = (): void => showItem(isSplitLayout() ? (visible[index + 1] ?? visible[index - 1])?.id : "");
  const moveCursor = (offset: number): void => showItem((visible[Math.max(0, index + offset)] ?? visible[index])?.id);
  const toggleSelection = (approvalId: string): void =>
    setSelectedIds(
      (ids) =>
        new Set(ids.has(approvalId) ? [...ids].filter((otherId) => otherId !== approvalId) : [...ids, approvalId]),
    );
  const toggleSelectAll = (): void =>
    setSelectedIds(new Set(selected.length < selectable.length ? selectable.map((approval) => approval.id) : []));
  const createBulkHandler = (decision: Decision) => (): void => setBulkDecision({ decision, approvals: selected });

  function handleVote(approval: Approval, { status }: VoteResult): void {
    if (status === "approved" || status === "denied") inbox.removeItem(approval.id);
    setSelectedIds((ids) => new Set([...ids].filter((otherId) => otherId !== approval.id)));
  }

  function handleVoteAndAdvance(approval: Approval, result: VoteResult): void {
    handleVote(approval, result);
    if (result.status === "counted") showItem(result.approvalId);
    else if (result.status !== "unconfirmed") showNextItem();
  }

  function handleResolution(call: InDoubtCall): void {
    inbox.removeItem(call.id);
    // A pending repeat of a call that did not take effect still needs a vote.
    const repeat = items?.filter(isApproval).find(({ doubts }) => doubts?.some((doubt) => doubt.id === call.id));
    if (repeat && call.resolution?.outcome === "not_applied") showItem(repeat.id);
    else showNextItem();
  }

  useLayoutEffect(() => {
    if (!id && visible[0] && !inbox.isPartial && isSplitLayout()) showItem(visible[0].id);
  });
  useShortcuts({
    j: () => moveCursor(1),
    k: () => moveCursor(-1),
    x: () => id && toggleSelection(id),
    "*": toggleSelectAll,
    "/": () => searchInput.current?.focus(),
    Escape: () => setSelectedIds(new Set()),
    ...(selected.length > 0 && { a: createBulkHandler("approve"), d: createBulkHandler("deny") }),
  });

  function renderRow(item: InboxItem): VNode {
    const rowProps = { href: buildHref("inbox", item.id, params), isCurrent: item.id === id };
    if (!isApproval(item)) return <InDoubtRow key={item.id} call={item} {...rowProps} />;
    const selectionProps = { isSelected: selectedIds.has(item.id), onToggle: () => toggleSelection(item.id) };
    return <ApprovalRow key={item.id} approval={item} {...rowProps} {...selectionProps} />;
  }

  const rows = visible.slice(0, Math.max(rowCount, index + 2));
  return (
    <div class={id ? "inbox detail-open" : "inbox"}>
      <section class="list-pane" aria-label="Requests">
        <header>
          <h1>Inbox</h1>
          <nav class="tabs" aria-label="Filter">
            <a href={buildHref("inbox", id, { q: search })} aria-current={show !== "mine"}>
              All {items && <span>{formatNumber(matching.length) + (inbox.more ? "+" : "")}</span>}
            </a>
            <a href={buildHref("inbox", undefined, { q: search, show: "mine" })} aria-current={show === "mine"}>
              For me {items && <span>{formatNumber(awaitingUser.length)}</span>}
            </a>
          </nav>
          <div class="search-bar">
            <input
              type="checkbox"
              aria-label="Select all"
              checked={selected.length > 0 && selected.length === selectable.length}
              onChange={toggleSelectAll}
            />
            <input
              ref={searchInput}
              type="search"
              placeholder="Search requests"
              aria-label="Search requests"
              value={search}
              onInput={(event) => showItem(undefined, { q: event.currentTarget.value })}
              onKeyDown={(event) => event.key === "Enter" && event.currentTarget.blur()}
            />
          </div>
        </header>
        {inbox.isPartial && (
          <p class="meta loading-more" role="status">
            <Icon name="spinner" /> Loading more…
          </p>
        )}
        {items && inbox.inDoubtError && (
          <Notice tone="error">In-doubt calls could not be loaded. {inbox.inDoubtError.message}</Notice>
        )}
        <Await {...inbox}>
          {() => (
            <ul class="rows">
              {rows.map(renderRow)}
              {rows.length < visible.length && (
                <button type="button" class="show-more" onClick={() => setRowCount(rows.length + PAGE_SIZE)}>
                  Show more
                </button>
              )}
              {visible.length === 0 && !inbox.isPartial && !inbox.inDoubtError && (
                <EmptyState icon="check" title={search ? "No match" : "All clear"}>
                  {search ? "No pending request matches this search." : "Nothing waits for a decision from you."}
                </EmptyState>
              )}
            </ul>
          )}
        </Await>
        {selected.length > 0 && (
          <footer class="actions">
            <button type="button" class="approve" onClick={createBulkHandler("approve")}>
              Approve {formatNumber(selected.length)} <ShortcutHint name="A" />
            </button>
            <button type="button" onClick={createBulkHandler("deny")}>
              Deny {formatNumber(selected.length)} <ShortcutHint name="D" />
            </button>
          </footer>
        )}
      </section>
      <section class="detail-pane" aria-label="Request">
        <a class="back-link" href={buildHref("inbox", undefined, params)}>
          <Icon name="back" /> Inbox
        </a>
        {id && !isApprovalId(id) ? (
          <InDoubtDetail
            key={id}
            id={id}
            listedCall={current && !isApproval(current) ? current : undefined}
            onResolved={handleResolution}
          />
        ) : id ? (
          <ApprovalDetail
            key={id}
            id={id}
            listedApproval={current && isApproval(current) ? current : undefined}
            shortcutsEnabled={selected.length === 0}
            onVoted={handleVoteAndAdvance}
          />
        ) : (
          <EmptyState icon="inbox" title="Requests open here">
            When an agent needs a person, its run waits until someone decides.
          </EmptyState>
        )}
      </section>
      {bulkDecision && (
        <BulkDecisionDialog {...bulkDecision} onVoted={handleVote} onClose={() => setBulkDecision(undefined)} />
      )}
    </div>
  );
}
