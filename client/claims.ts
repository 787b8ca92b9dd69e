// Reads and releases tool keys, and reads limits. None of this needs a worker.

import { toResultValue } from "../protocol/call-result.js";
import type { CallRef, KeyRelease } from "../protocol/claim.js";
import type { Json, User } from "../protocol/content.js";
import { getUsedAmount, type LimitState, type LimitUsage, limitKind } from "../protocol/cumulative-limit.js";
import { PerdureError } from "../protocol/errors.js";
import { KEY_STATUSES } from "../protocol/format-rules.js";
import { toId, toStored, toUser } from "../protocol/input.js";
import type { KeyedKind } from "../protocol/keyed.js";
import { limits } from "../protocol/limits.js";
import { assertKnownOptions, listOptionNames } from "../protocol/options.js";
import { workflowTypes } from "../protocol/stored-names.js";
import { toTimestamp } from "../protocol/time.js";
import { type ToolKeyState, toCallRef, toKeyRelease, toolKeyKind } from "../protocol/tool-key.js";
import { getLimitId, getToolKeyId } from "../store/claims.js";
import { readKeyedState, signalKeyedWorkflow, waitForBufferedRequests } from "../store/keyed.js";
import { mapInChunks } from "../store/map-in-chunks.js";
import { listExecutions, OPEN_CONDITION, toExecution } from "../store/runs.js";
import type { Store } from "../store/store.js";

/** The state of one key of one tool. */
export interface ToolKey {
  tool: string;
  key: string;
  /** "held": a call is running, suspended or waiting for approval. "used": a call has succeeded. "compensating": it is being undone. */
  status: "free" | "held" | "in_doubt" | "used" | "compensating";
  /** The call that holds the key or has used it. `inDoubtId` is its record's id. */
  holder?: CallRef & { since: string; inDoubtId?: string };
  /** Of the call that has used it. Long values are abbreviated. */
  args?: Json;
  result?: Json;
  expiresAt?: string;
  /** The calls that wait for the holder's outcome, oldest first. */
  waiters: CallRef[];
  /** The earlier writes with this key, and why each stopped counting. Oldest first. */
  releases: KeyRelease[];
}

/** A tool, or its name. */
export type ToolRef = string | { name: string };

export interface KeyFilter {
  tool?: string;
  status?: ToolKey["status"];
}

export interface ReleaseKeyOptions {
  user: User;
  note?: string;
}

/** A limit's sum for one key. */
export interface LimitStatus extends LimitUsage {
  /** The calls that are about to run or are running. `used` includes their amounts. */
  reservations: (CallRef & { amount: number })[];
}

const KEY_FILTER_OPTIONS = listOptionNames<KeyFilter>({ tool: true, status: true });
const RELEASE_OPTIONS = listOptionNames<ReleaseKeyOptions>({ user: true, note: true });

export async function getKey(store: Store, ref: ToolRef, key: string | number): Promise<ToolKey> {
  const tool = getToolName(ref);
  const id = getToolKeyId(store, tool, toKeyText(key));
  return toToolKey({ ...(await readCurrentState(store, toolKeyKind, id)), tool, key: String(key) });
}

export async function* listKeys(store: Store, filter: KeyFilter): AsyncGenerator<ToolKey> {
  assertKnownOptions(filter, KEY_FILTER_OPTIONS, "listKeys()");
  const { tool, status } = filter;
  if (status !== undefined && !KEY_STATUSES.includes(status))
    throw new PerdureError(
      "invalid",
      `There is no status ${JSON.stringify(status)}. Use one of: ${KEY_STATUSES.join(", ")}.`,
    );
  for await (const state of listStates(store, toolKeyKind)) {
    const key = toToolKey(state);
    if (state.key !== undefined && (tool ?? key.tool) === key.tool && (status ?? key.status) === key.status) yield key;
  }
}

