import { PerdureError } from "../../protocol/errors.js";
import { RULE_OPTION_NAMES } from "../rules.js";

/** The options of `tool()` that neither `ai` nor `@openai/agents` defines for a tool. */
const ENGINE_OPTION_NAMES = [
  "approval",
  "effect",
  "timeout",
  "retry",
  "rateLimit",
  "verify",
  "resume",
  "inDoubt",
  "thread",
  ...RULE_OPTION_NAMES,
];

/** An option that is ignored would switch a safeguard off, so that a payment could run without approval. */
export function assertNoEngineOptions(toolName: string, packageName: string, options: object): void {
  const option = ENGINE_OPTION_NAMES.find((name) => Reflect.get(options, name) !== undefined);
  if (!option) return;
  const fix = option === "approval" ? "Use `needsApproval`, or declare" : "Remove it, or declare";
  throw new PerdureError(
    "invalid",
    `Tool "${toolName}" has \`${option}\`, which a tool from \`${packageName}\` does not support. ${fix} the tool with tool() from "perdure".`,
  );
}
