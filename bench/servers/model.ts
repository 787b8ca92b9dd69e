// Serves the mock model over OpenAI's chat completions protocol, with or without streaming.
import type { IncomingMessage, ServerResponse } from "node:http";
import { json } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { recordTool } from "../workload/agent.js";
import { getNextReply, type Reply } from "../workload/mock-responses.js";
import { startHttpServer } from "./http.js";
import type { Server } from "./process.js";

interface ChatRequest {
  stream?: boolean;
  messages: { role: string; content: string }[];
}

export async function startModelServer(delayMs: number): Promise<Server> {
  const server = await startHttpServer((request, response) => {
    handleRequest(request, response, delayMs).catch((error: unknown) => response.writeHead(400).end(String(error)));
  });
  return { ...server, address: `${server.address}/v1` };
}

export async function handleRequest(
  request: IncomingMessage,
  response: ServerResponse,
  delayMs: number,
): Promise<void> {
  const { stream, messages } = (await json(request)) as ChatRequest;
  const getContents = (role: string): string[] =>
    messages.filter((message) => message.role === role).map((message) => message.content);
  const reply = getNextReply(getContents("user")[0] ?? "", getContents("tool"));
  await sleep(delayMs);

  const finish_reason = "text" in reply ? "stop" : "tool_calls";
  const body = JSON.stringify({
    id: "chatcmpl-bench",
    model: "mock",
    choices: [{ index: 0, [stream ? "delta" : "message"]: toMessage(reply), finish_reason }],
    usage: { prompt_tokens: 400, completion_tokens: 20, total_tokens: 420 },
  });
  response.writeHead(200, { "content-type": stream ? "text/event-stream" : "application/json" });
  response.end(stream ? `data: ${body}\n\ndata: [DONE]\n\n` : body);
}

function toMessage(reply: Reply): object {
  if ("text" in reply) return { role: "assistant", content: reply.text };
  const tool_calls = reply.calls.map(({ id, args }, index) => ({
    index,
    id,
    type: "function",
    function: { name: recordTool.name, arguments: JSON.stringify(args) },
  }));
  return { role: "assistant", tool_calls };
}
