// What became of a call that its run can no longer speak for.
import { hasTakenEffect } from "../protocol/call-result.js";
import type { CallResult } from "../protocol/events.js";
import { createInDoubtCall, type InDoubtRequest, inDoubtKind } from "../protocol/in-doubt-record.js";
import { resolveActor } from "../protocol/run.js";
import type { CallHistory, DispatchedCall } from "../store/call-history.js";
import { readInDoubtState } from "../store/in-doubt.js";
import { sendKeyedRequest } from "../store/keyed.js";
import type { Store } from "../store/store.js";

export type StoredOutcome =
  | { outcome: "applied"; result?: CallResult }
  | { outcome: "not_applied"; recordIds: string[] }
  | { outcome: "in_doubt"; recordId: string };

export type RunOrigin = Pick<CallHistory, "runId" | "execution" | "input" | "seed">;

/** Opens a record for an in-doubt call that has none, because its run was terminated or 0.1.0 made it. */
export async function readCallOutcome(store: Store, run: RunOrigin, call: DispatchedCall): Promise<StoredOutcome> {
  const { state, scope, completed } = call;
  if (completed && hasTakenEffect(completed)) return { outcome: "applied", result: completed };
  const { recordId = `${run.runId}~${state.id}-${run.seed.slice(-6)}`, earlierRecordIds = [] } = state;
  const recordIds = [...earlierRecordIds, recordId];
  const records = await Array.fromAsync(recordIds, (id) => readInDoubtState(store, id));
  const applied = records.find(({ resolution }) => resolution?.outcome === "applied");
  if (applied) return { outcome: "applied", result: applied.resolution?.result };
  const unresolved = records.find(({ opened, resolution }) => opened && !resolution)?.opened;
  if (unresolved) return { outcome: "in_doubt", recordId: unresolved.call.id };
  if (records.at(-1)?.resolution || (completed && !completed.doubtful))
    return { outcome: "not_applied", recordIds: recordIds.filter((_, index) => records[index]?.opened) };
  const { runId, execution, input, seed } = run;
  const reason = completed
    ? "Its outcome is unknown."
    : "Its run was terminated or deleted before its outcome was stored.";
  const fields = { id: recordId, runId, agent: scope.agent, root: input.lineage?.root, reason };
  const notification = {
    agent: scope.agent,
    rootAgent: scope.rootAgent,
    runId,
    execution,
    ...resolveActor(input, scope.actor),
  };
  const request: InDoubtRequest = {
    type: "open",
    call: createInDoubtCall(state, seed, fields),
    dispatch: state.dispatchCount,
    notification,
  };
  await sendKeyedRequest(store, inDoubtKind, recordId, request);
  return { outcome: "in_doubt", recordId };
}
