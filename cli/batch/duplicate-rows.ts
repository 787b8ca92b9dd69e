// An edited input file gets a new job id, so without this check its unchanged rows would run a second time.

import { createHash } from "node:crypto";
import type { BatchItem, Client } from "../../client/index.js";
import { formatCount } from "../../protocol/format.js";
import { toCanonicalJson } from "../../protocol/json.js";
import { limits } from "../../protocol/limits.js";
import { createUsageError } from "../exit.js";
import { takeFirst } from "../run-filters.js";
import type { RowFile } from "./rows.js";

const hashItem = ({ input, user, context }: BatchItem): string =>
  createHash("sha256").update(toCanonicalJson({ input, user, context })).digest("base64");

/** Throws if one of the most recent jobs of `agent` contains a row of `file`. */
export async function assertNoDuplicateRows(
  client: Client,
  agent: string,
  file: RowFile,
  actor: Omit<BatchItem, "input">,
): Promise<void> {
  const linesByHash = new Map<string, number>();
  for await (const { id, progress } of takeFirst(client.jobs({ agent }), limits.batch.comparedJobs)) {
    if (progress.skipped === progress.total) continue;
    if (linesByHash.size === 0)
      for await (const { line, input } of file.rows()) linesByHash.set(hashItem({ input, ...actor }), line);
    const duplicateLines = new Set<number>();
    for await (const item of client.job(id).items()) {
      const line = linesByHash.get(hashItem(item));
      if (line) duplicateLines.add(line);
    }
    if (duplicateLines.size === 0) continue;
    const [exampleLine] = duplicateLines;
    throw createUsageError(
      `Job ${id} already has ${formatCount(duplicateLines.size, "row")} of this file, such as line ${exampleLine}. ` +
        "Remove the rows that it has run. A new --id would run them all again, and repeat their writes.",
    );
  }
}
