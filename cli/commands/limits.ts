import type { LimitStatus } from "../../client/index.js";
import { formatLimitName } from "../../protocol/cumulative-limit.js";
import { PerdureError } from "../../protocol/errors.js";
import { formatAmount } from "../../protocol/format-rules.js";
import { formatDuration } from "../../protocol/time.js";
import { withExistingDataClient } from "../connection.js";
import type { ConnectionFlags } from "../flags.js";
import { formatCallRef } from "../format.js";
import { printJson, printLine } from "../output.js";
import { fetchAndPrintList, type ListFlags } from "../print-list.js";
import { sanitizeToSingleLine } from "../sanitize.js";
import { type Cell, printTable } from "../table.js";

export function showLimits(
  name: string | undefined,
  key: string | undefined,
  flags: ConnectionFlags & ListFlags,
): Promise<void> {
  if (name === undefined || key === undefined)
    return fetchAndPrintList(
      flags,
      (client) => client.listLimits({ name }),
      name === undefined ? "No limit is in use." : "No limit with this name is in use.",
      printLimits,
    );
  return withExistingDataClient(flags, async (client) => {
    const limit = await client.getLimit(name, key);
    if (!limit) throw new PerdureError("not_found", `The limit ${formatLimitName({ name, key })} is not in use.`);
    if (flags.json) return printJson(limit);
    printLimits([limit]);
    for (const call of limit.reservations)
      printLine(sanitizeToSingleLine(`${formatAmount(call.amount)} is reserved by ${formatCallRef(call)}`));
  });
}

function printLimits(limits: LimitStatus[]): void {
  const toTableRow = ({ name, key = "", used, max, period, reservations }: LimitStatus): Cell[] => [
    name,
    key,
    used >= max ? { text: formatAmount(used), style: "red" } : formatAmount(used),
    formatAmount(max),
    formatDuration(period),
    String(reservations.length || ""),
  ];
  printTable(["name", "key", "used", "max", "period", "reservations"], limits.map(toTableRow));
}
