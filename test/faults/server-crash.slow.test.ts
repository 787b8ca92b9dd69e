// A server that is killed between appending to a history and committing leaves an orphaned row in its database.
import { mkdtempDisposableSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { DatabaseSync } from "node:sqlite";
import { expect, it } from "vitest";
import { readHistoryReverse } from "../../dist/store/history.js";
import { resolveSettings } from "../../dist/store/settings.js";
import { Store } from "../../dist/store/store.js";
import { startServer } from "../../scripts/chaos/server.js";

/** More than the largest page of a reverse read. */
const SIGNAL_COUNT = 300;

it("reads a history in reverse, whichever page boundary an orphaned row is at", async () => {
  using directory = mkdtempDisposableSync(join(tmpdir(), "perdure-orphan-"));
  await using server = await startServer(directory.path, "tuned");
  const store = await Store.open(resolveSettings({ address: server.address }));
  await using _ = { [Symbol.asyncDispose]: () => store.close() };
  const executions = await Array.fromAsync(["even", "odd"], async (id) => {
    const handle = await store.temporal.workflow.start("unknown", { workflowId: id, taskQueue: "unpolled" });
    for (let count = 0; count < SIGNAL_COUNT; count++) await handle.signal("padding");
    return { id, execution: handle.firstExecutionRunId, eventCount: (await handle.describe()).historyLength };
  });

  await server.kill();
  using database = new DatabaseSync(join(directory.path, "temporal.db"));
  // `txn_id` is stored negated, so the copy is the older row. Omitting one shifts every page boundary by a row.
  const insertOrphans = database.prepare(`
    INSERT INTO history_node (shard_id, tree_id, branch_id, node_id, txn_id, prev_txn_id, data, data_encoding)
    SELECT shard_id, tree_id, branch_id, node_id, txn_id + 1, prev_txn_id, data, data_encoding FROM history_node
    WHERE tree_id = ? AND node_id BETWEEN 2 AND ?`);
  for (const [index, { execution, eventCount }] of executions.entries()) {
    const { changes } = insertOrphans.run(Buffer.from(execution.replaceAll("-", ""), "hex"), eventCount - index);
    expect(changes).toBe(SIGNAL_COUNT - index);
  }
  await server.start();

  for (const { eventCount, ...execution } of executions) {
    const ids = await Array.fromAsync(readHistoryReverse(store, execution), ({ id }: any) => id);
    expect(ids).toEqual(Array.from({ length: eventCount }, (_, index) => eventCount - index));
  }
});
