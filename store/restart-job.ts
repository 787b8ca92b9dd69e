import type { JobState } from "../protocol/job.js";
import { isJsonEqual } from "../protocol/json.js";
import { workflowTypes } from "../protocol/stored-names.js";
import { readStartEvent, waitForCloseEvent } from "./history.js";
import { type ExecutionInfo, getExecutionInfo, isOpen, toExecution } from "./runs.js";
import { startSuccessor } from "./start-successor.js";
import type { Store } from "./store.js";

/**
 * Restarts the closed job `info` from its final state, with the changes that `getChanges` returns, if it returns any.
 * "superseded" means that another caller has restarted it with other changes.
 */
export async function restartJob(
  store: Store,
  info: ExecutionInfo,
  getChanges: (state: JobState) => Partial<JobState> | undefined,
): Promise<"done" | "superseded" | "terminated"> {
  const { id, execution: predecessor } = toExecution(info);
  const closed = await waitForCloseEvent(store, { id, execution: predecessor });
  const state = closed.status === "completed" && (await closed.read<JobState>());
  if (!state) return "terminated";
  const changes = getChanges(state);
  if (!changes) return "done";
  const input: JobState = { ...state, cancelled: false, parent: undefined, ...changes, predecessor };
  const execution = await startSuccessor(store, info, input);
  const start = execution ? await readStartEvent<JobState>(store, { id, execution }) : undefined;
  return isJsonEqual(start?.input, input) ? "done" : "superseded";
}

/** Restarts a closed job so that it waits for item `index` to rejoin. Resolves with `false` if it was terminated or deleted. */
export async function reopenJob(store: Store, id: string, index: number): Promise<boolean> {
  const info = await getExecutionInfo(store, id);
  if (info?.type?.name !== workflowTypes.job) return false;
  if (isOpen(info)) return true;
  return (await restartJob(store, info, () => ({ rejoining: [index], skipsOnEnd: true }))) !== "terminated";
}
