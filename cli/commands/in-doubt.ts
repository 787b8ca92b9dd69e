// The commands that list and resolve in-doubt calls. Neither needs a worker.
import { ignoreNotFound } from "../../client/run-tree-events.js";
import { ApprovalError } from "../../protocol/errors.js";
import { warnIfNoWorker, withExistingDataClient } from "../connection.js";
import { createUsageError } from "../exit.js";
import type { ConnectionFlags, JsonFlag } from "../flags.js";
import { formatInDoubtCall, formatResolveInstructions } from "../format-in-doubt.js";
import { printJson, printLine } from "../output.js";
import { readJsonFlag, resolveUser, type UserFlags } from "../parse-flags.js";
import { fetchAndPrintList, type ListFlags } from "../print-list.js";

interface InDoubtFlags extends ConnectionFlags, ListFlags {
  agent?: string;
  run?: string;
}

interface ResolveFlags extends ConnectionFlags, JsonFlag, UserFlags {
  applied?: boolean;
  notApplied?: boolean;
  result?: string;
  note?: string;
}

export function showInDoubtCalls(id: string | undefined, { agent, run: runId, ...flags }: InDoubtFlags): Promise<void> {
  if (id === undefined)
    return fetchAndPrintList(
      flags,
      (client) => client.inDoubtCalls.list({ agent, runId }),
      "No unresolved in-doubt calls.",
      (calls) => printLine(calls.map(formatInDoubtCall).join("\n\n")),
    );
  if ((agent ?? runId) !== undefined) throw createUsageError("Pass an in-doubt call id or filters, not both.");
  return withExistingDataClient(flags, async (client) => {
    const call = await client.inDoubtCalls.get(id);
    if (flags.json) return printJson(call);
    printLine(formatInDoubtCall(call));
    if (!call.resolution) printLine(formatResolveInstructions(flags, call));
  });
}

export async function resolveCall(id: string, flags: ResolveFlags): Promise<void> {
  if (flags.applied === flags.notApplied)
    throw createUsageError("Pass exactly one of --applied (the call took effect) and --not-applied (it did not).");
  if (flags.notApplied && flags.result !== undefined)
    throw createUsageError("A call that was not applied has no result. Remove --result, or pass --applied.");
  const user = resolveUser(flags);
  const outcome = flags.applied ? "applied" : "not_applied";
  const result = flags.result === undefined ? undefined : await readJsonFlag(flags.result, "--result");
  await withExistingDataClient(flags, async (client) => {
    const call = await client.inDoubtCalls
      .resolve(id, { user, outcome, result, note: flags.note })
      .catch((error: unknown) => {
        if (error instanceof ApprovalError && error.code === "forbidden" && !flags.roles)
          error.message += " Pass your roles with --roles.";
        throw error;
      });
    if (flags.json) printJson(call);
    else printLine(formatInDoubtCall(call));
    // The record is already resolved. Only an open run needs a worker, to continue.
    const rootRun = client.run(call.root?.runId ?? call.runId);
    const description = await rootRun.describe().catch(ignoreNotFound);
    if (description && !description.endedAt) await warnIfNoWorker(client, flags);
  });
}
