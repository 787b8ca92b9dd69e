// OpenAI's two APIs. Mistral and compatible hosts serve the chat format too.
import { extractTexts, type Message, normalizeRole, SIGNATURE, type WireFormat } from "./wire-format.js";

const CHAT_USAGE = { prompt_tokens: 10, completion_tokens: 5, total_tokens: 15 };

const createChatFormat = (toReasoningDelta: (reasoning: string) => object): WireFormat => ({
  closingEventCount: 1,
  parseRequest: (body) => ({
    tools: (body.tools ?? []).map(({ function: tool }) => ({ name: tool.name, schema: tool.parameters })),
    messages: body.messages.map(({ role, content, tool_calls, tool_call_id }) => ({
      role: normalizeRole(role),
      texts: tool_calls && !content ? [] : extractTexts(content),
      calls: tool_calls?.map(({ id, function: call }) => ({ id, name: call.name, args: JSON.parse(call.arguments) })),
      toolCallId: tool_call_id,
    })),
  }),
  toStreamEvents({ text, calls = [], finish, rawFinish, reasoning, usage = CHAT_USAGE }) {
    const createChunk = (delta, finish_reason: string | null = null) => ({
      choices: [{ index: 0, delta, finish_reason }],
    });
    const extra_content = reasoning && { google: { thought_signature: SIGNATURE } };
    const reason = finish === "refusal" ? "content_filter" : (finish ?? (calls.length > 0 ? "tool_calls" : "stop"));
    return [
      ...(reasoning ? [createChunk(toReasoningDelta(reasoning))] : []),
      createChunk({ role: "assistant", content: text ?? "" }),
      ...calls.map(({ id, ...call }, index) =>
        createChunk({ tool_calls: [{ index, id, type: "function", function: call, extra_content }] }),
      ),
      { ...createChunk({}, rawFinish ?? reason), usage },
    ];
  },
});

export const chat = createChatFormat((reasoning_content) => ({ reasoning_content }));
export const mistral = createChatFormat((text) => ({
  content: [{ type: "thinking", thinking: [{ type: "text", text }] }],
}));

export const responses: WireFormat = {
  closingEventCount: 1,
  parseRequest(body) {
    const messages: Message[] = [];
    for (const { type, role, content, call_id: id, name, arguments: args, output } of body.input) {
      if (type === "reasoning" || type === "web_search_call") continue;
      if (type === "function_call_output") messages.push({ role: "tool", toolCallId: id, texts: extractTexts(output) });
      else if (type !== "function_call")
        messages.push({ role: normalizeRole(role), texts: extractTexts(content), calls: [] });
      else {
        if (messages.at(-1)?.role !== "assistant") messages.push({ role: "assistant", calls: [] });
        messages.at(-1)!.calls!.push({ id, name, args: JSON.parse(args) });
      }
    }
    return {
      messages,
      tools: (body.tools ?? [])
        .filter((tool) => tool.type === "function")
        .map((tool) => ({ name: tool.name, schema: tool.parameters })),
    };
  },
  toStreamEvents({ text, calls = [], finish, rawFinish, reasoning, blocks = [] }) {
    const createItemEvents = (output_index, item, ...deltas) => [
      { type: "response.output_item.added", output_index, item },
      ...deltas,
      { type: "response.output_item.done", output_index, item: { status: "completed", ...item } },
    ];
    const delta = { type: "response.output_text.delta", item_id: "msg", output_index: 0, delta: text };
    const reason = rawFinish ?? (finish && (finish === "length" ? "max_output_tokens" : "content_filter"));
    const items = reasoning ? [{ type: "reasoning", id: "rs_1", encrypted_content: SIGNATURE }, ...blocks] : blocks;
    return [
      { type: "response.created", response: { id: "resp", created_at: 1, model: "model" } },
      ...items.flatMap((item, index) => createItemEvents(100 + index, item)),
      ...(text ? createItemEvents(0, { type: "message", id: "msg" }, delta) : []),
      ...calls.flatMap(({ id = "", ...call }, index) =>
        createItemEvents(index + 1, { type: "function_call", id: `fc_${index}`, call_id: id, ...call }),
      ),
      {
        type: reason ? "response.incomplete" : "response.completed",
        response: { incomplete_details: reason && { reason }, usage: { input_tokens: 10, output_tokens: 5 } },
      },
    ];
  },
};
