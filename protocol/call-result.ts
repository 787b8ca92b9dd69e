// What a stored result says about the call behind it.
import { contentToText, type Json, truncateWithEllipsis } from "./content.js";
import type { CallResult } from "./events.js";
import { getJsonByteLength, parseJson } from "./json.js";

/** Whether the tool's body succeeded in this call, whatever `afterTool` then made of its result. */
export const hasTakenEffect = ({ status, code, isApplied, duplicateOf }: CallResult): boolean =>
  !duplicateOf && (isApplied ?? (status === "ok" || code === "unstorable"));

/** The result without what was added for one call's model. */
export function getOwnResult({ status, code, content, json, ui, editNote }: CallResult): CallResult {
  if (!editNote) return { status, code, content, json, ui };
  return { status, code, content: content.slice(editNote.length), json: editNote.json, ui };
}

export function truncateToBytes(result: CallResult, bytes: number): CallResult {
  if (getJsonByteLength(result) <= bytes) return result;
  // Escapes make one character up to six bytes.
  return {
    status: result.status,
    code: "too_large",
    content: truncateWithEllipsis(contentToText(result.content), bytes / 6),
  };
}

/** What `compensate` gets. It is never a message or a fragment in place of the tool's value. */
export function toCompensationValue(result: CallResult): unknown {
  const own = getOwnResult(result);
  if (own.json) return toResultValue(own);
  if (own.code || result.hookEffect === "withheld") return undefined;
  return result.hookEffect === "replacedJson" ? parseJson(contentToText(own.content)) : own.content;
}

/** The value that the tool returned, as it was stored. */
export function toResultValue({ code, content, json }: CallResult): Json | undefined {
  if (code === "empty") return undefined;
  return json ? JSON.parse(contentToText(content)) : (content as Json);
}
