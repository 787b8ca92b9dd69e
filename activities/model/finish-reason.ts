import type { Model } from "../../agent/model-list.js";
import { getProviderCapabilities } from "../../agent/provider-capabilities.js";
import { ModelCallError } from "./failures.js";

/** `paused`: the provider has interrupted its own tool loop, and continues when it is sent the response back. */
export type Finish = "stop" | "tool-calls" | "length" | "paused";

/** Providers' own reasons that their packages report as `other`, or as a reason with another meaning. */
const RAW_REASONS: [RegExp, string][] = [
  [/^(model_context_window_exceeded|model_length)$/, "overflow"],
  [/^pause_turn$/, "paused"],
  [/^content_filter$/, "content-filter"],
];

/** The synonyms that compatible hosts use. They apply only to a reason that the package reports as `other`. */
const SYNONYMS: [RegExp, string][] = [
  [/^(stop|stop_sequence|eos|eos_token|end|end_turn|completed?)$/i, "stop"],
  [/^(tool_use|tool_calls?)$/i, "tool-calls"],
  [/^(length|max_tokens)$/i, "length"],
];

/** Throws unless the reason is known to end a usable response, because a partial answer or call must never be used. */
export function resolveFinishReason(model: Model, reported: { unified?: string; raw?: string } = {}): Finish {
  const { raw, unified: reportedUnified = "interrupted" } = reported;
  const isIncomplete = raw && getProviderCapabilities(model).reportsOnlyIncompleteFinish;
  const unified = isIncomplete && reportedUnified === "tool-calls" ? "other" : reportedUnified;
  const mappings = unified === "other" ? [...RAW_REASONS, ...SYNONYMS] : RAW_REASONS;
  const finish = mappings.find(([pattern]) => pattern.test(raw ?? ""))?.[1] ?? unified;
  if (finish === "stop" || finish === "tool-calls" || finish === "length" || finish === "paused") return finish;
  const reason = raw ?? finish;
  if (finish === "overflow") throw new ModelCallError("overflow", `The model's context window is full (${reason}).`);
  if (finish === "content-filter")
    throw new ModelCallError("permanent", `The model refused to answer (${reason}).`, { isRefusal: true });
  if (finish === "interrupted" || (finish === "other" && !raw))
    throw new ModelCallError("transient", "The provider's stream ended early.");
  if (finish === "error") throw new ModelCallError("empty", `The model stopped with an error (${reason}).`);
  throw new ModelCallError("empty", `The model stopped before its response was complete (${reason}).`);
}
