// A provider's package reports in a warning what it has ignored or changed in a request.
import type { SharedV4Warning } from "@ai-sdk/provider";
import { LRUCache } from "lru-cache";
import type { Model } from "../../agent/model-list.js";
import { truncateWithEllipsis } from "../../protocol/content.js";
import { limits } from "../../protocol/limits.js";

export function formatWarning(warning: SharedV4Warning): string {
  if (warning.type === "other") return warning.message;
  if (warning.type === "deprecated") return `deprecated ${warning.setting}: ${warning.message}`;
  return `${warning.type} ${warning.feature}${warning.details ? `: ${warning.details}` : ""}`;
}

/** The packages' names for a tool that they drop, such as `provider-defined tool ID`, `tool type: TYPE` and `ID tool`. */
const DROPPED_TOOL_FEATURE =
  /^tools$|^combination of .* tools$|^(provider-defined |function )?tool (?!choice|result|call|content|message)|^\S+ tool$/;

export const isDroppedToolWarning = (warning: SharedV4Warning): boolean =>
  warning.type === "unsupported" && DROPPED_TOOL_FEATURE.test(warning.feature);

const loggedLines = new LRUCache<string, true>({ max: 1000 });

/** An omission's own warning is not logged, because it has file names and an error that may quote the conversation. */
const OMISSION_LOG_TEXT = "A request was accepted only without a part of it. See `warnings` in `model.completed`.";

const limitWarnings = (warnings: string[]): string[] =>
  [...new Set(warnings)]
    .slice(0, limits.warnings.count)
    .map((warning) => truncateWithEllipsis(warning, limits.warnings.length));

/** Logs each warning once in this process. Returns them within `limits.warnings`, or `undefined` if there are none. */
export function reportWarnings(model: Model, warnings: string[], omissionWarning?: string): string[] | undefined {
  for (const warning of limitWarnings(omissionWarning ? [OMISSION_LOG_TEXT, ...warnings] : warnings)) {
    const line = `Warning from model "${model.modelId}" (${model.provider}): ${warning}`;
    if (!loggedLines.get(line)) console.error(line);
    loggedLines.set(line, true);
  }
  const bounded = limitWarnings(omissionWarning ? [omissionWarning, ...warnings] : warnings);
  return bounded.length > 0 ? bounded : undefined;
}
