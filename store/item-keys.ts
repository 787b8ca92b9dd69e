// Locks the keys of a declared batch's items, so that its jobs never have two open runs for one key.
import { FORMAT_VERSION } from "../protocol/format-version.js";
import { getItemRunId, type LoadedItem } from "../protocol/job.js";
import { createKeyConflict, getRunKey, type RunKey, type RunKeyLock } from "../protocol/run-key.js";
import { searchAttributes, workflowTypes } from "../protocol/stored-names.js";
import { readEndedIndexes, readItems, readManifest, readSnapshot } from "./jobs.js";
import { mapInChunks } from "./map-in-chunks.js";
import { RunKeyLocks } from "./run-key-locks.js";
import { getExecutionInfo, isOpen, listExecutions, OPEN_CONDITION, quoteQueryValue, toExecution } from "./runs.js";
import type { Store } from "./store.js";

/** Returns `items`, with an outcome instead of the input of each one whose key another run holds. */
export async function lockItemKeys(store: Store, jobId: string, items: LoadedItem[]): Promise<LoadedItem[]> {
  if (!items.some(({ input }) => input?.key !== undefined)) return items;
  const { round } = await readSnapshot(store, jobId);
  const locks = new RunKeyLocks(store);
  const lockItem = async (item: LoadedItem): Promise<LoadedItem> => {
    const { index, input } = item;
    const key = input && getRunKey(input);
    if (!key) return item;
    const predecessor = input.resumes?.execution;
    const { runId } = await locks.acquire({ ...createItemLock(key, { jobId, index, round }), predecessor });
    if (runId === getItemRunId(jobId, index)) return item;
    const status = predecessor ? "failed" : "skipped";
    return { index, outcome: { index, status, error: createKeyConflict(runId), openRunId: runId } };
  };
  return Array.fromAsync(mapInChunks(items, lockItem));
}

/** Locks the keys of the unfinished items of jobs that 0.1.0 collected. Only visibility can find those jobs. */
export async function lockFormat1ItemKeys(store: Store, batch: string, agent: string): Promise<void> {
  const conditions = [OPEN_CONDITION, `${searchAttributes.agent.name} = ${quoteQueryValue(agent)}`];
  const locks = new RunKeyLocks(store);
  for await (const page of listExecutions(store, workflowTypes.job, conditions)) {
    for (const { id: jobId } of page.map(toExecution)) {
      if (!isOpen(await getExecutionInfo(store, jobId))) continue;
      const manifest = await readManifest(store, jobId);
      if (!manifest || manifest.batch !== undefined) continue;
      const { batch: name, round } = await readSnapshot(store, jobId);
      if (name !== batch) continue;
      const ended = await readEndedIndexes(store, jobId, round);
      const keys = await Array.fromAsync(readItems(store, jobId), ({ key }) => key);
      // 0.1.0 did not store whether a key was explicit.
      const unfinished = [...keys.entries()].filter(([index, key]) => !ended.has(index) && key !== String(index));
      await Array.fromAsync(
        mapInChunks(unfinished, ([index, key]) =>
          locks.acquire(createItemLock({ scope: "batch", name, key }, { jobId, index, round })),
        ),
      );
    }
  }
}

const createItemLock = (key: RunKey, item: NonNullable<RunKeyLock["item"]>): RunKeyLock => ({
  v: FORMAT_VERSION,
  key,
  runId: getItemRunId(item.jobId, item.index),
  item,
});
