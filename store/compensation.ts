// Starts and finds the compensation of a run. None of this needs a worker.
import { type CompensationTarget, getCompensationAgent } from "../protocol/compensation.js";
import type { User } from "../protocol/content.js";
import { PerdureError } from "../protocol/errors.js";
import { FORMAT_VERSION } from "../protocol/format-version.js";
import { createInitialState, getSeed, type RunInput } from "../protocol/run.js";
import { workflowTypes } from "../protocol/stored-names.js";
import { type CallHistory, readCallHistory } from "./call-history.js";
import { readRunStart } from "./journal.js";
import { type ExecutionInfo, getExecutionInfo, toExecution } from "./runs.js";
import { startSuccessor } from "./start-successor.js";
import { startWorkflow } from "./start-workflow.js";
import type { Store } from "./store.js";
import { toWorkflowId } from "./workflow-id.js";

/** With part of the run's `seed`, because a run's id can be used again once retention has deleted it. */
export const getCompensationId = (runId: string, seed: string): string =>
  toWorkflowId(`${runId}.compensation-${seed.slice(-6)}`);

export const findCompensation = (store: Store, runId: string, seed: string): Promise<ExecutionInfo | undefined> =>
  getExecutionInfo(store, getCompensationId(runId, seed));

export const formatCompensatedMessage = (runId: string): string =>
  `Run "${runId}" cannot be retried, because its compensation has begun. Start a new run.`;

/** Has no effect if the compensation exists. It waits for the run to end. */
export async function startCompensation(
  store: Store,
  runId: string,
  reason: CompensationTarget["reason"],
  user?: User,
): Promise<void> {
  const { input, execution } = await readRunStart(store, { id: runId });
  const [{ agent }, seed] = [input, getSeed(input, execution)];
  const run: RunInput = {
    v: FORMAT_VERSION,
    agent: getCompensationAgent(agent),
    compensation: { runId, seed, agent, reason },
    user,
  };
  await startWorkflow(store, workflowTypes.run, getCompensationId(runId, seed), run);
}

/** Its progress is in its history, so it needs no stored state, and continues even if it was cancelled or terminated. */
export async function continueCompensation(store: Store, closed: ExecutionInfo, user?: User): Promise<void> {
  const { input, execution } = await readRunStart(store, toExecution(closed));
  const state = createInitialState(input, getSeed(input, execution));
  await startSuccessor(store, closed, { ...input, user, resumes: { execution, reason: "retry", state } } as RunInput);
}

/** A sub-agent that has a compensation of its own is left to it, and listed in `delegated`. */
export interface RunTree {
  histories: CallHistory[];
  delegated: ExecutionInfo[];
}

/** Throws `not_found` if retention has deleted any part, because a partial compensation would look like a complete one. */
export async function readRunTree(store: Store, rootId: string, seed: string, isRootClosing = false): Promise<RunTree> {
  const tree: RunTree = { histories: [], delegated: [] };
  const runIds = [rootId];
  for (const runId of runIds) {
    const history = await readCallHistory(store, runId);
    if (!history || history.isTruncated || (runId === rootId && history.seed !== seed)) {
      const part = runId === rootId ? "part of its history" : `the history of its sub-agent "${runId}"`;
      throw new PerdureError(
        "not_found",
        `Run "${rootId}" cannot be compensated, because retention has deleted ${part}. Undo its calls by hand, and raise the namespace's retention for later runs.`,
      );
    }
    const compensation = runId !== rootId && (await findCompensation(store, runId, history.seed));
    if (compensation) tree.delegated.push(compensation);
    else {
      tree.histories.push(history);
      // An open run may have a sub-agent that has yet to start.
      if (history.isClosed || (isRootClosing && runId === rootId)) runIds.push(...history.subRunIds);
    }
  }
  return tree;
}
