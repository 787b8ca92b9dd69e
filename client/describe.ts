import type { Approval } from "../protocol/approval.js";
import { addUsage, subtractUsage, type Usage, ZERO_USAGE } from "../protocol/budget.js";
import type { User } from "../protocol/content.js";
import { type Failure, PayloadDecodeError, PerdureError } from "../protocol/errors.js";
import type { InDoubtCall } from "../protocol/in-doubt-record.js";
import { getCarriedEntries, getSeed, type RunInput } from "../protocol/run.js";
import { getSubRunId } from "../protocol/tool-call.js";
import { reduceSuspendedCalls, type SuspendedCall } from "../protocol/wait.js";
import { readPendingApprovals } from "../store/approvals.js";
import { findCompensation } from "../store/compensation.js";
import { readRunInDoubtCalls } from "../store/in-doubt.js";
import { readJournalFrom, readRunStart, waitForRunOutcome } from "../store/journal.js";
import {
  type ExecutionInfo,
  getRunInfo,
  isOpen,
  isTerminated,
  type RunSummary,
  toExecution,
  toRunSummary,
} from "../store/runs.js";
import type { Store } from "../store/store.js";
import { type Compensation, describeCompensation } from "./compensation.js";

export interface RunDescription<Output = unknown> extends Omit<RunSummary, "inDoubtCount"> {
  /** Includes its sub-agents' usage. */
  usage: Usage;
  /** The pending approval requests, including its sub-agents'. */
  approvals: Approval[];
  /** The unresolved in-doubt calls, including its sub-agents'. */
  inDoubtCalls: InDoubtCall[];
  /** The calls that are waiting for an event, a time or an answer, including its sub-agents'. */
  waits: SuspendedCall[];
  key?: string;
  user?: User;
  output?: Output;
  error?: Failure;
  parentId?: string;
  sessionId?: string;
  /** Set once the run's compensation has begun. */
  compensation?: Compensation;
  /** Set if the run is itself a compensation: the run whose calls it undoes. */
  compensatedRunId?: string;
}

export async function describeRun(store: Store, id: string): Promise<RunDescription> {
  const info = await getRunInfo(store, id);
  try {
    return await describeFromJournal(store, id, info);
  } catch (error) {
    if (!(error instanceof PayloadDecodeError) || !isTerminated(info)) throw error;
    // The run may have been terminated because of this payload, and its outcome then says so. Its usage is unreadable.
    const [end] = (await waitForRunOutcome(store, toExecution(info))).events;
    const failure = end.type === "run.failed" ? end.error : undefined;
    const inDoubtCalls = await readRunInDoubtCalls(store, info);
    return { ...toRunSummary(info), usage: ZERO_USAGE, approvals: [], waits: [], inDoubtCalls, error: failure };
  }
}

async function describeFromJournal(store: Store, id: string, info: ExecutionInfo): Promise<RunDescription> {
  const target = toExecution(info);
  const [{ input }, inDoubtCalls] = await Promise.all([readRunStart(store, target), readRunInDoubtCalls(store, info)]);
  const compensation = isOpen(info) ? undefined : await findCompensation(store, id, getSeed(input, target.execution));
  const known = {
    ...toRunSummary(info),
    key: input.key,
    user: input.user,
    parentId: input.parent?.id,
    sessionId: input.sessionId,
    compensation: compensation && (await describeCompensation(store, compensation)),
    compensatedRunId: input.compensation?.runId,
    inDoubtCalls,
    waits: [],
  };
  const [end] = isOpen(info) ? [] : (await waitForRunOutcome(store, target)).events;
  if (end?.type === "run.completed") return { ...known, usage: end.usage, approvals: [], output: end.output };
  const error = end?.type === "run.failed" ? end.error : undefined;
  if (end?.type === "run.failed" && end.usage) return { ...known, usage: end.usage, approvals: [], error };

  const { spent, subRunIds, waits: ownWaits } = await readOwnState(store, target, input);
  const subRuns = (await Promise.all(subRunIds.map((subRunId) => describeIfStarted(store, subRunId)))).flat();
  const before = input.resumes?.state;
  // A sub-agent that a retry has resumed counts from its own start, and `before` already holds that part.
  const getCountedUsage = (subRunId: string): Usage =>
    before?.unsettled.find((call) => subRunId === getSubRunId(id, call))?.spent ?? ZERO_USAGE;
  const usages = [
    before?.usage,
    spent,
    ...subRuns.map((subRun) => subtractUsage(subRun.usage, getCountedUsage(subRun.id))),
  ];
  const approvals = [...(await readPendingApprovals(store, info)), ...subRuns.flatMap((subRun) => subRun.approvals)];
  const waits = [...(isOpen(info) ? ownWaits : []), ...subRuns.flatMap((subRun) => subRun.waits)];
  const usage = usages.reduce<Usage>((sum, part) => addUsage(sum, part), ZERO_USAGE);
  return { ...known, usage, approvals, waits, error };
}

/** One execution's recorded usage, its waits, and the ids of its sub-agents that have no result yet. */
async function readOwnState(
  store: Store,
  target: { id: string; execution: string },
  input: RunInput,
): Promise<{ spent: Usage; subRunIds: string[]; waits: SuspendedCall[] }> {
  let spent = ZERO_USAGE;
  const open = new Map<string, string>();
  const waits = new Map<string, SuspendedCall>();
  for (const entry of getCarriedEntries(input)) reduceSuspendedCalls(waits, target.id, entry);
  for await (const { entries } of readJournalFrom(store, target)) {
    for (const { entry } of entries) {
      reduceSuspendedCalls(waits, target.id, entry);
      if (entry.type === "tool.started" && entry.subRunId) open.set(entry.callId, entry.subRunId);
      if (entry.type === "tool.completed") open.delete(entry.callId);
      if (entry.type === "model.completed" || entry.type === "tool.completed" || entry.type === "context.compacted") {
        spent = addUsage(spent, entry.usage);
      }
    }
  }
  return { spent, subRunIds: [...open.values()], waits: [...waits.values()] };
}

/** A sub-agent's start is recorded shortly before Temporal starts it. */
async function describeIfStarted(store: Store, id: string): Promise<RunDescription[]> {
  try {
    return [await describeRun(store, id)];
  } catch (error) {
    if (error instanceof PerdureError && error.code === "not_found") return [];
    throw error;
  }
}
