import { isDeepStrictEqual } from "node:util";
import type { ResolvedTool } from "../../agent/resolved-tool.js";
import type { ToolCall } from "../../protocol/events.js";
import { toCanonicalJson, toJson } from "../../protocol/json.js";
import { validateArguments } from "../tool/arguments.js";

/** The calls of one response that have an effect and are identical to an earlier one. */
export async function findDuplicateCalls(calls: { call: ToolCall; tool: ResolvedTool }[]): Promise<ToolCall[]> {
  const duplicates: ToolCall[] = [];
  for (const [tool, group] of Map.groupBy(calls, ({ tool }) => tool)) {
    if (tool.effect === "read" || group.length === 1) continue;
    const seen = new Set<string>();
    for (const { call } of group) {
      const forms = await getCanonicalForms(tool, call);
      if (forms.some((form) => seen.has(form))) duplicates.push(call);
      for (const form of forms) seen.add(form);
    }
  }
  return duplicates;
}

/** As sent, and as parsed: calls that differ only in a default or a stripped key reach the body identical. */
async function getCanonicalForms(tool: ResolvedTool, { args }: ToolCall): Promise<string[]> {
  const sent = `sent ${toCanonicalJson(args)}`;
  try {
    const parsed = await validateArguments(tool, args);
    // JSON cannot tell two class instances apart, so a parsed value counts only if it is plain data.
    const isPlainData = "value" in parsed && isDeepStrictEqual(parsed.value, toJson(parsed.value));
    return isPlainData ? [sent, `parsed ${toCanonicalJson(parsed.value)}`] : [sent];
  } catch {
    return [sent];
  }
}
