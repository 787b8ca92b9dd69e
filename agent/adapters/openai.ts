// The adapter for tools from `@openai/agents`. They are detected by shape, so that package is not a dependency.
import { type Attachment, isObject } from "../../protocol/content.js";
import { getErrorMessage, getToolErrorKind, PerdureError, ToolControlError } from "../../protocol/errors.js";
import type { ToolContext } from "../context.js";
import { type ResolvedTool, resolveTool } from "../resolved-tool.js";
import { toolResult } from "../tool.js";
import { toAttachmentOrNote } from "./attachment.js";
import { assertNoEngineOptions } from "./engine-options.js";
import { OpenAiInput } from "./openai-input.js";

interface OpenAiTool {
  name: string;
  description: string;
  parameters: unknown;
  strict?: boolean;
  timeoutMs?: number;
  timeoutBehavior?: "error_as_result" | "raise_exception";
  invoke(runContext: object, json: string, details: object): Promise<unknown>;
  needsApproval?(runContext: object, args: unknown, callId: string): Promise<boolean>;
  isEnabled?(runContext: object, agent: object): Promise<boolean>;
  inputGuardrails?: unknown[];
  outputGuardrails?: unknown[];
}

interface ResolvedOpenAiTool extends ResolvedTool {
  isEnabled: OpenAiTool["isEnabled"];
}

const BUILT_IN_TOOL_TYPES = ["hosted_tool", "computer", "shell", "apply_patch"];

/** The default `errorFunction` leaves no other trace of an exception. Earlier versions append the exception's text. */
const DEFAULT_ERROR_TEXT = "An error occurred while running the tool. Please try again.";
const DEFAULT_ERROR_FIX =
  "Declare the tool with Perdure's tool(), or set `errorFunction: null`: ToolError, RetryableError and FatalError then apply, and any other exception fails the run.";

/** In `@openai/agents`, an error that a tool rethrows ends the run, so it is treated as a crash. */
class RethrownToolError extends ToolControlError {
  readonly perdureIntent = "crash";
}

export const isOpenAiTool = (value: unknown): value is OpenAiTool =>
  isObject(value) && value.type === "function" && typeof value.invoke === "function";

/** A tool such as `webSearchTool()`, which only the package's own runner can send to a model. */
export const isOpenAiBuiltInTool = (value: unknown): value is { name: string } =>
  isObject(value) && BUILT_IN_TOOL_TYPES.includes(String(value.type));

/** Only a tool from `@openai/agents` can be disabled. */
export async function isToolEnabled(tool: ResolvedTool | ResolvedOpenAiTool, context: unknown): Promise<boolean> {
  return !("isEnabled" in tool) || (await tool.isEnabled?.({ context }, {})) !== false;
}

export async function fromOpenAi(tool: OpenAiTool): Promise<ResolvedOpenAiTool> {
  const { name, description } = tool;
  assertNoEngineOptions(name, "@openai/agents", tool);
  if (tool.inputGuardrails?.length || tool.outputGuardrails?.length) {
    throw new PerdureError(
      "invalid",
      `Tool "${name}" has guardrails, which only its own SDK runs. Move them to \`beforeTool\` and \`afterTool\`.`,
    );
  }
  const input = await OpenAiInput.create(tool);
  const resolvedTool = resolveTool({
    name,
    description,
    schema: input.schema,
    hasUniqueCallId: true,
    timeout: tool.timeoutBehavior === "raise_exception" ? undefined : tool.timeoutMs,
    approval: (args, { context, idempotencyKey }) =>
      input.needsApproval(args as object, (parsed) => tool.needsApproval?.({ context }, parsed, idempotencyKey)),
    run: (args, ctx) => invokeTool(tool, input, args as object, ctx),
  });
  return { ...resolvedTool, isEnabled: tool.isEnabled?.bind(tool) };
}

async function invokeTool(
  tool: OpenAiTool,
  input: OpenAiInput,
  args: object,
  { context, idempotencyKey, signal }: ToolContext,
): Promise<unknown> {
  const [json, details] = input.attach(args, (json) => ({
    signal,
    toolCall: { type: "function_call", callId: idempotencyKey, name: tool.name, arguments: json },
  }));
  // Created first, so it fires before the tool's own timer, which makes `invoke` return text while `execute` still runs.
  const timeoutSignal = tool.timeoutMs ? AbortSignal.timeout(Math.floor(tool.timeoutMs)) : undefined;
  const output = await tool.invoke({ context }, json, details).catch((error: unknown) => {
    throw signal.aborted || getToolErrorKind(error) ? error : new RethrownToolError(getErrorMessage(error));
  });
  timeoutSignal?.throwIfAborted();
  if (typeof output === "string" && output.startsWith(DEFAULT_ERROR_TEXT)) {
    const exceptionText = output.slice(DEFAULT_ERROR_TEXT.length).trim();
    const cause = exceptionText || "`execute` threw, and the default `errorFunction` discarded the exception.";
    throw new Error(`${cause} ${DEFAULT_ERROR_FIX}`);
  }
  return fromOpenAiOutput(output);
}

/** `@openai/agents` treats `{ type: "text" | "image" | "file" }`, alone or in an array, as content and not as data. */
function fromOpenAiOutput(output: unknown): unknown {
  const content = [output].flat().map(fromOpenAiBlock);
  return content.length > 0 && !content.includes(undefined) ? toolResult({ content }) : output;
}

function fromOpenAiBlock(part: unknown): string | Attachment | undefined {
  if (!isObject(part)) return undefined;
  if (part.type === "text") return typeof part.text === "string" ? part.text : undefined;
  const source = part.type === "image" || part.type === "file" ? part[part.type] : undefined;
  const { data, mediaType } = isObject(source)
    ? source
    : (/^data:(?<mediaType>[^,]+);base64,(?<data>.+)/s.exec(String(source))?.groups ?? {});
  return data && typeof mediaType === "string" ? toAttachmentOrNote(data as string | Uint8Array, mediaType) : undefined;
}
