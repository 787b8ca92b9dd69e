// Anthropic's Messages API.
import { extractTexts, SIGNATURE, splitToolResults, toSystemMessages, type WireFormat } from "./wire-format.js";

export const anthropic: WireFormat = {
  closingEventCount: 2,
  parseRequest: (body) => ({
    tools: (body.tools ?? [])
      .filter((tool) => !tool.type)
      .map((tool) => ({ name: tool.name, schema: tool.input_schema })),
    messages: toSystemMessages(body.system).concat(
      body.messages.flatMap(({ role, content }) =>
        splitToolResults(
          role,
          content,
          (part) => part.type === "tool_use" && { id: part.id, name: part.name, args: part.input },
          (part) => part.type === "tool_result" && { toolCallId: part.tool_use_id, texts: extractTexts(part.content) },
        ),
      ),
    ),
  }),
  toStreamEvents({ text, calls = [], finish, rawFinish, reasoning, blocks = [] }) {
    const createBlockEvents = (index, content_block, ...deltas) => [
      { type: "content_block_start", index, content_block },
      ...deltas.map((delta) => ({ type: "content_block_delta", index, delta })),
      { type: "content_block_stop", index },
    ];
    const stop_reason = finish === "length" ? "max_tokens" : (finish ?? (calls.length > 0 ? "tool_use" : "end_turn"));
    return [
      { type: "message_start", message: { id: "msg", role: "assistant", usage: { input_tokens: 10 } } },
      ...(reasoning
        ? createBlockEvents(
            99,
            { type: "thinking", thinking: "" },
            { type: "thinking_delta", thinking: reasoning },
            { type: "signature_delta", signature: SIGNATURE },
          )
        : []),
      ...blocks.flatMap((block, index) =>
        "text" in block
          ? createBlockEvents(100 + index, { ...block, text: "" }, { type: "text_delta", text: block.text })
          : createBlockEvents(100 + index, block),
      ),
      ...(text ? createBlockEvents(0, { type: "text", text: "" }, { type: "text_delta", text }) : []),
      ...calls.flatMap(({ id = "", name, arguments: partial_json }, index) =>
        createBlockEvents(
          index + 1,
          { type: "tool_use", id, name, input: {} },
          { type: "input_json_delta", partial_json },
        ),
      ),
      { type: "message_delta", delta: { stop_reason: rawFinish ?? stop_reason }, usage: { output_tokens: 5 } },
      { type: "message_stop" },
    ];
  },
};
