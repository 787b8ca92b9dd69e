// The gateway's wire format is the AI SDK's own call options and stream parts.
import { extractTexts, SIGNATURE, type WireFormat } from "./wire-format.js";

export const gateway: WireFormat = {
  closingEventCount: 1,
  parseRequest: (body) => ({
    tools: (body.tools ?? []).map((tool) => ({ name: tool.name, schema: tool.inputSchema })),
    messages: body.prompt.flatMap(({ role, content }) => {
      if (role === "system") return { role, texts: [content] };
      if (role === "tool")
        return content.map(({ toolCallId, output }) => ({ role, toolCallId, texts: extractTexts(output.value) }));
      const calls = content
        .filter((part) => part.type === "tool-call")
        .map((part) => ({ id: part.toolCallId, name: part.toolName, args: part.input }));
      return { role, texts: extractTexts(content), calls };
    }),
  }),
  toStreamEvents({ text, calls = [], finish, rawFinish, reasoning }) {
    const unified = finish === "refusal" ? "content-filter" : (finish ?? (calls.length > 0 ? "tool-calls" : "stop"));
    const providerMetadata = { anthropic: { signature: SIGNATURE } };
    return [
      ...(reasoning ? [{ type: "reasoning-delta", id: "0", delta: reasoning, providerMetadata }] : []),
      ...(text ? [{ type: "text-delta", id: "1", delta: text }] : []),
      ...calls.map(({ id, name, arguments: input }) => ({ type: "tool-call", toolCallId: id, toolName: name, input })),
      {
        type: "finish",
        finishReason: { unified: rawFinish ? "other" : unified, raw: rawFinish },
        usage: { inputTokens: { total: 10 }, outputTokens: { total: 5 } },
      },
    ];
  },
};
