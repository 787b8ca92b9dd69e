import type { RunSummary } from "perdure/client";
import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { formatElapsed } from "../../../protocol/format.js";
import { RUN_STATUSES } from "../../api/enums.js";
import { InDoubtBadge, RelativeTime, StatusBadge } from "../components/badges.js";
import { Dialog, FormField, getFormText } from "../components/dialog.js";
import { Icon } from "../components/icon.js";
import { EmptyState } from "../components/loading-states.js";
import { StatusTabs } from "../components/page-header.js";
import { PaginatedTable } from "../components/paginated-table.js";
import { SearchFilter } from "../components/search-filter.js";
import { sendJson } from "../lib/api.js";
import { useConsoleStatus } from "../lib/console-status.js";
import { buildHref, navigate, type Route } from "../lib/route.js";

export function RunList({ params }: { params: Route["params"] }): VNode {
  const { status, agent } = params;
  const [isDialogOpen, setIsDialogOpen] = useState(false);
  const isFiltered = status || agent;
  return (
    <div class="page">
      <header class="page-header">
        <h1>Runs</h1>
        {useConsoleStatus()?.operator && (
          <button type="button" class="primary" onClick={() => setIsDialogOpen(true)}>
            <Icon name="plus" /> New run
          </button>
        )}
      </header>
      <div class="filters">
        <StatusTabs view="runs" params={params} statuses={RUN_STATUSES} />
        <SearchFilter view="runs" params={params} name="agent" placeholder="Agent's name" />
      </div>
      <PaginatedTable<RunSummary>
        path="runs"
        filters={{ status, agent }}
        columns={["Run", "Status", "Agent", "Started", "Took"]}
        getRowKey={(run) => run.id}
        empty={
          <EmptyState icon="runs" title={isFiltered ? "No such runs" : "No runs yet"}>
            {isFiltered
              ? "No run matches this filter."
              : "Runs appear here as they start, from code or from this page."}
          </EmptyState>
        }
      >
        {(run) => (
          <>
            <td>
              <a href={buildHref("runs", run.id)}>{run.id}</a>
            </td>
            <td>
              <StatusBadge status={run.status} /> <InDoubtBadge count={run.inDoubtCount} />
            </td>
            <td>{run.agent}</td>
            <td>
              <RelativeTime at={run.startedAt} />
            </td>
            <td>{run.endedAt && formatElapsed(Date.parse(run.endedAt) - Date.parse(run.startedAt))}</td>
          </>
        )}
      </PaginatedTable>
      {isDialogOpen && <StartRunDialog agent={agent} onClose={() => setIsDialogOpen(false)} />}
    </div>
  );
}

function StartRunDialog({ agent, onClose }: { agent?: string; onClose: () => void }): VNode {
  // The id is generated once per dialog, so that resubmitting after a lost response is idempotent.
  const [suffix] = useState(() => crypto.getRandomValues(new BigUint64Array(1))[0]?.toString(16));
  async function submitForm(form: FormData): Promise<void> {
    const name = getFormText(form, "agent");
    const id = `${name}-${suffix}`;
    await sendJson("runs", { id, agent: name, input: getFormText(form, "input"), stream: true });
    navigate(buildHref("runs", id));
  }
  return (
    <Dialog title="New run" submitLabel="Start" onSubmit={submitForm} onClose={onClose}>
      <FormField label="Agent">
        <input name="agent" defaultValue={agent} required />
      </FormField>
      <FormField label="Input">
        <textarea name="input" rows={5} required />
      </FormField>
    </Dialog>
  );
}
