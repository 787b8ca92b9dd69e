// What the wire formats have in common.

export interface Message {
  role: "system" | "user" | "assistant" | "tool";
  texts?: string[];
  calls?: { id?: string; name: string; args: unknown }[];
  /** Set on a tool message, which contains exactly one result. */
  toolCallId?: string;
}

export interface ParsedRequest {
  messages: Message[];
  tools: { name: string; schema: any }[];
}

export interface Completion {
  text?: string;
  /** `arguments` is sent verbatim, even if malformed. */
  calls?: { id?: string; name: string; arguments: string }[];
  finish?: "length" | "refusal";
  /** The provider's own finish reason, which overrides `finish`. */
  rawFinish?: string;
  /** Signed with `SIGNATURE` in the formats that have signatures. */
  reasoning?: string;
  /** Complete content blocks before the text, in Anthropic's format or that of OpenAI's Responses API. */
  blocks?: object[];
  /** In the chat format: the usage to report instead of the default, or `null` for none. */
  usage?: object | null;
}

export interface WireFormat {
  parseRequest(body: any): ParsedRequest;
  /** Returns the stream's events. The last `closingEventCount` of them mark the stream as complete. */
  toStreamEvents(completion: Completion): object[];
  closingEventCount: number;
  /** Frames the events. The default is server-sent events. */
  encodeEvents?(events: object[]): Buffer;
}

export const SIGNATURE = "c2lnbmF0dXJl";

const toParts = (content) => (typeof content === "string" ? [{ text: content }] : (content ?? []));
export const extractTexts = (content) => toParts(content).flatMap((part) => part.text ?? []);
export const toSystemMessages = (content): Message[] =>
  content ? [{ role: "system", texts: extractTexts(content) }] : [];
export const normalizeRole = (role) => ({ developer: "system", model: "assistant" })[role] ?? role;

/** Anthropic, Bedrock and Gemini put tool results at the start of a user message. Splits them into separate tool messages. */
export function splitToolResults(role, parts, parseCall, parseResult): Message[] {
  const isResult = (part) => Boolean(parseResult(part));
  const firstNonResultIndex = parts.findIndex((part) => !isResult(part));
  const otherParts = parts.filter((part) => !isResult(part));
  const message = {
    role: normalizeRole(role),
    texts: extractTexts(otherParts),
    calls: otherParts.flatMap((part) => parseCall(part) || []),
  };
  const results = parts.filter(isResult).map((part) => ({ role: "tool", ...parseResult(part) }));
  return firstNonResultIndex < 0 && parts.length > 0 ? results : results.toSpliced(firstNonResultIndex, 0, message);
}
