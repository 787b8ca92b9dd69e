import { activityInfo } from "@temporalio/activity";
import { ApplicationFailure } from "@temporalio/common";
import type { JournalRecord } from "../protocol/activities.js";
import {
  type CompensationPlan,
  type CompensationStep,
  type CompensationTarget,
  type CompensationTrigger,
  getCallKey,
  getUndoName,
  toCompensatedCall,
  type Undo,
} from "../protocol/compensation.js";
import { PerdureError } from "../protocol/errors.js";
import { getResolverRoles, inDoubtKind } from "../protocol/in-doubt-record.js";
import { dequeueUpToBytes } from "../protocol/json.js";
import { limits } from "../protocol/limits.js";
import { resolveActor } from "../protocol/run.js";
import { type DispatchOptions, getIdempotencyKey } from "../protocol/tool-call.js";
import { type CallHistory, readCallHistory } from "../store/call-history.js";
import * as compensations from "../store/compensation.js";
import { toIsoTime } from "../store/history-event.js";
import { sendKeyedRequest } from "../store/keyed.js";
import { cancelWorkflow } from "../store/requests.js";
import { type ExecutionInfo, isOpen, toRunSummary } from "../store/runs.js";
import type { Store } from "../store/store.js";
import { readCallOutcome, type StoredOutcome } from "./call-outcome.js";
import { sendClaimRequests } from "./claims.js";
import { getCurrentExecution } from "./execution.js";
import { withHeartbeat } from "./heartbeat.js";
import { createJournalRecord, type Services } from "./services.js";
import { getDispatchOptions } from "./tool/dispatch-options.js";
import { findCallTool } from "./tool/find-tool.js";
import { deferIfAgentUnknown } from "./unknown-agent.js";

/** Bounds the calls that `describe()` lists as pending. */
const LISTED_CALLS = 2000;

export function startCompensation(
  services: Services,
  trigger: CompensationTrigger,
  root?: { runId: string; agent: string },
): Promise<void> {
  const { store, registry } = services;
  const { id } = getCurrentExecution();
  if (root) deferIfAgentUnknown(services, root);
  const runId = root && registry.agents.get(root.agent)?.options.compensateOn?.includes(trigger) ? root.runId : id;
  return withHeartbeat(async () => {
    await compensations.startCompensation(store, runId, trigger);
    if (trigger === "denied") for (const cancelledId of new Set([runId, id])) await cancelWorkflow(store, cancelledId);
  });
}

export const markCompensatedKeys = (services: Services): Promise<void> =>
  withHeartbeat(async () => {
    const { store, conversationCache } = services;
    const { runId, seed } = await conversationCache.getRunMetadata();
    if (!(await compensations.findCompensation(store, runId, seed))) return;
    // If retention has deleted part of the run, its compensation undoes nothing.
    const tree = await compensations.readRunTree(store, runId, seed, true).catch((error: unknown) => {
      if (!(error instanceof PerdureError && error.code === "not_found")) throw error;
    });
    for (const { state } of tree?.histories.flatMap(({ calls }) => [...calls.values()]) ?? []) {
      const claim = state.plan.hasCompensate && state.claims?.key?.claim;
      if (claim) await sendClaimRequests(services, [{ type: "mark", claim, isCompensating: true }]);
    }
  });

export function planCompensation(
  services: Services,
  target: CompensationTarget,
  since: number,
): Promise<JournalRecord & CompensationPlan> {
  return withHeartbeat(async () => {
    const { steps, ...plan } = await createPlan(services, target, since).catch((error: unknown): CompensationPlan => {
      if (!(error instanceof PerdureError && ["not_found", "conflict"].includes(error.code))) throw error;
      return { steps: [], failure: { code: "engine_error", message: error.message } };
    });
    const calls = steps.slice(0, LISTED_CALLS).map(({ undo }) => toCompensatedCall(undo));
    const record = createJournalRecord(services, target, [{ type: "_compensationPlan", calls }]);
    return { ...record, ...plan, steps: dequeueUpToBytes(steps, limits.perTask), hasMore: steps.length > 0 };
  });
}

