// The part of authorization that computes a call's key and its limits' amounts. Their keyed workflows decide.
import { hash } from "node:crypto";
import { inspect } from "node:util";
import type { ResolvedTool } from "../../agent/resolved-tool.js";
import type { ResolvedLimit } from "../../agent/rules.js";
import type { KeyFunction } from "../../agent/tool.js";
import { isApproved } from "../../protocol/approval.js";
import { reopenApproval } from "../../protocol/approval-changes.js";
import type { HeldKey, KeyedWrite } from "../../protocol/claim.js";
import { isObject, type Json, truncateWithEllipsis } from "../../protocol/content.js";
import type { CallResult } from "../../protocol/events.js";
import { abbreviateArgs } from "../../protocol/in-doubt-calls.js";
import { isJsonEqual, toCanonicalJson, toJson } from "../../protocol/json.js";
import { limits } from "../../protocol/limits.js";
import type { Fact, LimitNeed } from "../../protocol/tool-call.js";
import { createNotExecutedResult, TOOL_RESULT_MESSAGES } from "../../protocol/tool-result-messages.js";
import { getLimitId, getToolKeyId } from "../../store/claims.js";
import { withHookTimeout } from "../hook-timeout.js";
import { normalizeArguments } from "./arguments.js";
import type { Attempt } from "./attempt.js";

/** The call's write has been done, with this result. `args` are the parsed ones. */
export interface Duplicate {
  type: "duplicate";
  result: CallResult;
  args: unknown;
}

/** Resolves with `undefined` if the call holds its key, or needs none. */
export async function checkKey(
  attempt: Attempt,
  tool: ResolvedTool,
  args: unknown,
): Promise<Fact | Duplicate | undefined> {
  const { call, ctx, scope, services } = attempt;
  const held = call.claims?.key;
  if (tool.key && (!held || held.isStale)) {
    const key = await computeKey(attempt, tool.key.compute, args, "The tool's `key`");
    const workflowId = getToolKeyId(services.store, tool.name, key);
    const fields = { runId: ctx.runId, callId: call.id, agent: scope.agent, tool: tool.name, key, ttl: tool.key.ttl };
    const json = toJson(args);
    const digest = hash("sha256", toCanonicalJson(json), "base64url");
    return {
      type: "needsKey",
      need: { claim: { kind: "tool-key", workflowId, ...fields }, args: abbreviateArgs(json), digest },
    };
  }
  if (held?.reply?.status !== "used") return undefined;
  const { runId, callId, digest, result } = held.reply.write;
  if (digest !== held.digest)
    return { type: "rejected", result: createNotExecutedResult("blocked", formatConflict(held, held.reply.write)) };
  // `run.retry()` can resume a call that has meanwhile been resolved as applied.
  const duplicateOf = runId === ctx.runId && callId === call.id ? undefined : { runId, callId };
  const unknownResult = { code: "empty", content: TOOL_RESULT_MESSAGES.applied } as const;
  return { type: "duplicate", result: { ...(result ?? unknownResult), status: "ok", duplicateOf }, args };
}

/** Resolves with `undefined` if the call has its reservations, or needs none. */
export async function checkLimits(attempt: Attempt, tool: ResolvedTool, args: unknown): Promise<Fact | undefined> {
  if (!tool.limits || attempt.call.claims?.limits?.every(({ isStale }) => !isStale)) return undefined;
  return {
    type: "needsLimits",
    needs: await Array.fromAsync(tool.limits, (limit) => toNeed(attempt, tool, limit, args)),
  };
}

async function toNeed(attempt: Attempt, tool: ResolvedTool, limit: ResolvedLimit, args: unknown): Promise<LimitNeed> {
  const { call, ctx, services } = attempt;
  const { name, max, period, approval: policy } = limit;
  const key = limit.key && (await computeKey(attempt, limit.key, args, `The \`key\` of limit "${name}"`));
  const label = `The \`amount\` of limit "${name}"`;
  const amount = limit.amount ? await withHookTimeout(label, limit.amount(args, ctx)) : 1;
  if (!(Number.isFinite(amount) && amount >= 0))
    throw new RangeError(`${label} returned ${inspect(amount)}. It must return a number of at least 0.`);
  // As for the tool's own approval, the policy that is deployed now must be met too.
  const isGranted = call.limitGrants?.some((grant) => {
    const isCovered = grant.limit?.name === name && grant.limit.key === key && grant.limit.amount >= amount;
    return isCovered && policy && isApproved(reopenApproval(grant, policy, Date.now()));
  });
  const workflowId = getLimitId(services.store, name, key);
  const fields = { runId: ctx.runId, callId: call.id, name, key, amount, max, period };
  return {
    claim: { kind: "limit", workflowId, ...fields, isApproved: isGranted || undefined },
    approval: policy && {
      policy,
      args: await normalizeArguments(tool, call.args, args),
      schema: policy.editable ? tool.schema.json : undefined,
    },
  };
}

async function computeKey(
  { ctx }: Attempt,
  compute: KeyFunction<unknown>,
  args: unknown,
  label: string,
): Promise<string> {
  const value: unknown = await withHookTimeout(label, compute(args, ctx));
  const key = Number.isFinite(value) ? String(value) : value;
  if (typeof key === "string" && key.trim() && key.length <= limits.keyLength) return key;
  throw new RangeError(
    `${label} returned ${inspect(value, { maxStringLength: 100 })}. It must return a number, or a string of 1 to ${limits.keyLength} characters.`,
  );
}

function formatConflict({ claim, args }: HeldKey, write: KeyedWrite): string {
  const formatValue = (value: Json | undefined): string =>
    value === undefined ? "missing" : truncateWithEllipsis(JSON.stringify(value), 200);
  const [before, after] = [write.args, args].map((value) => (isObject(value) ? value : { arguments: value }));
  const differences = Object.keys({ ...before, ...after })
    .filter((name) => !isJsonEqual(before?.[name], after?.[name]))
    .map((name) => `${name} was ${formatValue(before?.[name])} and is now ${formatValue(after?.[name])}`);
  return `It was already done for the key ${JSON.stringify(claim.key)} at ${write.at}, with other arguments: ${differences.join("; ")}.`;
}
