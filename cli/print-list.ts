import type { Client } from "../client/index.js";
import { getMissingDataDirectoryMessage, withClient } from "./connection.js";
import type { ConnectionFlags, JsonFlag } from "./flags.js";
import { printJsonArray, printLine, printStderr } from "./output.js";
import { takeFirst } from "./run-filters.js";
import { sanitizeToSingleLine } from "./sanitize.js";

export interface ListFlags extends JsonFlag {
  limit?: number;
}

const DEFAULT_LIST_LIMIT = 50;

/** Prints up to `limit` items. The default is all items with `--json`, and `DEFAULT_LIST_LIMIT` without. */
export async function printList<T>(
  items: AsyncIterable<T>,
  { json, limit }: ListFlags,
  emptyMessage: string,
  printItems: (items: T[]) => void,
): Promise<void> {
  if (json) return printJsonArray(takeFirst(items, limit));
  const maxCount = limit ?? DEFAULT_LIST_LIMIT;
  const fetchedItems = await Array.fromAsync(takeFirst(items, maxCount + 1));
  if (fetchedItems.length === 0) return printLine(emptyMessage);
  printItems(fetchedItems.slice(0, maxCount));
  if (fetchedItems.length > maxCount)
    printStderr(`Showing only the first ${maxCount} entries. Add a filter, or raise --limit.`);
}

/** Connects and prints `fetchItems`. If the data directory does not exist, prints an empty list and a notice. */
export async function fetchAndPrintList<T>(
  flags: ConnectionFlags & ListFlags,
  fetchItems: (client: Client) => AsyncIterable<T>,
  emptyMessage: string,
  printItems: (items: T[]) => void,
): Promise<void> {
  const notice = getMissingDataDirectoryMessage(flags);
  if (!notice) return withClient(flags, (client) => printList(fetchItems(client), flags, emptyMessage, printItems));
  printLine(flags.json ? "[]" : emptyMessage);
  printStderr(sanitizeToSingleLine(notice));
}
