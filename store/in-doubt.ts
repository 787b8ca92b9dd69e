// Reads in-doubt records. None of this needs a worker.
import {
  IN_DOUBT_MEMO,
  IN_DOUBT_STATUS,
  type InDoubtCall,
  type InDoubtState,
  inDoubtKind,
  toInDoubtCall,
} from "../protocol/in-doubt-record.js";
import { searchAttributes, workflowTypes } from "../protocol/stored-names.js";
import { getKeyedId, readKeyedState } from "./keyed.js";
import { mapInChunks } from "./map-in-chunks.js";
import { type ExecutionInfo, listExecutions, OPEN_CONDITION, toExecution } from "./runs.js";
import type { Store } from "./store.js";

export const readInDoubtState = (store: Store, id: string): Promise<InDoubtState> =>
  readKeyedState(store, inDoubtKind, { id: getKeyedId(inDoubtKind, id) });

/** The calls of the records `ids`, resolved or not. */
export const readInDoubtCalls = (store: Store, ids: string[] = []): Promise<InDoubtCall[]> =>
  Array.fromAsync(readCalls(ids, (id) => readInDoubtState(store, id)));

/** Of the records `ids`, those that are still unresolved. */
export const readUnresolvedCalls = async (store: Store, ids?: string[]): Promise<InDoubtCall[]> =>
  (await readInDoubtCalls(store, ids)).filter((call) => !call.resolution);

/** The records that a run, with its sub-agents, last knew to be unresolved. One can be resolved after the run has closed. */
export const readRunRecordIds = (store: Store, info?: ExecutionInfo): Promise<string[] | undefined> =>
  store.codec.read<string[]>(info?.memo?.fields?.[IN_DOUBT_MEMO]);

/** The unresolved calls of a run and its sub-agents. */
export const readRunInDoubtCalls = async (store: Store, info?: ExecutionInfo): Promise<InDoubtCall[]> =>
  readUnresolvedCalls(store, await readRunRecordIds(store, info));

/** Every unresolved call on the task queue, newest first. Eventually consistent for new records. */
export async function* listUnresolvedCalls(store: Store): AsyncGenerator<InDoubtCall> {
  const conditions = [OPEN_CONDITION, `${searchAttributes.status.name} = '${IN_DOUBT_STATUS}'`];
  for await (const page of listExecutions(store, workflowTypes.keyed, conditions)) {
    for await (const call of readCalls(page, (info) => readKeyedState(store, inDoubtKind, toExecution(info))))
      if (!call.resolution) yield call;
  }
}

async function* readCalls<Key>(keys: Key[], read: (key: Key) => Promise<InDoubtState>): AsyncGenerator<InDoubtCall> {
  for await (const state of mapInChunks(keys, read)) {
    const call = toInDoubtCall(state);
    if (call) yield call;
  }
}
