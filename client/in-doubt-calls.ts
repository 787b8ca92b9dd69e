import { randomUUID } from "node:crypto";
import type { User } from "../protocol/content.js";
import { ApprovalError, PerdureError } from "../protocol/errors.js";
import type { CallResult } from "../protocol/events.js";
import {
  type CallOutcome,
  type InDoubtCall,
  inDoubtKind,
  mayResolve,
  type StoredResolution,
  toInDoubtCall,
  toResolution,
} from "../protocol/in-doubt-record.js";
import { toStored, toUser } from "../protocol/input.js";
import { isJsonEqual } from "../protocol/json.js";
import { limits } from "../protocol/limits.js";
import { assertKnownOptions, listOptionNames } from "../protocol/options.js";
import { toTimestamp } from "../protocol/time.js";
import { listUnresolvedCalls, readInDoubtState, readRunInDoubtCalls } from "../store/in-doubt.js";
import { getKeyedId, sendKeyedRequest, waitForBufferedRequests } from "../store/keyed.js";
import { getRunInfo } from "../store/runs.js";
import type { Store } from "../store/store.js";

export interface InDoubtFilter {
  /** The calling agent, or the root agent of its tree. */
  agent?: string | { name: string };
  /** That run's calls and its sub-agents'. */
  runId?: string;
}

export interface ResolveOptions {
  user: User;
  /** What the other system shows. */
  outcome: CallOutcome;
  /** For an applied call: what the tool would have returned. The model is told. */
  result?: unknown;
  note?: string;
}

const FILTER_OPTIONS = listOptionNames<InDoubtFilter>({ agent: true, runId: true });
const RESOLVE_OPTIONS = listOptionNames<ResolveOptions>({ user: true, outcome: true, result: true, note: true });

/** Calls that may or may not have taken effect. No method needs a worker. The client trusts the `user` that it is given. */
export class InDoubtCalls {
  constructor(private readonly store: Store) {}

  /** The unresolved calls, also of ended runs. Without `runId`, a new one takes a moment to appear. */
  async *list(filter: InDoubtFilter = {}): AsyncIterable<InDoubtCall> {
    assertKnownOptions(filter, FILTER_OPTIONS, "inDoubtCalls.list()");
    const { store } = this;
    const agent = typeof filter.agent === "object" ? filter.agent.name : filter.agent;
    const calls =
      filter.runId === undefined
        ? listUnresolvedCalls(store)
        : await readRunInDoubtCalls(store, await getRunInfo(store, filter.runId));
    for await (const call of calls)
      if (agent === undefined || agent === call.agent || agent === call.root?.agent) yield call;
  }

  /** One call, with its `resolution` once it has one. */
  async get(id: string): Promise<InDoubtCall> {
    if (typeof id !== "string")
      throw new PerdureError("invalid", `\`id\` must be a string, such as \`call.id\`; received ${typeof id}.`);
    const call = toInDoubtCall(await readInDoubtState(this.store, id));
    if (call) return call;
    throw new PerdureError(
      "not_found",
      `There is no in-doubt call ${JSON.stringify(id)}. Check the id. For a run's id, use \`list({ runId })\` or \`perdure in-doubt --run\`.`,
    );
  }

  /** Records what really happened. Safe to repeat. Throws an `ApprovalError` if `user` lacks a role, or is not the first. */
  async resolve(id: string, options: ResolveOptions): Promise<InDoubtCall> {
    const resolution = createResolution(options);
    let call = await this.get(id);
    if (!mayResolve(call, resolution.user)) {
      const message = `${resolution.user.id} has none of the roles that may resolve this call: ${call.roles?.join(", ")}.`;
      throw new ApprovalError("forbidden", message);
    }
    if (!call.resolution) {
      await sendKeyedRequest(this.store, inDoubtKind, id, { type: "resolve", resolution });
      await waitForBufferedRequests(this.store, getKeyedId(inDoubtKind, id));
      call = await this.get(id);
    }
    const { outcome, by, user, note, result } = call.resolution ?? {};
    const requestedFields = [resolution.outcome, resolution.user.id, resolution.note, toResolution(resolution).result];
    if (isJsonEqual([outcome, user?.id, note, result], requestedFields)) return call;
    const resolver = user?.id ?? (by === "verify" ? "the tool's `verify`" : "the worker that ran it");
    throw new ApprovalError(
      "not_pending",
      `Call "${id}" was already resolved as ${outcome} by ${resolver}, and a resolution cannot be changed.`,
    );
  }
}

function createResolution(options: ResolveOptions): StoredResolution & { user: User } {
  assertKnownOptions(options ?? {}, RESOLVE_OPTIONS, "inDoubtCalls.resolve()");
  const user = toUser(options?.user);
  const { outcome, result, note } = options;
  if (outcome !== "applied" && outcome !== "not_applied")
    throw new PerdureError("invalid", `\`outcome\` is ${JSON.stringify(outcome)}. Use "applied" or "not_applied".`);
  if (outcome === "not_applied" && result !== undefined)
    throw new PerdureError("invalid", 'A call that was not applied has no `result`. Remove it, or use "applied".');
  if (note !== undefined && typeof note !== "string")
    throw new PerdureError("invalid", `\`note\` must be a string; received ${typeof note}.`);
  toStored({ user, note }, "The resolution's user and note", limits.vote);
  return { id: randomUUID(), outcome, by: "person", at: toTimestamp(), user, note, result: toCallResult(result) };
}

function toCallResult(value: unknown): CallResult | undefined {
  if (value === undefined) return undefined;
  const json = toStored(value, "The result", limits.edit);
  return typeof json === "string"
    ? { status: "ok", content: json }
    : { status: "ok", content: JSON.stringify(json), json: true };
}
