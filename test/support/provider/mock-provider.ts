import type { IncomingHttpHeaders } from "node:http";
import { type MockServer, toEventStream } from "./mock-server.js";
import { findViolations } from "./request-validation.js";
import type { Completion, ParsedRequest } from "./wire-format.js";
import { type ProviderName, wireFormats } from "./wire-formats.js";

export interface RecordedRequest extends ParsedRequest {
  body: any;
  raw: string;
  headers: IncomingHttpHeaders;
  at: number;
}

export type Reply =
  | (Completion & {
      /** Stops before the stream is complete: by ending it cleanly, by resetting the socket, or with this event. */
      interrupt?: "end" | "reset" | object;
    })
  | { status: number; headers?: Record<string, string>; body?: object };

/** One reply per request, in order, or a function of the request. */
export type Replies = Reply[] | ((request: RecordedRequest) => Reply | Promise<Reply>);

/** Points a real provider package at a mock endpoint that returns 400 for any request the real API would reject. */
export function createMockProvider(mockServer: MockServer, provider: ProviderName, replies: Replies, modelId?: string) {
  const wireFormat = wireFormats[provider];
  const requests: RecordedRequest[] = [];
  const violations: string[] = [];

  async function getReply(raw: string, headers: IncomingHttpHeaders): Promise<Reply> {
    const body = JSON.parse(raw);
    const request = { ...wireFormat.parseRequest(body), body, raw, headers, at: Date.now() };
    const requestViolations = findViolations(provider, model.modelId, request);
    const requestIndex = requests.push(request) - 1;
    violations.push(...requestViolations);
    if (requestViolations.length > 0) throw new Error(requestViolations.join("; "));
    const reply = typeof replies === "function" ? await replies(request) : replies[requestIndex];
    if (!reply) throw new Error(`no reply for request ${requestIndex + 1}`);
    return reply;
  }

  const model = mockServer.createModel(
    provider,
    async (raw, response, { headers }) => {
      const reply = await getReply(raw, headers).catch(({ message }): Reply => ({ status: 400, body: { message } }));
      if ("status" in reply) {
        response.writeHead(reply.status, { "content-type": "application/json", ...reply.headers });
        return response.end(JSON.stringify(reply.body ?? { message: "Mock provider error." }));
      }
      const events = wireFormat.toStreamEvents(reply);
      if (reply.interrupt)
        events.splice(
          -wireFormat.closingEventCount,
          wireFormat.closingEventCount,
          ...(typeof reply.interrupt === "object" ? [reply.interrupt] : []),
        );
      response.writeHead(200, { "content-type": "text/event-stream" });
      response.write((wireFormat.encodeEvents ?? toEventStream)(events), () =>
        reply.interrupt === "reset" ? response.destroy() : response.end(),
      );
    },
    modelId,
  );
  return { model, requests, violations };
}
