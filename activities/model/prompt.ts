// Converts the context window to an AI SDK prompt that every provider accepts. Provider packages do not repair prompts.
import { getProviderCapabilities, type ProviderCapabilities } from "../../agent/provider-capabilities.js";
import { toLegalName } from "../../agent/resolved-tool.js";
import { type Attachment, type Content, isObject, type JsonObject } from "../../protocol/content.js";
import type { AssistantMessage } from "../../protocol/context-window.js";
import { isProviderToolPart, type Part, type ProviderToolPart } from "../../protocol/events.js";
import { parseJson } from "../../protocol/json.js";
import { TOOL_RESULT_MESSAGES } from "../../protocol/tool-result-messages.js";
import { type Block, toSupportedBlocks } from "./attachments.js";
import { applyAliases } from "./property-aliases.js";
import { omitTexts } from "./rejected-text.js";
import { type PromptContext, ReplayFilter } from "./replay-filter.js";
import { getToolDefinition } from "./tool-definitions.js";

export interface PromptMessage {
  role: "system" | "user" | "assistant" | "tool";
  content: string | object[];
  providerOptions?: object;
}

const ANY_MEDIA = /./;
const DERIVED_ID = /^pd[0-9a-z]{7}$/;

export function buildPrompt(context: PromptContext): PromptMessage[] {
  const { window, turnConfig, omissions } = context;
  const { system } = turnConfig;
  const writer = new PromptWriter(context);
  if (system) writer.prompt.push({ role: "system", content: system });
  for (const [index, message] of omitTexts(window.messages, omissions).entries()) {
    if (message.role === "assistant") writer.addAssistantMessage(message);
    // A user's files are sent unfiltered, so that the provider's error names an unsupported one. If the next message
    // is also the user's, that request failed, so filter them or the session could never continue.
    else writer.addUserMessage(message.content, window.messages[index + 1]?.role === "user" ? undefined : ANY_MEDIA);
  }
  const { prompt, capabilities } = writer;
  if (prompt.at(-1)?.role === "assistant" && !writer.replayFilter.resumesPausedTurn) writer.addUserMessage("Continue.");
  for (const message of [system ? prompt[0] : undefined, prompt.at(-1)])
    if (message && capabilities.cacheBreakpoint) message.providerOptions = capabilities.cacheBreakpoint;
  return prompt;
}

class PromptWriter {
  readonly prompt: PromptMessage[] = [];
  readonly capabilities: ProviderCapabilities;
  readonly replayFilter: ReplayFilter;
  private readonly providerToolNames: Set<string>;
  private readonly usedIds = new Set<string>();

  constructor(private readonly context: PromptContext) {
    this.capabilities = getProviderCapabilities(context.model);
    this.replayFilter = new ReplayFilter(context);
    this.providerToolNames = new Set(
      context.turnConfig.tools.flatMap((tool) => (tool.providerDefinition ? tool.name : [])),
    );
  }

  addUserMessage(content: Content, supportedMedia: RegExp = this.capabilities.supportedMedia): void {
    if (this.prompt.at(-1)?.role === "tool" && !this.capabilities.supportsUserAfterResults) {
      this.prompt.push({ role: "assistant", content: [{ type: "text", text: "I have the results." }] });
    }
    const blocks = toSupportedBlocks(content, supportedMedia, this.context.omissions);
    this.prompt.push({
      role: "user",
      content: blocks.map((block) => (typeof block === "string" ? toTextPart(block) : this.toFilePart(block))),
    });
  }

