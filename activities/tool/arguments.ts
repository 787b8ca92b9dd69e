import type { ResolvedTool } from "../../agent/resolved-tool.js";
import type { Parsed } from "../../agent/schema.js";
import { isObject, type Json } from "../../protocol/content.js";
import { isJsonEqual, toJson } from "../../protocol/json.js";
import { withHookTimeout } from "../hook-timeout.js";

export async function validateArguments(tool: ResolvedTool, args: Json): Promise<Parsed> {
  if (!isObject(args)) return { problem: "The arguments must be a JSON object." };
  return withHookTimeout("The schema", tool.schema.parse(structuredClone(args)));
}

/**
 * The arguments that approvers see and the body then receives: defaults are filled in, and unknown keys are stripped.
 * A schema that transforms its input would transform it twice, so its values are left as the model sent them.
 */
export async function normalizeArguments(tool: ResolvedTool, args: Json, value: unknown): Promise<Json> {
  try {
    const normalized = toJson(value);
    if (isJsonEqual(normalized, args)) return args;
    for (const candidate of [
      normalized,
      restoreInputValues(normalized, args, true),
      restoreInputValues(normalized, args, false),
    ]) {
      const reparsed = await validateArguments(tool, candidate).catch(() => ({}));
      if ("value" in reparsed && isJsonEqual(toJson(reparsed.value), normalized)) return candidate;
    }
    return args;
  } catch {
    return args;
  }
}

/** The values of `input` under the keys that parsing kept. `withAdded` also includes the keys that parsing added. */
function restoreInputValues(parsed: Json, input: Json, withAdded: boolean): Json {
  if (Array.isArray(parsed) && Array.isArray(input))
    return input.map((item, index) => restoreInputValues(parsed[index] ?? null, item, withAdded));
  if (!isObject(parsed) || !isObject(input)) return input;
  const kept = Object.entries(parsed).filter(([key]) => withAdded || Object.hasOwn(input, key));
  return Object.fromEntries(
    kept.map(([key, value]) => [
      key,
      input[key] === undefined ? value : restoreInputValues(value, input[key], withAdded),
    ]),
  );
}
