// Bedrock's Converse API.
import { crc32 } from "node:zlib";
import { extractTexts, SIGNATURE, splitToolResults, toSystemMessages, type WireFormat } from "./wire-format.js";

export const bedrock: WireFormat = {
  closingEventCount: 2,
  parseRequest: (body) => ({
    tools: (body.toolConfig?.tools ?? []).map(({ toolSpec }) => ({
      name: toolSpec.name,
      schema: toolSpec.inputSchema.json,
    })),
    messages: toSystemMessages(body.system?.length ? body.system : undefined).concat(
      body.messages.flatMap(({ role, content }) =>
        splitToolResults(
          role,
          content.filter((block) => !block.cachePoint),
          ({ toolUse: call }) => call && { id: call.toolUseId, name: call.name, args: call.input },
          ({ toolResult: result }) => result && { toolCallId: result.toolUseId, texts: extractTexts(result.content) },
        ),
      ),
    ),
  }),
  toStreamEvents({ text, calls = [], finish, rawFinish, reasoning }) {
    const createBlockEvents = (contentBlockIndex: number, ...deltas: object[]) => [
      ...deltas.map((delta) => ({ contentBlockDelta: { contentBlockIndex, delta } })),
      { contentBlockStop: { contentBlockIndex } },
    ];
    const reasoningDeltas = [{ text: reasoning }, { signature: SIGNATURE }].map((reasoningContent) => ({
      reasoningContent,
    }));
    const stopReason = finish
      ? { length: "max_tokens", refusal: "content_filtered" }[finish]
      : calls.length > 0
        ? "tool_use"
        : "end_turn";
    return [
      ...(reasoning ? createBlockEvents(0, ...reasoningDeltas) : []),
      ...(text ? createBlockEvents(1, { text }) : []),
      ...calls.flatMap(({ id: toolUseId = "", name, arguments: input }, index) => [
        { contentBlockStart: { contentBlockIndex: index + 2, start: { toolUse: { toolUseId, name } } } },
        ...createBlockEvents(index + 2, { toolUse: { input } }),
      ]),
      { messageStop: { stopReason: rawFinish ?? stopReason } },
      { metadata: { usage: { inputTokens: 10, outputTokens: 5, totalTokens: 15 } } },
    ];
  },
  encodeEvents: (events) =>
    Buffer.concat(events.flatMap(Object.entries).map(([type, payload]) => encodeFrame(type, payload))),
};

/** One frame of AWS's binary event stream. */
function encodeFrame(eventType: string, payload: object): Buffer {
  const STRING_TYPE = 7;
  const headers = Buffer.concat(
    Object.entries({ ":message-type": "event", ":event-type": eventType }).flatMap(([name, value]) =>
      [[name.length], name, [STRING_TYPE, 0, value.length], value].map((field) => Buffer.from(field)),
    ),
  );
  const body = Buffer.from(JSON.stringify(payload));
  const toUint32 = (value: number) => Buffer.from(new Uint32Array([value]).buffer).swap32();
  const appendChecksum = (...fields: Buffer[]) => Buffer.concat([...fields, toUint32(crc32(Buffer.concat(fields)))]);
  return appendChecksum(
    appendChecksum(toUint32(16 + headers.length + body.length), toUint32(headers.length)),
    headers,
    body,
  );
}
