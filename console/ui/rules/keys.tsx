import type { ToolKey } from "perdure/client";
import type { VNode } from "preact";
import { formatCount } from "../../../protocol/format.js";
import { formatKeyRelease, KEY_STATUSES } from "../../../protocol/format-rules.js";
import { ActionButton } from "../components/action-button.js";
import { RelativeTime, Stat, StatusBadge } from "../components/badges.js";
import { FormField, getFormText } from "../components/dialog.js";
import { JsonValue, TruncatedText } from "../components/json-viewer.js";
import { Await, EmptyState, Notice } from "../components/loading-states.js";
import { PageHeader, StatusTabs } from "../components/page-header.js";
import { PaginatedTable } from "../components/paginated-table.js";
import { RunLink } from "../components/run-link.js";
import { SearchFilter } from "../components/search-filter.js";
import { toQueryString } from "../lib/api.js";
import { escapeInvisibleCharacters } from "../lib/format.js";
import { useData } from "../lib/hooks.js";
import { buildHref, type Route } from "../lib/route.js";

export const buildKeyHref = (tool: string, key: string): string => buildHref("keys", undefined, { tool, key });

export function KeyList({ params }: { params: Route["params"] }): VNode {
  const { tool, status } = params;
  return (
    <div class="page">
      <header class="page-header">
        <h1>Keys</h1>
      </header>
      <div class="filters">
        <StatusTabs view="keys" params={params} statuses={KEY_STATUSES} />
        <SearchFilter view="keys" params={params} name="tool" placeholder="Tool's name" />
        {tool && <SearchFilter view="keys" params={params} name="key" placeholder="Exact key" />}
      </div>
      <PaginatedTable<ToolKey>
        path="keys"
        filters={{ tool, status }}
        columns={["Key", "Status", "Holder", "Since"]}
        getRowKey={(row) => buildKeyHref(row.tool, row.key)}
        empty={
          <EmptyState icon="keys" title={tool || status ? "No such keys" : "No keys yet"}>
            {tool || status ? "No key matches this filter." : "A tool with a key writes once for it, across all runs."}
          </EmptyState>
        }
      >
        {(row) => (
          <>
            <td>
              <a href={buildKeyHref(row.tool, row.key)}>{escapeInvisibleCharacters(row.key)}</a>
              <small>{row.tool}</small>
            </td>
            <td>
              <StatusBadge status={row.status} />
            </td>
            <td class="key-holder">
              {row.holder && <RunLink runId={row.holder.runId} />}
              {row.waiters.length > 0 && <small>{formatCount(row.waiters.length, "call")} waiting</small>}
            </td>
            <td>{row.holder && <RelativeTime at={row.holder.since} />}</td>
          </>
        )}
      </PaginatedTable>
    </div>
  );
}

export function KeyView({ tool, name }: { tool: string; name: string }): VNode {
  const details = useData<ToolKey>(`keys/lookup${toQueryString({ tool, key: name })}`);
  return <Await {...details}>{(toolKey) => <KeyDetails toolKey={toolKey} />}</Await>;
}

function KeyDetails({ toolKey }: { toolKey: ToolKey }): VNode {
  const { tool, key, status, holder, args, result, expiresAt, waiters, releases } = toolKey;
  return (
    <div class="page key-details">
      <PageHeader view="keys" id={tool} title={escapeInvisibleCharacters(key)} status={status}>
        {/* The key closes an open dialog if the holder changes, so a user releases only the write that they saw. */}
        {status === "used" && <ReleaseButton key={holder?.runId} toolKey={toolKey} />}
      </PageHeader>
      {holder ? (
        <dl class="stats">
          <Stat label={status === "used" ? "Used by" : "Held by"}>
            <RunLink runId={holder.runId} />
          </Stat>
          <Stat label="Since">
            <RelativeTime at={holder.since} />
          </Stat>
          {expiresAt && (
            <Stat label="Expires">
              <RelativeTime at={expiresAt} />
            </Stat>
          )}
        </dl>
      ) : (
        <p>The next call with this key will run.</p>
      )}
      {holder?.inDoubtId && (
        <Notice tone="error">
          <b>The call that holds this key</b> may or may not have taken effect.{" "}
          <a href={buildHref("inbox", holder.inDoubtId)}>Resolve in the inbox</a>
        </Notice>
      )}
      {Object.entries({ Arguments: args, Result: result }).map(
        ([title, value]) =>
          value !== undefined && (
            <section key={title} class="card" aria-label={title}>
              <h2>{title}</h2>
              <JsonValue value={value} />
            </section>
          ),
      )}
      {waiters.length > 0 && (
        <section class="card" aria-label="Waiting calls">
          <h2>Waiting calls</h2>
          {waiters.map(({ runId, callId }) => (
            <p key={`${runId}/${callId}`}>
              <RunLink runId={runId} /> <small>{callId}</small>
            </p>
          ))}
        </section>
      )}
      {releases.length > 0 && (
        <section class="card" aria-label="Earlier writes">
          <h2>Earlier writes</h2>
          {releases.toReversed().map((release) => (
            <p key={`${release.runId}/${release.callId}`}>
              <RunLink runId={release.runId} />
              <small>
                <TruncatedText text={formatKeyRelease(release)} /> · <RelativeTime at={release.at} />
              </small>
            </p>
          ))}
        </section>
      )}
    </div>
  );
}

const ReleaseButton = ({ toolKey: { tool, key, holder } }: { toolKey: ToolKey }): VNode => (
  <ActionButton
    label="Release key"
    icon="keys"
    path="keys/release"
    successMessage="Released"
    buildBody={(form) => ({ tool, key, runId: holder?.runId, note: getFormText(form, "note") })}
    danger
  >
    <p>
      The next call of <code>{tool}</code> with this key will write <b>a second time</b>. The first write is not undone.
    </p>
    <FormField label="Note" hint="Kept in the audit trail">
      <input name="note" autocomplete="off" maxLength={2000} required autofocus />
    </FormField>
  </ActionButton>
);
