import { Ajv2020 } from "ajv/dist/2020.js";
import type { ParsedRequest } from "./wire-format.js";
import type { ProviderName } from "./wire-formats.js";

const TOOL_NAME_PATTERN = /^[a-zA-Z_][a-zA-Z0-9_-]{0,63}$/;
const ajv = new Ajv2020();
const isObject = (value) => typeof value === "object" && value !== null && !Array.isArray(value);

/** OpenAI's strict mode: every object is closed, and requires all of its properties. */
const isStrictSchema = ({
  type,
  properties = {},
  required = [],
  additionalProperties,
  items,
  anyOf = [],
}: any): boolean =>
  (type !== "object" || (additionalProperties === false && required.length === Object.keys(properties).length)) &&
  [...Object.values(properties), ...anyOf, ...(items ? [items] : [])].every(isStrictSchema);

/** Returns a description of each constraint of the real provider APIs that the request violates. */
export function findViolations(
  provider: ProviderName,
  modelId: string,
  request: ParsedRequest & { raw: string; body: any },
): string[] {
  const { messages, tools, raw, body } = request;
  const violations: string[] = [];
  const checkRule = (condition: unknown, violation: string) => condition || violations.push(violation);
  const isMistral = provider.startsWith("mistral");
  const isChat = isMistral || provider.endsWith("-chat") || provider === "compatible";
  const isClaude = modelId.includes("claude");
  const callIdPattern = isMistral ? /^[a-zA-Z0-9]{9}$/ : /^[\w-]{1,40}$/;

  checkRule(tools.length <= 128, "more than 128 tools");
  checkRule(new Set(tools.map((tool) => tool.name)).size === tools.length, "duplicate tool name");
  for (const { name, schema } of tools) {
    checkRule(TOOL_NAME_PATTERN.test(name), `illegal tool name ${name}`);
    checkRule(schema?.type === "object", `the schema of ${name} is not an object`);
    if (!isClaude && !modelId.includes("gpt")) continue;
    checkRule(!(schema.anyOf || schema.oneOf || schema.allOf), `a combinator at the root of the schema of ${name}`);
    for (const property of Object.keys(schema.properties ?? {}))
      checkRule(!isClaude || /^[a-zA-Z0-9_.-]{1,64}$/.test(property), `illegal property name ${property}`);
    checkRule(!isClaude || ajv.validateSchema(schema), `the schema of ${name} is not JSON Schema 2020-12`);
  }
  checkRule(!/(?<!\\)\\ud[89a-f]/.test(raw), "lone surrogate");
  checkRule(!provider.endsWith("-responses") || body.store === false, "`store` is not false");
  checkRule(!("parallelToolCalls" in body), "the unknown field `parallelToolCalls`");
  checkRule(!(modelId.includes("gemini") && "store" in body), "the unknown field `store`");
  checkRule(provider !== "bedrock" || tools.length > 0 || !raw.includes('"toolUse"'), "a call without `toolConfig`");
  checkRule(
    !modelId.includes("kimi") || body.messages.every((message) => !message.tool_calls || message.reasoning_content),
    "a call without its `reasoning_content`",
  );
  const outputFormat = body.response_format?.json_schema ?? body.text?.format;
  checkRule(!outputFormat?.strict || isStrictSchema(outputFormat.schema), "an output schema that is not strict");
  checkRule(!(isMistral && outputFormat && tools.length > 0), "an output schema together with tools");
  checkRule(
    !(modelId.includes("gemini-2") && body.generationConfig?.responseMimeType && tools.length > 0),
    "an output schema together with tools",
  );

  // Anthropic resumes a paused turn from a last message that has its own tool's call, which may lack a result.
  const hasServerToolCall = raw.includes('"server_tool_use"');
  const isResumed = hasServerToolCall && messages.at(-1)?.role === "assistant";
  const countBlocks = (type) => raw.split(`"type":"${type}"`).length - 1;
  const unansweredCount = countBlocks("server_tool_use") - countBlocks("web_search_tool_result");
  checkRule(unansweredCount === 0 || (isResumed && unansweredCount > 0), "a server tool's call or result alone");

  const seenCallIds = new Set();
  const pendingCallIds = new Set();
  for (const [index, { role, texts = [], calls = [], toolCallId }] of messages.entries()) {
    checkRule(role !== "system" || index === 0, "a system message that is not first");
    checkRule(
      texts.every((text) => text.trim()),
      `blank text in a ${role} message`,
    );
    if (role === "tool") {
      checkRule(pendingCallIds.delete(toolCallId), `a result for ${toolCallId}, which is not a pending call`);
      checkRule(!texts.some((text) => /^\[\{"type".*"mediaType"/.test(text)), "an attachment sent as text");
      continue;
    }
    checkRule(pendingCallIds.size === 0, "a call without its result");
    checkRule(
      role !== "assistant" || texts.length + calls.length > 0 || hasServerToolCall,
      "an empty assistant message",
    );
    checkRule(!(isChat && role === "user" && messages[index - 1]?.role === "tool"), "a user message after a result");
    for (const { id = "", name, args } of calls) {
      checkRule(callIdPattern.test(id), `illegal call id ${id}`);
      checkRule(!seenCallIds.has(id), `repeated call id ${id}`);
      checkRule(TOOL_NAME_PATTERN.test(name), `illegal name ${name} in history`);
      checkRule(isObject(args), `arguments of ${id} are not an object`);
      seenCallIds.add(id);
      pendingCallIds.add(id);
    }
  }
  checkRule(pendingCallIds.size === 0, "a call without its result");
  checkRule(
    isResumed || ["user", "tool"].includes(messages.at(-1)?.role ?? ""),
    "the last message's role is not user or tool",
  );
  return violations;
}
