import type { ItemResult, JobProgress, JobSummary } from "perdure/client";
import type { VNode } from "preact";
import { truncateWithEllipsis } from "../../../protocol/content.js";
import { formatNumber } from "../../../protocol/format.js";
import { ITEM_STATUSES } from "../../api/enums.js";
import { ActionButton, RetryButton } from "../components/action-button.js";
import { getStatusTone, InDoubtBadge, RelativeTime, Stat, StatusBadge, UsageStats } from "../components/badges.js";
import { Await, EmptyState, ErrorNotice } from "../components/loading-states.js";
import { PageHeader, StatusTabs } from "../components/page-header.js";
import { PaginatedTable } from "../components/paginated-table.js";
import { encodePath } from "../lib/api.js";
import { escapeInvisibleCharacters, humanizeIdentifier, toDisplayString } from "../lib/format.js";
import { useData } from "../lib/hooks.js";
import { buildHref, type Route } from "../lib/route.js";

const PROGRESS_STATES = ["completed", "failed", "skipped", "waiting", "running", "pending"] as const;

const countEndedItems = ({ completed, failed, skipped }: JobProgress): number => completed + failed + skipped;

const ProgressBar = ({ progress }: { progress: JobProgress }): VNode => (
  <span
    class="progress-bar"
    role="img"
    aria-label={PROGRESS_STATES.map((state) => `${progress[state]} ${state}`).join(", ")}
  >
    {PROGRESS_STATES.map(
      (state) =>
        progress[state] > 0 && (
          <i key={state} class={`${state} ${getStatusTone(state)}`} style={{ flexGrow: progress[state] }} />
        ),
    )}
  </span>
);

export const BatchList = ({ params: { schedule } }: { params: Route["params"] }): VNode => (
  <div class="page">
    <header class="page-header">
      <h1>{schedule ? `Batches of ${schedule}` : "Batches"}</h1>
    </header>
    <PaginatedTable<JobSummary>
      path="batches"
      filters={{ schedule }}
      columns={["Batch", "Status", "Progress", "Agent", "Started"]}
      getRowKey={(job) => job.id}
      empty={
        <EmptyState icon="batches" title="No batches yet">
          Start one with client.batch(), with perdure batch, or from a schedule.
        </EmptyState>
      }
    >
      {(job) => (
        <>
          <td>
            <a href={buildHref("batches", job.id)}>{job.id}</a>
          </td>
          <td>
            <StatusBadge status={job.status} />
          </td>
          <td class="progress">
            <ProgressBar progress={job.progress} />
            {formatNumber(countEndedItems(job.progress))} of {formatNumber(job.progress.total)}
          </td>
          <td>{job.agent}</td>
          <td>
            <RelativeTime at={job.startedAt} />
          </td>
        </>
      )}
    </PaginatedTable>
  </div>
);

export function BatchView({ id, params }: { id: string; params: Route["params"] }): VNode {
  return (
    <Await {...useData<JobSummary>(encodePath`batches/${id}`)}>
      {({ agent, batch, status, progress, usage, startedAt, endedAt, error }) => (
        <div class="page">
          <PageHeader view="batches" id={id} title={batch ?? agent} status={status}>
            {(progress.failed + progress.skipped > 0 || error) && (
              <RetryButton label="Retry failed" path={encodePath`batches/${id}/retry`}>
                Failed items resume from their last step, and skipped ones start.
              </RetryButton>
            )}
            {!endedAt && (
              <ActionButton
                label="Cancel batch"
                icon="cross"
                path={encodePath`batches/${id}/cancel`}
                successMessage="Cancelling"
                danger
              >
                <p>Items that have started are cancelled, and the rest are skipped. Nothing is undone.</p>
              </ActionButton>
            )}
          </PageHeader>
          <dl class="stats">
            <Stat label="Started">
              <RelativeTime at={startedAt} />
            </Stat>
            <Stat label="Items">{formatNumber(progress.total)}</Stat>
            <UsageStats usage={usage} />
          </dl>
          <ErrorNotice error={error?.message} />
          <section class="card progress-summary">
            <ProgressBar progress={progress} />
            <p class="meta">
              {PROGRESS_STATES.filter((state) => progress[state] > 0).map((state) => (
                <span key={state} class={`badge status ${getStatusTone(state)}`}>
                  {formatNumber(progress[state])} {state}
                </span>
              ))}
              {progress.waiting > 0 && (
                <>
                  <a href={buildHref("runs", undefined, { status: "waiting" })}>Waiting runs</a>
                  <a href={buildHref("inbox", undefined, { q: `${id}.` })}>Check the inbox for requests</a>
                </>
              )}
            </p>
          </section>
          <StatusTabs view="batches" id={id} params={params} statuses={ITEM_STATUSES} />
          <ItemResults id={id} status={params.status} />
        </div>
      )}
    </Await>
  );
}

const ItemResults = ({ id, status }: { id: string; status?: string }): VNode => (
  <PaginatedTable<ItemResult>
    path={encodePath`batches/${id}/results`}
    filters={{ status }}
    columns={["Item", "Status", "Outcome"]}
    getRowKey={(item) => item.runId}
    empty={
      <EmptyState icon="batches" title={status ? `${humanizeIdentifier(status)}: none` : "No outcomes yet"}>
        Items appear here as they end.
      </EmptyState>
    }
  >
    {({ key, runId, status, output, error, openRunId, inDoubtCalls, notAppliedCalls }) => (
      <>
        <td>{status === "skipped" && !openRunId ? key : <a href={buildHref("runs", openRunId ?? runId)}>{key}</a>}</td>
        <td>
          <StatusBadge status={status} /> <InDoubtBadge count={inDoubtCalls?.length} />
          {notAppliedCalls && <span class="badge">{notAppliedCalls.length} not applied</span>}
        </td>
        <td class="wide">
          {escapeInvisibleCharacters(truncateWithEllipsis(error?.message ?? toDisplayString(output ?? ""), 200))}
        </td>
      </>
    )}
  </PaginatedTable>
);
