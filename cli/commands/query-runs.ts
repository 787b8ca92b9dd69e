// The commands that only read runs. None needs a worker.
import type { RunSummary } from "../../client/index.js";
import { getCompensationAgent } from "../../protocol/compensation.js";
import { readAuditTrail, readRecordedEvents } from "../audit-trail.js";
import { formatCompensation } from "../compensation.js";
import { withExistingDataClient } from "../connection.js";
import { createInterruptSignal, createUsageError, exitCodes } from "../exit.js";
import type { ConnectionFlags } from "../flags.js";
import { formatLocalTime, formatTimeBetween, formatUsage, joinWithSeparator, statusStyles } from "../format.js";
import {
  formatInDoubtHint,
  formatInDoubtWarning,
  formatStatusCell,
  formatSuspensionNotice,
} from "../format-in-doubt.js";
import { formatSuspendedCall } from "../format-wait.js";
import { isSuspended } from "../in-doubt-events.js";
import { colorize, printJson, printJsonLines, printLine, printStderr } from "../output.js";
import { fetchAndPrintList, type ListFlags } from "../print-list.js";
import { type FilterFlags, hasRunFilter, toRunFilter } from "../run-filters.js";
import { formatVoteCommands } from "../suggested-commands.js";
import { type Cell, printTable } from "../table.js";
import { Timeline } from "../timeline/timeline.js";
import { type WatchFlags, watchRun } from "../watch.js";

export function listRuns(flags: ConnectionFlags & FilterFlags & ListFlags): Promise<void> {
  const filter = toRunFilter(flags);
  const toTableRow = ({ id, agent, status, startedAt, endedAt, inDoubtCount }: RunSummary): Cell[] => [
    id,
    agent,
    formatStatusCell(status, inDoubtCount),
    formatLocalTime(startedAt),
    formatTimeBetween(startedAt, endedAt),
  ];
  return fetchAndPrintList(
    flags,
    (client) => client.runs(filter),
    hasRunFilter(flags) ? "No run matches." : "No runs.",
    (runs) => {
      printTable(["id", "agent", "status", "started", "duration"], runs.map(toTableRow));
      if (runs.some((run) => run.inDoubtCount)) printStderr(formatInDoubtHint(flags));
    },
  );
}

export function showRun(id: string, flags: WatchFlags & { follow?: boolean }): Promise<number> {
  return withExistingDataClient(flags, async (client) => {
    if (flags.follow)
      return (
        (await watchRun(client, id, flags, { stopSignal: createInterruptSignal(), allowPrompt: false })) ??
        exitCodes.interrupted
      );
    const run = await client.run(id).describe();
    const events = await readRecordedEvents(client, id);
    if (flags.json) {
      printJson({ ...run, events });
      return exitCodes.ok;
    }
    const timeline = new Timeline({ live: false, full: flags.full });
    for (const event of events) timeline.renderEvent(event);
    timeline.endLine();
    if (!run.endedAt)
      printLine(`\n${joinWithSeparator(colorize(statusStyles[run.status], run.status), formatUsage(run.usage))}`);
    for (const call of run.waits) printLine(formatSuspendedCall(flags, call));
    for (const command of run.approvals.flatMap((approval) => formatVoteCommands(flags, approval)))
      printLine(`  ${command}`);
    for (const call of run.inDoubtCalls) if (isSuspended(call, events)) printLine(formatSuspensionNotice(call));
    if (run.compensation) printLine(`\n${formatCompensation(flags, run.compensation)}`);
    if (run.inDoubtCalls.length > 0) printLine(`\n${formatInDoubtWarning(flags, run.inDoubtCalls)}`);
    return exitCodes.ok;
  });
}

/** Exports the audit trail. Each run is exported in full, so that a vote always appears with its approval request. */
export function exportRuns(id: string | undefined, flags: ConnectionFlags & FilterFlags): Promise<void> {
  if (id !== undefined && hasRunFilter(flags)) throw createUsageError("Pass a run id or filters, not both.");
  const { since: activeSince, ...filter } = toRunFilter(flags);
  return withExistingDataClient(flags, async (client) => {
    const runs: RunSummary[] =
      id === undefined
        ? await Array.fromAsync(client.runs({ ...filter, activeSince }))
        : [await client.run(id).describe()];
    // A run that ended before `activeSince` can have been compensated since.
    if (flags.agent && !flags.status)
      for await (const run of client.runs({ agent: getCompensationAgent(flags.agent), activeSince })) runs.push(run);
    runs.sort((a, b) => a.startedAt.localeCompare(b.startedAt));
    const findCompensations = (id ?? flags.agent ?? flags.status) !== undefined;
    await printJsonLines(readAuditTrail(client, runs, { findCompensations }));
  });
}
