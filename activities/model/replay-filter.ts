// Decides which reasoning, signatures and provider tool calls of earlier responses are sent back.
import type { Model } from "../../agent/model-list.js";
import { getProviderCapabilities } from "../../agent/provider-capabilities.js";
import type { AssistantMessage, ContextWindow } from "../../protocol/context-window.js";
import { isProviderToolPart, type Part } from "../../protocol/events.js";
import type { Omissions } from "./omissions.js";
import type { TurnConfig } from "./turn-config.js";

export interface PromptContext {
  model: Model;
  turnConfig: TurnConfig;
  window: ContextWindow;
  /** The two components of this request's `setting`. */
  digests: { prefix: string; model: string };
  omissions: Omissions;
}

export class ReplayFilter {
  /** The prompt must end with the paused response, for the provider to continue it. */
  readonly resumesPausedTurn: boolean = false;
  private readonly providerCallIds = new Set<string>();

  constructor(private readonly context: PromptContext) {
    const { messages } = context.window;
    if (!context.turnConfig.tools.some((tool) => tool.providerDefinition)) return;
    // A result can arrive a turn after its call, so a compaction or a new message can separate them. Providers reject
    // either half alone, except for a call that they are about to resume.
    const startedIds = new Set<string>();
    for (const message of messages) {
      if (message.role !== "assistant" || !this.acceptsProviderData(message)) continue;
      const isLast = message === messages.at(-1);
      for (const part of message.parts.filter(isProviderToolPart)) {
        const { providerId } = part;
        if (part.type === "provider-call") startedIds.add(providerId);
        const isReplayed =
          part.type === "provider-call" ? isLast : startedIds.has(providerId) && part.result !== undefined;
        if (isReplayed) this.providerCallIds.add(providerId);
        else this.providerCallIds.delete(providerId);
      }
      if (isLast && message.isPaused) this.resumesPausedTurn = true;
    }
  }

  /** A dropped part is `undefined`, because derived call ids depend on the indexes. */
  getParts(reply: AssistantMessage): (Part | undefined)[] {
    const { model, digests } = this.context;
    const keepsMeta = this.acceptsProviderData(reply);
    const isBoundToPrefix = getProviderCapabilities(model).reasoningScope === "prefix";
    const keepsReasoning = keepsMeta && (!isBoundToPrefix || reply.setting?.split(":")[0] === digests.prefix);
    const isDropped = (part: Part): boolean =>
      isProviderToolPart(part)
        ? !keepsMeta || !this.providerCallIds.has(part.providerId)
        : part.type === "reasoning" && !keepsReasoning;
    // The metadata of text holds its citations, which refer to results.
    const keepsTextMeta = !reply.parts.some((part) => part.type === "provider-result" && isDropped(part));
    return reply.parts.map((part) => {
      if (isDropped(part)) return undefined;
      return keepsMeta && (keepsTextMeta || part.type !== "text") ? part : { ...part, meta: undefined };
    });
  }

  private acceptsProviderData({ provider, setting, turn }: AssistantMessage): boolean {
    const { model, digests, omissions } = this.context;
    if (provider !== model.provider || omissions.has(turn)) return false;
    // A setting that 0.1.0 stored has no model digest.
    const modelDigest = setting?.split(":")[1] ?? digests.model;
    return modelDigest === digests.model || getProviderCapabilities(model).reasoningScope === "provider";
  }
}
