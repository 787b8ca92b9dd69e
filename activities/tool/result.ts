// Converts a tool's return value to its stored form.
import { isToolResult } from "../../agent/tool.js";
import { callCheckingWaits, getWaitRequest } from "../../agent/wait.js";
import {
  contentToText,
  isAttachment,
  isBlockList,
  type Json,
  toContent,
  toContentBlocks,
  truncateText,
  truncateWithEllipsis,
} from "../../protocol/content.js";
import { getErrorMessage } from "../../protocol/errors.js";
import type { CallResult } from "../../protocol/events.js";
import { formatBytes } from "../../protocol/format.js";
import { getJsonByteLength, toJson } from "../../protocol/json.js";
import { limits } from "../../protocol/limits.js";
import { TOOL_RESULT_MESSAGES } from "../../protocol/tool-result-messages.js";
import type { WaitRequest } from "../../protocol/wait.js";

/** How a tool's body ended. In the last three cases it never started. */
export type BodyOutcome =
  | { result: CallResult }
  | { wait: WaitRequest }
  | { error: unknown }
  | "timeout"
  | "abandoned"
  | "cancelled"
  | "threadPoolBusy"
  | "noLease";

/** Calls `body` synchronously, and rejects if it throws. */
export async function callBody(body: () => unknown): Promise<BodyOutcome> {
  const returned = await callCheckingWaits(body);
  const wait = getWaitRequest(returned);
  return wait ? { wait } : { result: toResult(returned) };
}

/** A turn's waits are carried through continue-as-new in one payload. */
export function checkWaitSize(wait: WaitRequest, hasStorage: boolean, callCount: number): CallResult["error"] {
  if (hasStorage) return undefined;
  const [bytes, limit] = [getJsonByteLength(wait), limits.waitsPerTurn / callCount];
  if (bytes <= limit) return undefined;
  const message = `The wait is ${formatBytes(bytes)}, and the limit in a turn of ${callCount} calls is ${formatBytes(limit)}. Make its \`state\` smaller, or set \`storage\`.`;
  return { type: "WaitTooLarge", message };
}

export function toResult(value: unknown): CallResult {
  const isWrapped = isToolResult(value);
  const { content, ui, isError } = isWrapped ? value : { content: value, ui: undefined, isError: false };
  const status = isError ? "error" : "ok";
  try {
    const json = toJson(content);
    // A bare array of strings is JSON data; in a `toolResult` it is an array of content blocks.
    const isData =
      typeof json !== "string" && !isAttachment(json) && !(isBlockList(json) && (isWrapped || json.some(isAttachment)));
    const result: CallResult =
      content === undefined
        ? { status, code: "empty", content: TOOL_RESULT_MESSAGES.empty }
        : { status, content: isData ? JSON.stringify(json) : toContent(json), json: isData || undefined };
    return ui === undefined ? result : withUi(result, ui);
  } catch (error) {
    return {
      status: "error",
      code: "unstorable",
      content: TOOL_RESULT_MESSAGES.unstorable,
      error: createSerializationError("The result", error),
    };
  }
}

function withUi(result: CallResult, ui: unknown): CallResult {
  try {
    return { ...result, ui: toJson(ui) };
  } catch (error) {
    return { ...result, error: createSerializationError("The `ui` payload", error) };
  }
}

const createSerializationError = (label: string, error: unknown): CallResult["error"] => ({
  type: "TypeError",
  message: `${label} cannot be stored as JSON: ${getErrorMessage(error).split("\n")[0]}.`,
});

/** Never throws: an invalid progress report must not fail the call. */
export function toProgress(value: unknown): Json {
  try {
    const data = toJson(value);
    return getJsonByteLength(data) <= limits.live ? data : truncateWithEllipsis(JSON.stringify(data), limits.live / 4);
  } catch {
    return "This progress report is not JSON.";
  }
}

/** Truncates a result that is too large to store. Failing instead would leave a write in doubt. */
export function truncateToLimit(result: CallResult, tool: string, hasStorage: boolean, callCount: number): CallResult {
  const limit = hasStorage
    ? limits.result.stored
    : Math.min(limits.result.inline, limits.result.inlinePerTurn / callCount);
  const bytes = getJsonByteLength(result);
  if (bytes <= limit) return result;
  const problem = `The result of "${tool}" was ${formatBytes(bytes)}, over the limit of ${formatBytes(limit)}`;
  const error = {
    type: "ResultTooLarge",
    message: `${problem}. ${hasStorage ? "Return less." : "Return less, or set `storage`."}`,
  };
  const withoutUi = { ...result, code: "too_large" as const, ui: undefined, error };
  if (getJsonByteLength(withoutUi) <= limit) return withoutUi;
  const text = contentToText(toContentBlocks(result.content));
  // Escapes make one character up to six bytes.
  const kept = truncateText(text, Math.floor(Math.min(limit / 6, limits.shownResult - 500)));
  return { status: result.status, code: "too_large", content: `${kept}\n\n[Cut: ${problem}.]`, error };
}
