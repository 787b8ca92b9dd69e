import type { Schedule } from "perdure/client";
import type { VNode } from "preact";
import { formatDuration } from "../../../protocol/time.js";
import { ActionButton } from "../components/action-button.js";
import { RelativeTime, StatusBadge } from "../components/badges.js";
import { EmptyState } from "../components/loading-states.js";
import { PaginatedTable } from "../components/paginated-table.js";
import { encodePath } from "../lib/api.js";
import { buildHref } from "../lib/route.js";

export const ScheduleList = (): VNode => (
  <div class="page">
    <header class="page-header">
      <h1>Schedules</h1>
    </header>
    <PaginatedTable<Schedule>
      path="schedules"
      columns={["Schedule", "Status", "When", "Next start", ""]}
      getRowKey={(schedule) => schedule.id}
      empty={
        <EmptyState icon="schedules" title="No schedules yet">
          Set one with client.schedules.set() or with perdure schedule set.
        </EmptyState>
      }
    >
      {(schedule) => <ScheduleCells {...schedule} />}
    </PaginatedTable>
  </div>
);

function ScheduleCells({ id, agent, batch, cron, timezone, every, paused, next, lastStartedAt }: Schedule): VNode {
  const getCommandPath = (command: string): string => encodePath`schedules/${id}/${command}`;
  const target = batch ? `batch ${batch}` : `agent ${agent}`;
  return (
    <>
      <td>
        <a href={batch ? buildHref("batches", undefined, { schedule: id }) : buildHref("runs", undefined, { agent })}>
          {id}
        </a>
        <small>Starts {target}</small>
      </td>
      <td>
        <StatusBadge status={paused ? "paused" : "active"} />
      </td>
      <td>
        {every ? `Every ${formatDuration(every)}` : <code>{cron}</code>}
        <small>{timezone}</small>
      </td>
      <td>
        {next[0] && <RelativeTime at={next[0]} />}
        <small>
          {lastStartedAt ? (
            <>
              Last <RelativeTime at={lastStartedAt} />
            </>
          ) : (
            "Never started"
          )}
        </small>
      </td>
      <td class="action-buttons">
        {paused ? (
          <ActionButton label="Resume" icon="play" path={getCommandPath("resume")} successMessage={`Resumed ${id}`} />
        ) : (
          <ActionButton label="Pause" icon="pause" path={getCommandPath("pause")} successMessage={`Paused ${id}`} />
        )}
        <ActionButton label="Run now" icon="retry" path={getCommandPath("trigger")} successMessage={`Started ${id}`}>
          <p>This starts {target} now, besides its scheduled starts.</p>
        </ActionButton>
        <ActionButton
          label="Delete"
          icon="cross"
          path={encodePath`schedules/${id}`}
          method="DELETE"
          successMessage={`Deleted ${id}`}
          danger
        >
          <p>Schedule {id} will never start again. Runs and batches that it started continue.</p>
        </ActionButton>
      </td>
    </>
  );
}
