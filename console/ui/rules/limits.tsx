import type { LimitStatus } from "perdure/client";
import type { VNode } from "preact";
import { formatAmount, formatLimitUsage } from "../../../protocol/format-rules.js";
import { EmptyState } from "../components/loading-states.js";
import { PaginatedTable } from "../components/paginated-table.js";
import { RunLink } from "../components/run-link.js";
import { SearchFilter } from "../components/search-filter.js";
import { escapeInvisibleCharacters } from "../lib/format.js";
import type { Route } from "../lib/route.js";

const MAX_LISTED_RESERVATIONS = 5;

export const LimitList = ({ params }: { params: Route["params"] }): VNode => (
  <div class="page">
    <header class="page-header">
      <h1>Limits</h1>
    </header>
    <div class="filters">
      <SearchFilter view="limits" params={params} name="name" placeholder="Limit's name" />
    </div>
    <PaginatedTable<LimitStatus>
      path="limits"
      filters={{ name: params.name }}
      columns={["Limit", "Remaining", "Used"]}
      getRowKey={({ name, key }) => JSON.stringify([name, key])}
      empty={
        <EmptyState icon="limits" title={params.name ? "No such limit" : "No limit is in use"}>
          A limit appears here once a call has used part of it.
        </EmptyState>
      }
    >
      {(limit) => <LimitCells limit={limit} />}
    </PaginatedTable>
  </div>
);

function LimitCells({ limit }: { limit: LimitStatus }): VNode {
  const { name, key, used, max, reservations } = limit;
  const isExhausted = used >= max;
  return (
    <>
      <td>
        <b>{name}</b>
        <small>{key !== undefined && escapeInvisibleCharacters(key)}</small>
      </td>
      <td>
        {isExhausted ? (
          <span class="badge error">{used > max ? "Exceeded" : "Reached"}</span>
        ) : (
          `${formatAmount(max - used)} left`
        )}
      </td>
      <td class="wide">
        <div class="progress-bar" aria-hidden="true">
          {used > 0 && <i class={isExhausted ? "error" : "info"} style={{ flex: Math.min(1, used / max) }} />}
          {!isExhausted && <i class="pending" style={{ flex: 1 - used / max }} />}
        </div>
        {formatLimitUsage(limit)}
        {reservations.slice(0, MAX_LISTED_RESERVATIONS).map(({ runId, callId, amount }) => (
          <small key={`${runId}/${callId}`}>
            {formatAmount(amount)} reserved by <RunLink runId={runId} />
          </small>
        ))}
        {reservations.length > MAX_LISTED_RESERVATIONS && (
          <small>and {reservations.length - MAX_LISTED_RESERVATIONS} more</small>
        )}
      </td>
    </>
  );
}
