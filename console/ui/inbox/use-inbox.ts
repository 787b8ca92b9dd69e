import { useLayoutEffect, useMemo, useState } from "preact/hooks";
import { type Approval, getDeadlines } from "../../../protocol/approval.js";
import type { InDoubtCall } from "../../../protocol/in-doubt-record.js";
import type { ListResponse } from "../../api/types.js";
import type { ApiError } from "../lib/api.js";
import { type LoadState, useData } from "../lib/hooks.js";
import { hasInDoubtCalls } from "./vote-eligibility.js";

export type InboxItem = InDoubtCall | Approval;

export const isApproval = (item: InboxItem): item is Approval => "policy" in item;

export interface InboxState extends LoadState<InboxItem[]> {
  /** Set if the in-doubt calls failed to load. `data` still has the approval requests. */
  inDoubtError?: ApiError;
  /** Whether the server has more items than `data` holds. */
  more: boolean;
  /** Whether only the first `INITIAL_LIMIT` items of a list have loaded, so the most urgent one may be missing. */
  isPartial: boolean;
  /** Removes a decided item immediately, because the server's lists are eventually consistent. */
  removeItem(id: string): void;
}

const INITIAL_LIMIT = 99;
const MAX_LIMIT = 5000;

const compareValues = (a: string | number, b: string | number): number => (a < b ? -1 : a > b ? 1 : 0);

/** Sorts possible repeats first, then by earliest expiry, then by oldest request time. */
const compareByUrgency = (a: Approval, b: Approval): number =>
  Number(hasInDoubtCalls(b)) - Number(hasInDoubtCalls(a)) ||
  compareValues(getDeadlines(a).expiry, getDeadlines(b).expiry) ||
  compareValues(a.requestedAt, b.requestedAt);

/** Polls the unresolved calls and the pending requests. Without `loadAll`, it loads only enough for the sidebar. */
export function useInbox(loadAll: boolean): InboxState {
  const calls = useList<InDoubtCall>("in-doubt-calls", loadAll);
  const approvals = useList<Approval>("approvals", loadAll);
  const [removedIds, setRemovedIds] = useState<ReadonlySet<string>>(new Set());
  const data = useMemo(() => {
    if (!approvals.data || !(calls.data || calls.error)) return undefined;
    const oldestCallsFirst = calls.data?.items.toSorted((a, b) => compareValues(a.at, b.at)) ?? [];
    const items = [...oldestCallsFirst, ...approvals.data.items.toSorted(compareByUrgency)];
    return items.filter(({ id }) => !removedIds.has(id));
  }, [calls.data, calls.error, approvals.data, removedIds]);
  return {
    data,
    error: approvals.error,
    inDoubtError: calls.error,
    more: Boolean(calls.data?.more || approvals.data?.more),
    isPartial: calls.isPartial || approvals.isPartial,
    removeItem: (id) => setRemovedIds((ids) => new Set(ids).add(id)),
  };
}

/** A long list is slow to load, so this loads its first items first. */
function useList<Item>(path: string, loadAll: boolean): LoadState<ListResponse<Item>> & { isPartial: boolean } {
  const [exceedsInitialLimit, setExceedsInitialLimit] = useState(false);
  const limit = loadAll && exceedsInitialLimit ? MAX_LIMIT : INITIAL_LIMIT;
  const { data, error } = useData<ListResponse<Item>>(`${path}?limit=${limit}`, { cacheKey: path });
  const isPartial = data?.more === true && data.items.length === INITIAL_LIMIT;
  useLayoutEffect(() => {
    if (isPartial) setExceedsInitialLimit(true);
  }, [isPartial]);
  return { data, error, isPartial };
}
