// The commands that read and release tool keys. Neither needs a worker.
import type { ToolKey } from "../../client/index.js";
import { formatKeyRelease } from "../../protocol/format-rules.js";
import { withExistingDataClient } from "../connection.js";
import { createUsageError } from "../exit.js";
import type { ConnectionFlags, JsonFlag } from "../flags.js";
import { formatCallRef, formatLocalTime } from "../format.js";
import { formatResolveInstructions } from "../format-in-doubt.js";
import { colorize, printJson, printLine, type Style } from "../output.js";
import { resolveUser, type UserFlags } from "../parse-flags.js";
import { fetchAndPrintList, type ListFlags } from "../print-list.js";
import { sanitizeToSingleLine, toTerminalSafeJson } from "../sanitize.js";
import { type Cell, printTable } from "../table.js";

type KeysFlags = ConnectionFlags & ListFlags & { status?: ToolKey["status"] };
type ReleaseFlags = ConnectionFlags & JsonFlag & UserFlags & { note?: string };

const STATUS_STYLES: Record<ToolKey["status"], Style> = {
  free: "dim",
  held: "yellow",
  in_doubt: "red",
  used: "green",
  compensating: "cyan",
};

export function showKeys(tool: string | undefined, key: string | undefined, flags: KeysFlags): Promise<void> {
  const { status } = flags;
  if (tool === undefined || key === undefined)
    return fetchAndPrintList(
      flags,
      (client) => client.listKeys({ tool, status }),
      (tool ?? status) === undefined ? "No keys." : "No key matches.",
      (keys) => printTable(["tool", "key", "status", "run", "since", "waiters"], keys.map(toTableRow)),
    );
  if (status) throw createUsageError("Pass a key or --status, not both.");
  return withExistingDataClient(flags, async (client) => {
    const toolKey = await client.getKey(tool, key);
    if (flags.json) return printJson(toolKey);
    printLine(formatKey(toolKey));
    const inDoubtId = toolKey.holder?.inDoubtId;
    if (inDoubtId) printLine(formatResolveInstructions(flags, await client.inDoubtCalls.get(inDoubtId)));
  });
}

export function releaseKey(tool: string, key: string, flags: ReleaseFlags): Promise<void> {
  const user = resolveUser(flags);
  return withExistingDataClient(flags, async (client) => {
    await client.releaseKey(tool, key, { user, note: flags.note });
    const toolKey = await client.getKey(tool, key);
    if (flags.json) printJson(toolKey);
    else printLine(formatKey(toolKey));
  });
}

const toTableRow = ({ tool, key, status, holder, waiters }: ToolKey): Cell[] => [
  tool,
  key,
  { text: status, style: STATUS_STYLES[status] },
  holder?.runId ?? "",
  holder ? formatLocalTime(holder.since) : "",
  String(waiters.length || ""),
];

function formatKey({ tool, key, status, holder, args, result, expiresAt, waiters, releases }: ToolKey): string {
  const heading = [
    colorize("bold", sanitizeToSingleLine(tool)),
    toTerminalSafeJson(key),
    colorize(STATUS_STYLES[status], status),
  ];
  const details = [
    holder && `holder: ${formatCallRef(holder)}, since ${formatLocalTime(holder.since)}`,
    args !== undefined && `arguments: ${toTerminalSafeJson(args)}`,
    result !== undefined && `result: ${toTerminalSafeJson(result)}`,
    expiresAt && `expires: ${formatLocalTime(expiresAt)}`,
    ...waiters.map((waiter) => `waiter: ${formatCallRef(waiter)}`),
    ...releases.map(
      (release) => `${formatLocalTime(release.at)} ${formatCallRef(release)} ${formatKeyRelease(release)}`,
    ),
  ];
  return [heading.join("  "), ...details.flatMap((line) => (line ? sanitizeToSingleLine(line) : []))].join("\n  ");
}
