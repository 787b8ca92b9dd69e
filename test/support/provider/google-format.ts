// The Gemini API.
import { SIGNATURE, splitToolResults, toSystemMessages, type WireFormat } from "./wire-format.js";

export const google: WireFormat = {
  closingEventCount: 1,
  parseRequest: (body) => ({
    tools: (body.tools?.[0].functionDeclarations ?? []).map((tool) => ({
      name: tool.name,
      schema: tool.parametersJsonSchema,
    })),
    messages: toSystemMessages(body.systemInstruction?.parts).concat(
      body.contents.flatMap(({ role, parts }) =>
        splitToolResults(
          role,
          parts,
          (part) => part.functionCall,
          ({ functionResponse: result }) =>
            result && { toolCallId: result.id, texts: [result.response.content ?? result.response.error] },
        ),
      ),
    ),
  }),
  toStreamEvents({ text, calls = [], finish, rawFinish, reasoning }) {
    // Gemini sends arguments as a value, so text that is not JSON can only arrive as a string.
    const tryParseJson = (args) => {
      try {
        return JSON.parse(args, (_key, value, { source }) =>
          typeof value === "number" ? JSON.rawJSON(source) : value,
        );
      } catch {
        return args;
      }
    };
    const parts = [
      ...(reasoning ? [{ text: reasoning, thought: true }] : []),
      ...(text ? [{ text }] : []),
      ...calls.map(({ id, name, arguments: args }) => ({
        functionCall: { id, name, args: tryParseJson(args) },
        thoughtSignature: reasoning && SIGNATURE,
      })),
    ];
    const finishReason = rawFinish ?? { length: "MAX_TOKENS", refusal: "SAFETY", stop: "STOP" }[finish ?? "stop"];
    return [
      { candidates: [{ content: { role: "model", parts } }] },
      { candidates: [{ finishReason }], usageMetadata: { promptTokenCount: 10, candidatesTokenCount: 5 } },
    ];
  },
};

/** Vertex has no call ids, and pairs calls with results by their order. */
export const vertex: WireFormat = {
  ...google,
  parseRequest(body) {
    const request = google.parseRequest(body);
    const calls = request.messages.flatMap((message) => message.calls ?? []);
    const results = request.messages.filter((message) => message.role === "tool");
    for (const [index, call] of calls.entries()) call.id = `${index}`;
    for (const [index, result] of results.entries()) result.toolCallId = `${index}`;
    return request;
  },
};