  addAssistantMessage(reply: AssistantMessage): void {
    const isSameProvider = reply.provider === this.context.model.provider;
    const [parts, results, deferred]: [object[], object[], Block[]] = [[], [], []];
    let hasContent = false;
    for (const [index, part] of this.replayFilter.getParts(reply).entries()) {
      if (!part) continue;
      const options = part.meta ? { providerOptions: part.meta } : {};
      if (part.type === "call") {
        const names = {
          toolCallId: this.getCallId(part, isSameProvider, reply.turn, index),
          toolName: toLegalName(part.name),
        };
        parts.push({ type: "tool-call", ...names, input: this.getInput(part), ...options });
        results.push({
          type: "tool-result",
          ...names,
          output: this.toToolOutput(reply.results[part.id], names.toolName, deferred),
        });
      } else if (isProviderToolPart(part)) parts.push({ ...toProviderToolPart(part), ...options });
      else if (part.type === "reasoning" || part.text.trim())
        parts.push({ type: part.type, text: part.text, ...options });
      else continue;
      hasContent ||= part.type !== "reasoning";
    }
    if (hasContent) this.prompt.push({ role: "assistant", content: parts });
    if (results.length > 0) this.prompt.push({ role: "tool", content: results });
    if (deferred.length > 0) this.addUserMessage(deferred);
  }

  private getInput({ name, args }: Part & { type: "call" }): JsonObject {
    if (!isObject(args)) return {};
    const { model, turnConfig } = this.context;
    const tool = turnConfig.tools.find((offered) => offered.name === name);
    const aliases = tool && getToolDefinition(tool, model).aliases;
    return aliases ? applyAliases(args, aliases) : args;
  }

  /** Returns the provider's own id if it is valid and unique, otherwise a deterministic one. */
  private getCallId(
    { providerId: id = "" }: Part & { type: "call" },
    isSameProvider: boolean,
    turn: number,
    index: number,
  ): string {
    const isUsable =
      isSameProvider && this.capabilities.callIdPattern.test(id) && !DERIVED_ID.test(id) && !this.usedIds.has(id);
    this.usedIds.add(id);
    return isUsable ? id : `pd${(turn * 36 ** 3 + index).toString(36).padStart(7, "0").slice(-7)}`;
  }

  /** Attachments that the provider does not accept in a tool result are added to `deferred`, for a user message after the results. */
  private toToolOutput(
    result: AssistantMessage["results"][string] | undefined,
    tool: string,
    deferred: Block[],
  ): object {
    const { status, content } = result ?? { status: "unknown", content: TOOL_RESULT_MESSAGES.lost };
    // A package converts the result of its provider's tool from a JSON value.
    const json =
      this.providerToolNames.has(tool) && status === "ok" && typeof content === "string" && parseJson(content);
    if (isObject(json)) return { type: "json", value: json };
    const blocks = toSupportedBlocks(content, this.capabilities.supportedMedia, this.context.omissions);
    const attachments = blocks.filter((block) => typeof block !== "string");
    if (attachments.length > 0 && status === "ok" && this.capabilities.supportsImagesInResults) {
      return {
        type: "content",
        value: blocks.map((block) => (typeof block === "string" ? toTextPart(block) : this.toResultFilePart(block))),
      };
    }
    if (attachments.length > 0) deferred.push(`Attached by the tool ${tool}:`, ...attachments);
    const texts = blocks.map((block) =>
      typeof block === "string" ? block : `[The ${block.type} follows the results.]`,
    );
    return { type: status === "ok" ? "text" : "error-text", value: texts.join("\n") || TOOL_RESULT_MESSAGES.empty };
  }

  private toFilePart({ data, mediaType, filename }: Attachment): object {
    return {
      type: "file",
      mediaType,
      filename,
      data: this.context.model.specificationVersion === "v3" ? data : { type: "data", data },
    };
  }

  private toResultFilePart(attachment: Attachment): object {
    return this.context.model.specificationVersion === "v3"
      ? { ...attachment, type: `${attachment.type}-data` }
      : this.toFilePart(attachment);
  }
}

const toTextPart = (text: string): object => ({ type: "text", text });

function toProviderToolPart(part: ProviderToolPart): object {
  const names = { toolCallId: part.providerId, toolName: part.name };
  return part.type === "provider-call"
    ? { type: "tool-call", ...names, input: part.args, providerExecuted: true }
    : { type: "tool-result", ...names, output: { type: part.isError ? "error-json" : "json", value: part.result } };
}