async function createPlan(
  services: Services,
  { runId, seed }: CompensationTarget,
  since: number,
): Promise<CompensationPlan> {
  const { store } = services;
  const { histories, delegated } = await compensations.readRunTree(store, runId, seed);
  for (const history of histories) if (!history.isClosed) throw createWaitFailure(history.runId);
  for (const info of delegated) await assertCompensated(store, info, since);
  const own = (await readCallHistory(store, getCurrentExecution().id)) as CallHistory;
  const finished = new Set(own.compensationEntries.map(({ call }) => getCallKey(call)));
  const calls = histories
    .flatMap((history) => [...history.calls].map(([callId, call]) => ({ history, callId, call })))
    .sort((a, b) => a.call.at.localeCompare(b.call.at));
  const [steps, inDoubtIds]: [CompensationStep[], string[]] = [[], []];
  for (const [index, { history, callId, call }] of [...calls.entries()].reverse()) {
    if (finished.has(getCallKey({ runId: history.runId, callId }))) continue;
    const original = await readCallOutcome(store, history, call);
    if (original.outcome === "not_applied") continue;
    const undoId = `undo-${index + 1}`;
    const attempt = own.calls.get(undoId);
    const undone = attempt && (await readCallOutcome(store, own, attempt));
    for (const stored of [original, undone]) if (stored?.outcome === "in_doubt") inDoubtIds.push(stored.recordId);
    const { state } = call;
    const undo: Undo = {
      runId: history.runId,
      callId,
      tool: state.name,
      idempotencyKey: getIdempotencyKey(history.seed, state),
      result: original.outcome === "applied" ? original.result : undefined,
      claims: state.claims,
      roles: getResolverRoles(state),
      evidence: state.grant?.evidence,
    };
    const { agent, rootAgent, actor } = call.scope;
    const scope = { agent, rootAgent, actor: resolveActor(history.input, actor) };
    const step = { undo, args: state.args, scope, isInDoubt: undone?.outcome === "in_doubt" };
    steps.push({ ...step, action: getAction(services, step, undoId, state.plan, undone) });
  }
  const watch = { type: "watch", runId: own.runId } as const;
  for (const id of inDoubtIds) await sendKeyedRequest(store, inDoubtKind, id, watch);
  return { steps, inDoubtIds: inDoubtIds.length > 0 ? inDoubtIds : undefined };
}

/** `undone` is the outcome of an earlier attempt at the step. */
function getAction(
  services: Services,
  { undo, scope }: Omit<CompensationStep, "action">,
  id: string,
  originalPlan: DispatchOptions,
  undone?: StoredOutcome,
): CompensationStep["action"] {
  if (undone?.outcome === "applied") return "confirm";
  deferIfAgentUnknown(services, scope);
  const name = getUndoName(undo.tool);
  const tool = findCallTool(services.registry, scope, { name, undo });
  const repeats = undone?.outcome === "not_applied" && undone.recordIds.length > 0 ? undone.recordIds : undefined;
  if (tool) return { id, name, plan: getDispatchOptions(services, tool), attempt: 1, repeats };
  if (!originalPlan.hasCompensate && !undone) return "skip";
  throw new PerdureError(
    "conflict",
    `Tool "${undo.tool}" of agent "${scope.agent}" had a \`compensate\`, which is no longer deployed. Deploy it, then call compensate() again.`,
  );
}

/** A sub-agent's own compensation that has stopped is continued once for each `compensate()` of its root. */
async function assertCompensated(store: Store, info: ExecutionInfo, since: number): Promise<void> {
  const { id, status } = toRunSummary(info);
  if (status === "completed") return;
  if (!isOpen(info) && Date.parse(toIsoTime(info.startTime)) >= since)
    throw new PerdureError(
      "conflict",
      `A sub-agent's compensation, run "${id}", has stopped. Fix its cause, then call compensate() again.`,
    );
  if (!isOpen(info)) await compensations.continueCompensation(store, info);
  throw createWaitFailure(id);
}

/** Temporal's retry waits without holding a slot, which the run may need in order to end. */
const createWaitFailure = (runId: string): ApplicationFailure =>
  ApplicationFailure.create({
    message: `Run ${JSON.stringify(runId)} has not ended yet.`,
    nextRetryDelay: Math.min(200 * activityInfo().attempt, 30_000),
    category: "BENIGN",
  });
