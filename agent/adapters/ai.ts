// The adapter for tools from `ai`. They are detected by shape, so that package is not a dependency.
import { isObject } from "../../protocol/content.js";
import { getErrorMessage, getErrorName, PerdureError } from "../../protocol/errors.js";
import type { Awaitable, ToolContext } from "../context.js";
import { fromJsonSchema } from "../json-schema.js";
import { type ResolvedTool, resolveTool } from "../resolved-tool.js";
import { ANY_OBJECT_SCHEMA, fromStandardSchema, isStandardSchema, type Schema } from "../schema.js";
import { type ToolResult, toolResult } from "../tool.js";
import { getWaitRequest } from "../wait.js";
import { toAttachmentOrNote } from "./attachment.js";
import { assertNoEngineOptions } from "./engine-options.js";

interface AiTool {
  type?: string;
  /** `id`, `args` and `isProviderExecuted` are set if `type` is "provider". */
  id?: string;
  args?: Record<string, unknown>;
  isProviderExecuted?: boolean;
  description?: unknown;
  inputSchema: unknown;
  replay?: "never" | "safe";
  needsApproval?: boolean | ((args: unknown, options: object) => Awaitable<boolean>);
  execute?(args: unknown, options: object): unknown;
  toModelOutput?(options: { toolCallId: string; input: unknown; output: unknown }): Awaitable<AiOutput>;
}

interface AiOutput {
  type: string;
  value?: unknown;
  reason?: string;
}

/** `execute` has returned, so the call is not in doubt. Not an error result, after which the model would repeat the call. */
const WITHHELD_RESULT = toolResult({
  content: "The tool ran, but its result was withheld because it could not be formatted. Do not repeat the call.",
});

export const isAiTool = (value: unknown): value is AiTool => isObject(value) && "inputSchema" in value;

export async function fromAi(name: string, tool: AiTool): Promise<ResolvedTool> {
  const { needsApproval, id = "", args = {} } = tool;
  // AI SDK 6 has no `isProviderExecuted`.
  const providerDefinition =
    tool.type === "provider" ? { id, args, isProviderExecuted: tool.isProviderExecuted ?? !tool.execute } : undefined;
  if (providerDefinition?.isProviderExecuted) assertNoWorkerOptions(name, tool);
  // In a provider's `args`, `timeout` may be the provider's own option.
  assertNoEngineOptions(name, "ai", { ...args, timeout: undefined, ...tool });
  if (providerDefinition?.isProviderExecuted) return fromProviderExecuted(name, providerDefinition);
  if (!tool.execute)
    throw new PerdureError("invalid", `Tool "${name}" has no \`execute\`, so the engine cannot run it. Give it one.`);
  if (typeof tool.description === "function") {
    throw new PerdureError(
      "invalid",
      `Tool "${name}" computes its description, which would defeat prompt caches. Make it a string.`,
    );
  }
  // The AI SDK's docs tell authors to use `toolCallId` as an idempotency key, so it must be unique across runs.
  const buildExecuteOptions = ({ idempotencyKey, signal, context }: ToolContext): object => ({
    toolCallId: idempotencyKey,
    messages: [],
    abortSignal: signal,
    context,
    experimental_context: context,
  });
  return resolveTool({
    name,
    description: String(tool.description ?? ""),
    schema: await fromAiSchema(tool.inputSchema, `The input of tool "${name}"`),
    providerDefinition,
    hasUniqueCallId: true,
    effect: tool.replay === "safe" ? "idempotent" : "write",
    approval:
      typeof needsApproval === "function"
        ? (args, ctx) => needsApproval(args, buildExecuteOptions(ctx))
        : needsApproval,
    async run(input, ctx) {
      const output = await readLastValue(await tool.execute?.(input, buildExecuteOptions(ctx)), ctx);
      // `toModelOutput` would turn a wait into a result, and the call would continue without waiting.
      if (!tool.toModelOutput || getWaitRequest(output)) return output;
      try {
        return fromAiOutput(await tool.toModelOutput({ toolCallId: ctx.idempotencyKey, input, output }));
      } catch (error) {
        // The exception's message may quote the output that `toModelOutput` was meant to hide.
        console.error(`\`toModelOutput\` of tool "${name}" failed with ${getErrorName(error)} in run ${ctx.runId}.`);
        return WITHHELD_RESULT;
      }
    },
  });
}

function assertNoWorkerOptions(name: string, tool: AiTool): void {
  // A provider's factory moves the options that it does not know into `args`.
  const options: Record<string, unknown> = { ...tool, ...tool.args };
  const unsupportedOption = ["approval", "needsApproval", "requireApproval", "execute", "toModelOutput"].find(
    (option) => options[option] && options[option] !== "never",
  );
  if (unsupportedOption) {
    throw new PerdureError(
      "invalid",
      `Tool "${name}" has \`${unsupportedOption}\`, but its provider executes it during the model request, where the engine cannot apply that. Remove \`${unsupportedOption}\`, or declare a tool of your own with tool().`,
    );
  }
}

function fromProviderExecuted(name: string, providerDefinition: ResolvedTool["providerDefinition"]): ResolvedTool {
  return resolveTool({
    name,
    providerDefinition,
    effect: "read",
    schema: ANY_OBJECT_SCHEMA,
    // Reached only if a provider returns the call without executing it.
    run: () =>
      toolResult({ content: "Only the model's provider can execute this tool, so nothing ran.", isError: true }),
  });
}

async function fromAiSchema(inputSchema: unknown, label: string): Promise<Schema> {
  if (isStandardSchema(inputSchema)) return fromStandardSchema(inputSchema, label);
  type ValidationResult = { success: true; value: unknown } | { success: false; error: unknown };
  const aiSdkSchema: { jsonSchema: unknown; validate?(value: unknown): Awaitable<ValidationResult> } =
    typeof inputSchema === "function" ? inputSchema() : inputSchema;
  const schema = await fromJsonSchema(await aiSdkSchema.jsonSchema, label);
  return {
    json: schema.json,
    async parse(value) {
      const validation = await aiSdkSchema.validate?.(value);
      if (!validation) return schema.parse(value);
      return validation.success ? { value: validation.value } : { problem: getErrorMessage(validation.error) };
    },
  };
}

/** Returns an async iterable's last value, and reports the earlier ones as progress. Returns any other `output` unchanged. */
async function readLastValue(output: unknown, ctx: ToolContext): Promise<unknown> {
  if (!isObject(output) || !(Symbol.asyncIterator in output)) return output;
  let lastValue: unknown;
  for await (const value of output as unknown as AsyncIterable<unknown>) {
    // Reported one value late, because subscribers must not see the result before `afterTool` has processed it.
    if (lastValue !== undefined) ctx.progress(lastValue);
    lastValue = value;
  }
  return lastValue;
}

function fromAiOutput({ type, value, reason }: AiOutput): ToolResult {
  if (type !== "content") return toolResult({ content: value ?? reason, isError: type !== "text" && type !== "json" });
  const parts = value as {
    text?: string;
    mediaType?: string;
    data?: string | Uint8Array | { data?: string | Uint8Array; text?: string };
  }[];
  const content = parts.map(({ text, mediaType, data }) => {
    const source = typeof data === "string" || data instanceof Uint8Array ? { data } : data;
    return source?.data && mediaType
      ? toAttachmentOrNote(source.data, mediaType)
      : (text ?? source?.text ?? "[An attachment that is not inline was left out.]");
  });
  return toolResult({ content });
}
