import type { LanguageModelV3StreamPart, SharedV4Warning } from "@ai-sdk/provider";
import { type JsonObject, truncateWithEllipsis } from "../../protocol/content.js";
import { extractText, isProviderToolPart, type Part, type Source } from "../../protocol/events.js";
import { parseJson, toJson } from "../../protocol/json.js";
import { limits } from "../../protocol/limits.js";
import { ModelCallError } from "./failures.js";
import { formatWarning, isDroppedToolWarning } from "./warnings.js";

export interface RawCall extends Pick<Part, "meta"> {
  type: "call";
  providerId: string;
  name: string;
  input: string;
  /** Not set if the provider started the call and abandoned it. */
  isComplete?: true;
}

export type RawPart = Exclude<Part, { type: "call" }> | RawCall;

/** Accumulates stream events into response parts. */
export class ResponseBuilder {
  readonly parts: RawPart[] = [];
  readonly warnings: string[] = [];
  /** By URL or title, because a source is repeated for each citation. */
  readonly sources = new Map<string, Source>();
  private readonly partsByKey = new Map<string, RawPart>();
  private readonly unfinishedCalls = new Set<RawCall>();

  get text(): string {
    return extractText(this.parts);
  }

  addEvent(event: LanguageModelV3StreamPart): void {
    if (event.type === "stream-start") this.addWarnings(event.warnings ?? []);
    if (event.type === "source") this.addSource(event);
    if (event.type === "tool-approval-request")
      throw new ModelCallError(
        "permanent",
        "A provider tool asked for approval, which the engine cannot give. Turn off that tool's approval at the provider, or connect to its server with mcp().",
      );
    const part = this.resolvePart(event);
    if (!part) return;
    if ("delta" in event) {
      if (part.type === "call") part.input += event.delta;
      else if ("text" in part) part.text += event.delta;
    }
    // A signature can arrive with any event of its part.
    const meta = "providerMetadata" in event ? (event.providerMetadata ?? {}) : {};
    for (const [key, values] of Object.entries(meta))
      part.meta = { ...part.meta, [key]: { ...part.meta?.[key], ...(toJson(values) as JsonObject) } };
  }

  private addWarnings(warnings: SharedV4Warning[]): void {
    // The model would answer as if the agent had no such tool.
    const droppedTool = warnings.find(isDroppedToolWarning);
    if (droppedTool)
      throw new ModelCallError(
        "permanent",
        `The provider's package dropped a tool from the request (${formatWarning(droppedTool)}), so the response was not used. Use a model and a package version that support these tools together, or narrow them with \`tools\` or \`activeTools\`.`,
      );
    this.warnings.push(...warnings.map(formatWarning));
  }

  private addSource(event: LanguageModelV3StreamPart & { type: "source" }): void {
    const url = event.sourceType === "url" ? truncateWithEllipsis(event.url, limits.sources.length) : undefined;
    const title = event.title ? truncateWithEllipsis(event.title, limits.sources.length) : undefined;
    if (this.sources.size < limits.sources.count) this.sources.getOrInsert(url ?? title ?? "", { url, title });
  }

  private resolvePart(event: LanguageModelV3StreamPart): RawPart | undefined {
    if (event.type === "tool-result") {
      const { toolCallId: providerId, toolName: name, result, isError, preliminary } = event;
      if (preliminary) return undefined;
      return this.appendPart({ type: "provider-result", providerId, name, result: toJson(result), isError });
    }
    if ("providerExecuted" in event && event.providerExecuted) {
      if (event.type !== "tool-call") return undefined;
      const { toolCallId: providerId, toolName: name, input } = event;
      return this.appendPart({ type: "provider-call", providerId, name, args: toJson(parseJson(input) ?? {}) });
    }
    if (event.type === "tool-call") {
      // Ids may be blank or repeated, so each `tool-call` event completes at most one started call.
      const startedCall = [...this.unfinishedCalls].find((call) => call.providerId === event.toolCallId);
      const call =
        startedCall ?? this.appendPart<RawCall>({ type: "call", providerId: event.toolCallId, name: "", input: "" });
      this.unfinishedCalls.delete(call);
      return Object.assign(call, { name: event.toolName ?? "", input: event.input, isComplete: true as const });
    }
    const kind = /^(text|reasoning|tool-input)-(start|delta|end)$/.exec(event.type)?.[1];
    if (!kind || !("id" in event)) return undefined;
    const key = `${kind} ${event.id}`;
    // Gemini's package keeps one text block open across a provider's tool call.
    const lastPart = this.parts.at(-1);
    if (event.type === "text-delta" && lastPart && isProviderToolPart(lastPart)) this.partsByKey.delete(key);
    if (event.type === "tool-input-start") {
      const call = this.appendPart<RawCall>({ type: "call", providerId: event.id, name: event.toolName, input: "" });
      this.unfinishedCalls.add(call);
      this.partsByKey.set(key, call);
    } else if (kind !== "tool-input" && (event.type.endsWith("-start") || !this.partsByKey.has(key))) {
      this.partsByKey.set(key, this.appendPart({ type: kind as "text" | "reasoning", text: "" }));
    }
    const part = this.partsByKey.get(key);
    return part?.type === "call" && !this.unfinishedCalls.has(part) ? undefined : part;
  }

  private appendPart<P extends RawPart>(part: P): P {
    this.parts.push(part);
    return part;
  }
}
