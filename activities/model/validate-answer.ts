// Decides whether a response without tool calls is the final answer, or is sent back for correction.
import type { Parsed, Schema } from "../../agent/schema.js";
import { type Json, truncateWithEllipsis } from "../../protocol/content.js";
import { type Failure, getErrorMessage, getErrorName } from "../../protocol/errors.js";
import { type CallResult, extractText, isProviderToolPart, type Part } from "../../protocol/events.js";
import { toJson } from "../../protocol/json.js";
import { withHookTimeout } from "../hook-timeout.js";
import { extractOutput } from "./extract-output.js";
import { ModelCallError } from "./failures.js";
import type { Finish } from "./finish-reason.js";
import { isForced, type TurnConfig } from "./turn-config.js";

/** Only `correction` is sent to the model. */
type AnswerValidation =
  { answer: { output?: Json } } | { correction: string; error?: CallResult["error"]; failure: Failure };

export async function validateAnswer(
  { choice, output }: TurnConfig,
  parts: Part[],
  finish: Finish,
): Promise<AnswerValidation> {
  if (finish === "length") {
    const message = "The model's answer kept hitting the output limit. Raise `settings.maxOutputTokens`, then retry.";
    return {
      correction: "Your answer hit the output limit and was cut off. Give all of it again, shorter.",
      failure: { code: "model_error", message },
    };
  }
  if (!extractText(parts).trim()) throw new ModelCallError("empty", "The model's answer was empty.");
  const hasProviderCall = parts.some(
    (part) => part.type === "provider-call" && (typeof choice !== "object" || choice.name === part.name),
  );
  // Some providers silently ignore a forced choice.
  if (isForced(choice) && !hasProviderCall) {
    const requiredTool = typeof choice === "object" ? choice.name : "a tool";
    return {
      correction: `Do not answer yet. First call ${requiredTool}.`,
      failure: { code: "model_error", message: `The model would not call ${requiredTool}, which toolChoice requires.` },
    };
  }
  if (!output) return { answer: {} };
  const parsed = await parseAnswer(output, parts).catch((cause: unknown) => ({ cause }));
  if ("cause" in parsed) return createSchemaExceptionResult(parsed.cause);
  if ("value" in parsed) return { answer: { output: parsed.value as Json } };
  return {
    correction: `Your answer does not fit the required JSON Schema (${parsed.problem}). Reply with the corrected JSON alone.`,
    failure: {
      code: "invalid_output",
      message: `The model's answer does not fit the output schema: ${parsed.problem}`,
    },
  };
}

/** A transform may throw because of a bad value, so the model tries again. An exception's text may hold secrets. */
function createSchemaExceptionResult(cause: unknown): AnswerValidation {
  const error = { type: getErrorName(cause), message: truncateWithEllipsis(getErrorMessage(cause), 2000) };
  return {
    correction: "A check on your answer failed. Review its values, and reply with the corrected JSON alone.",
    error,
    failure: { code: "invalid_output", message: `The \`output\` schema threw ${error.type}: ${error.message}` },
  };
}

async function parseAnswer(output: Schema, parts: Part[]): Promise<Parsed> {
  // Text before a provider's tool call is commentary on it.
  const text = extractText(parts.slice(parts.findLastIndex(isProviderToolPart) + 1));
  const extracted = extractOutput(text, output.json.type === "string");
  if ("problem" in extracted) return extracted;
  const parsed = await withHookTimeout("The schema", output.parse(extracted.value));
  return "value" in parsed ? { value: toJson(parsed.value) } : parsed;
}
