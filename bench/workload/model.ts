import type {
  LanguageModelV4,
  LanguageModelV4FinishReason,
  LanguageModelV4Prompt,
  LanguageModelV4StreamPart,
  LanguageModelV4Text,
  LanguageModelV4ToolCall,
  LanguageModelV4Usage,
} from "@ai-sdk/provider";
import { recordTool } from "./agent.js";
import { getNextReply } from "./mock-responses.js";

type Content = LanguageModelV4Text | LanguageModelV4ToolCall;

interface ModelResponse {
  content: Content[];
  finishReason: LanguageModelV4FinishReason;
  usage: LanguageModelV4Usage;
}

/** Returns an OpenAI model for the loopback server at `baseURL`, or else an in-process mock with no delay. */
export async function createModel(baseURL: string | undefined): Promise<LanguageModelV4> {
  if (!baseURL) return instantModel;
  const { createOpenAI } = await import("@ai-sdk/openai");
  return createOpenAI({ baseURL, apiKey: "unused" }).chat("mock");
}

const instantModel: LanguageModelV4 = {
  specificationVersion: "v4",
  provider: "bench",
  modelId: "mock",
  supportedUrls: {},
  doGenerate: async ({ prompt }) => ({ ...generateResponse(prompt), warnings: [] }),
  doStream: async ({ prompt }) => ({ stream: toStream(generateResponse(prompt)) }),
};

function generateResponse(prompt: LanguageModelV4Prompt): ModelResponse {
  const firstUserPart = prompt.find((message) => message.role === "user")?.content[0];
  const results = prompt
    .flatMap((message) => (message.role === "tool" ? message.content : []))
    .map((part) => (part.type === "tool-result" && part.output.type === "text" ? part.output.value : "not text"));
  const reply = getNextReply(firstUserPart?.type === "text" ? firstUserPart.text : "", results);
  const inputTokenCount = 80 + Math.ceil(results.reduce((sum, result) => sum + result.length, 0) / 4);
  const usage: LanguageModelV4Usage = {
    inputTokens: { total: inputTokenCount, noCache: inputTokenCount, cacheRead: 0, cacheWrite: 0 },
    outputTokens: { total: 20, text: 20, reasoning: 0 },
  };
  if ("text" in reply) {
    return { content: [{ type: "text", text: reply.text }], finishReason: { unified: "stop", raw: "stop" }, usage };
  }
  const content = reply.calls.map(
    ({ id, args }): Content => ({
      type: "tool-call",
      toolCallId: id,
      toolName: recordTool.name,
      input: JSON.stringify(args),
    }),
  );
  return { content, finishReason: { unified: "tool-calls", raw: "tool_calls" }, usage };
}

function toStream({ content, finishReason, usage }: ModelResponse): ReadableStream<LanguageModelV4StreamPart> {
  return new ReadableStream({
    start(stream): void {
      stream.enqueue({ type: "stream-start", warnings: [] });
      for (const part of content) {
        if (part.type === "tool-call") {
          stream.enqueue(part);
        } else {
          stream.enqueue({ type: "text-start", id: "answer" });
          stream.enqueue({ type: "text-delta", id: "answer", delta: part.text });
          stream.enqueue({ type: "text-end", id: "answer" });
        }
      }
      stream.enqueue({ type: "finish", finishReason, usage });
      stream.close();
    },
  });
}
