// The commands that act on one run, or on every run that matches the filters.
import type { Client, Run, RunFilter } from "../../client/index.js";
import { ignoreNotFound } from "../../client/run-tree-events.js";
import { getErrorMessage, PayloadDecodeError, PerdureError } from "../../protocol/errors.js";
import type { RunStatus } from "../../protocol/run.js";
import { withExistingDataClient } from "../connection.js";
import { createUsageError, exitCodes } from "../exit.js";
import type { ConnectionFlags, JsonFlag } from "../flags.js";
import { printJsonArray, printLine, printStderr } from "../output.js";
import { type BudgetFlags, parseBudget, resolveUser, type UserFlags } from "../parse-flags.js";
import { type FilterFlags, hasRunFilter, mapConcurrently, toRunFilter } from "../run-filters.js";
import { sanitizeToSingleLine } from "../sanitize.js";
import { formatNoWorkerWarning } from "../suggested-commands.js";

type Flags = ConnectionFlags & FilterFlags & JsonFlag;

interface RunAction {
  /** Printed before the id of each run that the action succeeded on. */
  successLabel: string;
  /** The run statuses that the action applies to. */
  statuses: RunStatus[];
  apply(run: Run): Promise<void>;
}

interface ActionResult {
  id: string;
  ok: boolean;
  error?: string;
}

const OPEN_STATUSES: RunStatus[] = ["running", "waiting", "paused"];

export function steerRuns(
  idOrText: string,
  optionalText: string | undefined,
  flags: Flags & UserFlags,
): Promise<number> {
  if (optionalText === undefined && !hasRunFilter(flags))
    throw createUsageError("Pass a run id and the message, or filters and the message.");
  const [id, text] = optionalText === undefined ? [undefined, idOrText] : [idOrText, optionalText];
  return applyToRuns(id, flags, {
    successLabel: "Steered",
    statuses: OPEN_STATUSES,
    apply: (run) => run.steer(text, { user: resolveUser(flags) }),
  });
}

export const pauseRuns = (id: string | undefined, flags: Flags): Promise<number> =>
  applyToRuns(id, flags, { successLabel: "Paused", statuses: ["running", "waiting"], apply: (run) => run.pause() });

export const resumeRuns = (id: string | undefined, flags: Flags): Promise<number> =>
  applyToRuns(id, flags, { successLabel: "Resumed", statuses: ["paused"], apply: (run) => run.resume() });

export const cancelRuns = (id: string | undefined, flags: Flags): Promise<number> =>
  applyToRuns(id, flags, { successLabel: "Cancelling", statuses: OPEN_STATUSES, apply: cancelIfOpen });

export function retryRuns(id: string | undefined, flags: Flags & BudgetFlags): Promise<number> {
  const budget = parseBudget(flags);
  return applyToRuns(id, flags, {
    successLabel: "Retrying",
    statuses: ["failed"],
    apply: (run) => run.retry({ budget }),
  });
}

async function cancelIfOpen(run: Run): Promise<void> {
  // A run that cannot be described because one of its payloads is unreadable must still be cancellable.
  const { status } = await run.describe().catch((error: unknown) => {
    if (error instanceof PayloadDecodeError) return { status: undefined };
    throw error;
  });
  if (status === "completed" || status === "failed")
    throw new PerdureError("conflict", `Run "${run.id}" has already ${status}.`);
  await run.cancel();
}

function applyToRuns(id: string | undefined, flags: Flags, action: RunAction): Promise<number> {
  if ((id !== undefined) === hasRunFilter(flags))
    throw createUsageError("Pass either a run id or filters: --agent, --status, --since.");
  if (flags.status && !action.statuses.includes(flags.status))
    throw createUsageError(
      `This command applies to runs that are ${action.statuses.join(" or ")}, not ${flags.status}.`,
    );
  const filter = toRunFilter(flags);
  return withExistingDataClient(flags, async (client) => {
    const results: ActionResult[] = [];
    const ids = id === undefined ? await findMatchingRunIds(client, filter, action.statuses) : [id];
    const applyToRun = (runId: string): Promise<ActionResult> =>
      action.apply(client.run(runId)).then(
        () => ({ id: runId, ok: true }),
        (error: unknown) =>
          id === undefined ? { id: runId, ok: false, error: getErrorMessage(error) } : Promise.reject(error),
      );
    for await (const result of mapConcurrently(ids, applyToRun)) {
      results.push(result);
      if (flags.json) continue;
      if (result.ok) printLine(`${action.successLabel} ${sanitizeToSingleLine(result.id)}`);
      else printStderr(sanitizeToSingleLine(`error: ${result.id}: ${result.error}`));
    }
    if (flags.json) await printJsonArray(results);
    else if (ids.length === 0) printLine("No run matches.");
    if (results.some(({ ok }) => ok) && (await client.workers()) === 0) printStderr(formatNoWorkerWarning(flags));
    return results.every(({ ok }) => ok) ? exitCodes.ok : exitCodes.failed;
  });
}

/** Collects every id before any action is applied, because an action changes which runs match. */
async function findMatchingRunIds(client: Client, filter: RunFilter, statuses: RunStatus[]): Promise<string[]> {
  const ids = new Set<string>();
  for (const status of filter.status ? [filter.status] : statuses) {
    for await (const { id } of client.runs({ ...filter, status })) ids.add(id);
  }
  const rootIds: string[] = [];
  for await (const matches of mapConcurrently([...ids], async (id) => ((await isSubAgent(client, id)) ? [] : [id])))
    rootIds.push(...matches);
  return rootIds;
}

/** Sub-agents are controlled through their parent. One retried alone could repeat work the parent has since done. */
async function isSubAgent(client: Client, id: string): Promise<boolean> {
  const { parentId } = await client.run(id).describe();
  // A batch item's parent is a job, so looking it up as a run returns `not_found`.
  return parentId !== undefined && (await client.run(parentId).describe().catch(ignoreNotFound)) !== undefined;
}
