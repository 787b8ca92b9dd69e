// The commands that send events to waiting tools, and list the queued ones. Neither needs a worker.
import type { Client, QueuedEvent } from "../../client/index.js";
import { isObject, truncateWithEllipsis } from "../../protocol/content.js";
import { PerdureError } from "../../protocol/errors.js";
import { parseJson } from "../../protocol/json.js";
import { warnIfNoWorker, withExistingDataClient } from "../connection.js";
import type { ConnectionFlags, JsonFlag } from "../flags.js";
import { formatLocalTime } from "../format.js";
import { printJson, printLine } from "../output.js";
import { parseDuration, readJsonFlag } from "../parse-flags.js";
import { fetchAndPrintList, type ListFlags } from "../print-list.js";
import { toTerminalSafeJson } from "../sanitize.js";
import { printTable } from "../table.js";

interface SendEventFlags extends ConnectionFlags, JsonFlag {
  id?: string;
  ttl?: string;
}

export async function sendEvent(key: string, argument: string | undefined, flags: SendEventFlags): Promise<void> {
  const { id } = flags;
  if (argument === undefined && isObject(parseJson(key)))
    throw new PerdureError("invalid", "The key is missing. Write `perdure send-event KEY DATA`.");
  const ttl = flags.ttl === undefined ? undefined : parseDuration(flags.ttl, "--ttl");
  const data = argument === undefined ? null : await readJsonFlag(argument === "-" ? "@-" : argument, "The data");
  await withExistingDataClient(flags, async (client) => {
    await client.sendEvent(key, data, { id, ttl });
    if (flags.json) printJson({ ok: true, key, id });
    else printLine(`Sent the event ${toTerminalSafeJson(key)}${argument === undefined ? ", with no data" : ""}.`);
    await warnIfNoWorker(client, flags);
  });
}

export function listQueuedEvents(key: string, flags: ConnectionFlags & ListFlags): Promise<void> {
  async function* fetchEvents(client: Client): AsyncGenerator<QueuedEvent> {
    yield* await client.listQueuedEvents(key);
  }
  const toTableRow = ({ sentAt, expiresAt, data }: QueuedEvent): string[] => [
    formatLocalTime(sentAt),
    formatLocalTime(expiresAt),
    truncateWithEllipsis(toTerminalSafeJson(data), 160),
  ];
  return fetchAndPrintList(flags, fetchEvents, `No queued events for ${toTerminalSafeJson(key)}.`, (events) =>
    printTable(["sent", "expires", "data"], events.map(toTableRow)),
  );
}
