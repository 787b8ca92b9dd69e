import { type ToolResult, toolResult } from "../../agent/tool.js";
import { hasTakenEffect } from "../../protocol/call-result.js";
import { contentToText, isObject, type Json, prependNote, truncateWithEllipsis } from "../../protocol/content.js";
import { getErrorName } from "../../protocol/errors.js";
import type { CallResult, ToolCall, ToolCompleted } from "../../protocol/events.js";
import { isJsonEqual } from "../../protocol/json.js";
import { type Consequences, type Fact, getVotes } from "../../protocol/tool-call.js";
import { createToolCompletedEntry, TOOL_RESULT_MESSAGES } from "../../protocol/tool-result-messages.js";
import { withHookTimeout } from "../hook-timeout.js";
import type { Attempt } from "./attempt.js";
import { toHookCall } from "./authorize.js";
import { toResult, truncateToLimit } from "./result.js";

type FinalResult = { result: CallResult } & Consequences;

export interface RecordedResult {
  fact: Fact;
  completed: ToolCompleted;
}

export const createRecordedResult = (call: ToolCall, { result, doubt, fatal }: FinalResult): RecordedResult => ({
  fact: { type: "recorded", doubt, fatal },
  completed: createToolCompletedEntry(call, result, doubt !== undefined),
});

export async function finalizeResult(attempt: Attempt, args: unknown, final: FinalResult): Promise<RecordedResult> {
  const { call } = attempt;
  const hooked = await applyAfterTool(attempt, args, final.result);
  // The run's failure must not quote an error that the hook has replaced.
  const cause =
    hooked === final.result ? final.fatal?.message : truncateWithEllipsis(contentToText(hooked.content), 2000);
  const fatal = final.fatal && { code: final.fatal.code, message: `Tool "${call.name}" stopped the run: ${cause}` };
  const doubt = final.doubt && appendErrorMessage(attempt, final.doubt, hooked);
  return createRecordedResult(call, { result: toStoredResult(attempt, final.result, hooked), doubt, fatal });
}

/**
 * Whoever resolves an in-doubt call needs its exception's text. `result` must have passed through `afterTool`. A sub-agent's
 * `reason` is also stored in its parent's history, and the parent's hook has not seen it.
 */
export const appendErrorMessage = ({ scope }: Attempt, reason: string, { error }: CallResult): string =>
  error?.message && !scope.rootAgent ? `${reason} Its error: ${truncateWithEllipsis(error.message, 300)}` : reason;

/** Passes a result through `afterTool`, and fits it to the size limit. */
export const prepareResult = async (attempt: Attempt, args: unknown, result: CallResult): Promise<CallResult> =>
  toStoredResult(attempt, result, await applyAfterTool(attempt, args, result));

/** `hooked` is what `afterTool` has made of `original`. */
function toStoredResult(attempt: Attempt, original: CallResult, hooked: CallResult): CallResult {
  const { call, request, services } = attempt;
  const { duplicateOf } = original;
  const stored = {
    ...truncateToLimit(
      prependEditNote(attempt, hooked, Boolean(duplicateOf)),
      call.name,
      services.store.codec.hasStorage,
      request.among,
    ),
    note: duplicateOf ? TOOL_RESULT_MESSAGES.duplicate : formatVoteNotes(attempt),
    duplicateOf,
  };
  const isApplied = hasTakenEffect(original);
  return hasTakenEffect(stored) === isApplied ? stored : { ...stored, isApplied };
}

function formatVoteNotes({ call }: Attempt): string | undefined {
  const notes = getVotes(call).flatMap(({ note }) =>
    note ? `An approver's note: ${truncateWithEllipsis(note, 2000)}` : [],
  );
  return notes.join("\n") || undefined;
}

async function applyAfterTool(attempt: Attempt, args: unknown, result: CallResult): Promise<CallResult> {
  const afterTool = attempt.agent?.options.afterTool;
  if (!afterTool) return result;
  try {
    const { json: _json, code: _code, duplicateOf: _duplicateOf, ...rest } = result;
    // Frozen, so that a redaction by assignment fails closed instead of being lost.
    const hookResult = Object.freeze({ ...rest, isError: result.status !== "ok" });
    const returned: unknown = await withHookTimeout(
      "afterTool",
      afterTool(toHookCall(attempt, args), hookResult, attempt.ctx),
    );
    if (returned === undefined || returned === null || returned === false) return result;
    const hasChannels = isObject(returned) && ["content", "ui", "isError"].some((key) => key in returned);
    const { content, ui, isError } = (hasChannels ? returned : { content: returned }) as Partial<ToolResult>;
    const replaced = toResult(toolResult({ content, ui, isError }));
    // A hook can switch between `ok` and `error`, but any other status is kept.
    const keepsStatus = isError === undefined || (result.status !== "ok" && (isError || result.status !== "error"));
    return {
      ...replaced,
      status: keepsStatus ? result.status : replaced.status,
      json: content === result.content ? result.json : replaced.json,
      hookEffect: result.json && content !== result.content ? "replacedJson" : undefined,
    };
  } catch (error) {
    // The hook's own message may quote what it was meant to hide.
    const status = result.status === "ok" ? "error" : result.status;
    return {
      status,
      content: TOOL_RESULT_MESSAGES.withheld,
      hookEffect: "withheld",
      error: { type: getErrorName(error), message: "afterTool failed, so the result was withheld." },
    };
  }
}

/** Tells the model which of its arguments an approver edited. */
function prependEditNote({ call, agent }: Attempt, result: CallResult, isDuplicate: boolean): CallResult {
  const [before, after] = [call.grant?.proposedArgs, call.args];
  if (!agent || !isObject(before) || !isObject(after)) return result;
  const formatValue = (value: Json | undefined): string =>
    value === undefined ? "nothing" : truncateWithEllipsis(JSON.stringify(value), 500);
  const changed = [...new Set([...Object.keys(before), ...Object.keys(after)])].filter(
    (key) => !isJsonEqual(before[key], after[key]),
  );
  if (changed.length === 0) return result;
  const changes = changed
    .map((key) => `${key} from ${formatValue(before[key])} to ${formatValue(after[key])}`)
    .join("; ");
  const note = `An approver changed the arguments${isDuplicate ? "" : " before this ran"}: ${changes}.`;
  const content = prependNote(result.content, note);
  const editNote = { length: content.length - result.content.length, json: result.json };
  return { ...result, content, json: undefined, editNote };
}
