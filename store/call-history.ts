// The calls of a run that may have had an effect, read from its history. Unlike the journal, this has their states.
import type { ActivityScope, CallRequest, ModelRecord, ToolCallRecord } from "../protocol/activities.js";
import { hasTakenEffect } from "../protocol/call-result.js";
import type { Entry, ToolCompleted } from "../protocol/events.js";
import { getSeed, type RunInput } from "../protocol/run.js";
import { activityTypes } from "../protocol/stored-names.js";
import { type Fact, listRecordIds, type PendingToolCall } from "../protocol/tool-call.js";
import { readExecutionChain, readLineage, readStartEvent } from "./history.js";
import type { HistoryEvent } from "./history-event.js";
import type { Store } from "./store.js";

export interface DispatchedCall {
  /** As of its last dispatch. */
  state: PendingToolCall;
  scope: ActivityScope;
  /** When it completed, or else when it was last dispatched. */
  at: string;
  completed?: ToolCompleted;
}

export interface CallHistory {
  runId: string;
  /** The latest execution, and its input. */
  execution: string;
  input: RunInput;
  seed: string;
  /** By call id. */
  calls: Map<string, DispatchedCall>;
  /** The sub-agents that can have had an effect. */
  subRunIds: Set<string>;
  /** The calls that a compensation has finished with. */
  compensationEntries: (Entry & { type: "tool.compensated" | "tool.not_compensated" })[];
  isClosed: boolean;
  /** Retention has deleted the start of the run. */
  isTruncated: boolean;
}

const TOOL_ACTIVITIES: string[] = [activityTypes.callTool, activityTypes.callFencedTool, activityTypes.resumeTool];

/** A dispatch that ended with one of these did not start the body. */
const AUTHORIZATION_FACTS: Fact["type"][] = ["needsApproval", "needsKey", "needsLimits", "notStarted"];

/** Resolves with `undefined` if the run does not exist. */
export async function readCallHistory(store: Store, runId: string): Promise<CallHistory | undefined> {
  const last = await readStartEvent<RunInput>(store, { id: runId });
  if (!last) return undefined;
  const { starts, isTruncated } = await readLineage(store, runId, last, ({ input }) => input.resumes?.execution);
  const { execution, input } = last;
  const seed = getSeed(input, execution);
  const history: CallHistory = {
    runId,
    execution,
    input,
    seed,
    isTruncated,
    isClosed: false,
    calls: new Map(),
    subRunIds: new Set(),
    compensationEntries: [],
  };
  // These began in an execution that retention has deleted.
  const { carried = [], unsettled = [] } = starts[0]?.input.resumes?.state ?? {};
  for (const state of [...carried, ...unsettled].filter(({ uncertain }) => uncertain))
    history.calls.set(state.id, { state, scope: { agent: input.agent }, at: "" });
  const readOnlyCallIds = new Set<string>();
  const executions = starts.map((start) => start.execution);
  for await (const { events } of readExecutionChain(store, runId, executions))
    for (const event of events) await applyEvent(history, readOnlyCallIds, event);
  return history;
}

async function applyEvent(history: CallHistory, readOnlyCallIds: Set<string>, event: HistoryEvent): Promise<void> {
  const { calls } = history;
  if (event.type === "started" || event.type === "closed") history.isClosed = event.type === "closed";
  if (event.type === "activityScheduled" && TOOL_ACTIVITIES.includes(event.activityType)) {
    const { call: state } = (await event.read<CallRequest>(1)) as CallRequest;
    if (state.plan.effect !== "read" && !state.plan.subAgent)
      addDispatch(calls, { state, scope: (await event.read<ActivityScope>(0)) as ActivityScope, at: event.at });
  }
  if (event.type !== "activityCompleted") return;
  const { plans = {}, facts = {}, events = [] } = (await event.read<Partial<ModelRecord & ToolCallRecord>>()) ?? {};
  for (const [callId, { effect }] of Object.entries(plans)) if (effect === "read") readOnlyCallIds.add(callId);
  for (const [callId, { type }] of Object.entries(facts)) {
    const call = calls.get(callId);
    // A local activity only authorizes, so its fact says nothing about an earlier dispatch.
    const hasNotRun = call && !event.isLocal && !call.state.uncertain && !call.state.earlierRecordIds;
    if (hasNotRun && AUTHORIZATION_FACTS.includes(type)) calls.delete(callId);
  }
  for (const entry of events) {
    if (entry.type === "tool.started" && entry.subRunId && !readOnlyCallIds.has(entry.callId))
      history.subRunIds.add(entry.subRunId);
    const call = "callId" in entry ? calls.get(entry.callId ?? "") : undefined;
    // The repeat of an `invoke` has the same call id, and may end without a dispatch.
    if (entry.type === "tool.completed" && call && !(call.completed && hasTakenEffect(call.completed)))
      Object.assign(call, { completed: entry, at: event.at });
    if (entry.type === "tool.in_doubt" && call) call.state.recordId = entry.id;
    if (entry.type === "tool.compensated" || entry.type === "tool.not_compensated")
      history.compensationEntries.push(entry);
  }
}

/** `run.retry()` repeats the call of an `invoke` under the same id. A write can then have taken effect twice. */
function addDispatch(calls: CallHistory["calls"], call: DispatchedCall): void {
  const { state } = call;
  const previous = calls.get(state.id);
  const previousIds = previous ? listRecordIds(previous.state) : [];
  const isSameCall =
    state.undo || state.plan.effect !== "write" || listRecordIds(state).some((id) => previousIds.includes(id));
  if (previous?.completed && !isSameCall) calls.set(`${state.id}.${calls.size}`, previous);
  else if (previousIds.some((id) => id !== state.recordId))
    state.earlierRecordIds = previousIds.filter((id) => id !== state.recordId);
  calls.set(state.id, call);
}