export async function releaseKey(
  store: Store,
  ref: ToolRef,
  key: string | number,
  options: ReleaseKeyOptions,
): Promise<void> {
  const tool = getToolName(ref);
  assertKnownOptions(options ?? {}, RELEASE_OPTIONS, "releaseKey()");
  const [user, note] = [toUser(options?.user), options.note];
  if (note !== undefined && typeof note !== "string")
    throw new PerdureError("invalid", `\`note\` must be a string; received ${typeof note}.`);
  toStored({ user, note }, "The release's user and note", limits.vote);
  const workflowId = getToolKeyId(store, tool, toKeyText(key));
  const { used, holder, releases } = await readCurrentState(store, toolKeyKind, workflowId);
  const subject = `The key ${JSON.stringify(String(key))} of tool "${tool}"`;
  if (used) {
    const request = { type: "releaseKey", claimId: used.claimId, user, note };
    return signalKeyedWorkflow(store, { kind: toolKeyKind.name, workflowId }, request);
  }
  if (holder?.recordId)
    throw new PerdureError(
      "conflict",
      `${subject} is held by a call that is in doubt. Resolve "${holder.recordId}" first.`,
    );
  if (holder)
    throw new PerdureError(
      "conflict",
      `${subject} is held by run "${holder.claim.runId}". Wait for its call's outcome, or cancel that run.`,
    );
  if (releases.length === 0)
    throw new PerdureError(
      "not_found",
      `${subject} has not been used, so there is nothing to release. Check the tool's name and the key.`,
    );
}

export const getLimit = async (store: Store, name: string, key?: string | number): Promise<LimitStatus | undefined> => {
  const id = getLimitId(store, toId(name, "A limit's name"), key === undefined ? key : toKeyText(key));
  return toLimitStatus(await readCurrentState(store, limitKind, id));
};

export async function* listLimits(store: Store, filter: { name?: string }): AsyncGenerator<LimitStatus> {
  assertKnownOptions(filter, ["name"], "listLimits()");
  for await (const state of listStates(store, limitKind)) {
    const limit = toLimitStatus(state);
    if (limit && (filter.name ?? limit.name) === limit.name) yield limit;
  }
}

const getToolName = (tool: ToolRef): string => toId(typeof tool === "string" ? tool : tool?.name, "A tool's name");

function toKeyText(key: string | number): string {
  if (Number.isFinite(key) || (typeof key === "string" && key.trim())) return String(key);
  throw new PerdureError(
    "invalid",
    `\`key\` must be a number or a string that is not empty; received ${JSON.stringify(key)}.`,
  );
}

/** With a tick, because history does not show what has expired since the last request. */
async function readCurrentState<State, Request>(
  store: Store,
  kind: KeyedKind<State, Request>,
  id: string,
): Promise<State> {
  await waitForBufferedRequests(store, id);
  return kind.reduce(await readKeyedState(store, kind, { id }), { type: "tick" }, Date.now());
}

async function* listStates<State, Request>(store: Store, kind: KeyedKind<State, Request>): AsyncGenerator<State> {
  const conditions = [OPEN_CONDITION, `WorkflowId STARTS_WITH 'key.${kind.name}.'`];
  const readState = async (id: string): Promise<State> =>
    kind.reduce(await readKeyedState(store, kind, { id }), { type: "tick" }, Date.now());
  for await (const page of listExecutions(store, workflowTypes.keyed, conditions))
    yield* mapInChunks(page, (info) => readState(toExecution(info).id));
}

function toToolKey({ tool = "", key = "", holder, used, waiters, releases }: ToolKeyState): ToolKey {
  const fields = { tool, key, waiters: waiters.map(toCallRef), releases: releases.map(toKeyRelease) };
  if (used) {
    const { at: since, args, result } = used.write;
    const details = { args, result: result && toResultValue(result), expiresAt: toTimestamp(used.expiresAt) };
    return {
      ...fields,
      status: used.isCompensating ? "compensating" : "used",
      holder: { ...toCallRef(used.write), since },
      ...details,
    };
  }
  if (!holder) return { ...fields, status: "free" };
  const { claim, since, recordId: inDoubtId } = holder;
  return { ...fields, status: inDoubtId ? "in_doubt" : "held", holder: { ...toCallRef(claim), since, inDoubtId } };
}

function toLimitStatus(state: LimitState): LimitStatus | undefined {
  const reservations = state.reservations.map(({ claim }) => ({ ...toCallRef(claim), amount: claim.amount }));
  return state.limit && { ...state.limit, used: getUsedAmount(state), reservations };
}
