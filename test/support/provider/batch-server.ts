import { once } from "node:events";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { text } from "node:stream/consumers";
import { createAnthropic } from "@ai-sdk/anthropic";
import { createGoogleGenerativeAI } from "@ai-sdk/google";
import { createOpenAI } from "@ai-sdk/openai";
import { type BatchResult, batchFormats, type StoredBatch } from "./batch-formats.js";
import { toEventStream } from "./mock-server.js";
import { findViolations } from "./request-validation.js";
import type { Completion, ParsedRequest } from "./wire-format.js";
import { wireFormats } from "./wire-formats.js";

const providers = {
  "openai-responses": [createOpenAI, "gpt-5"],
  anthropic: [createAnthropic, "claude-sonnet-4-5"],
  google: [createGoogleGenerativeAI, "gemini-3-pro-preview"],
} as const;

export type BatchProviderName = keyof typeof providers;

/** "disconnect" stores the batch and drops the connection, "lose" only drops it, and a number is an error status. */
type SubmissionFault = "disconnect" | "lose" | number;

export interface BatchServerOptions {
  /** The response to a request, direct or in a batch. Each reports 10 input tokens and 5 output tokens. */
  reply(request: ParsedRequest): Completion;
  /** Replaces the result of a request in a batch. */
  getBatchResult?(request: ParsedRequest): BatchResult | undefined;
  modelId?: string;
  /** If set, a batch stays pending until it is cancelled, or passed to `endBatch`. */
  isManual?: boolean;
  /** Awaited before a submission is stored and answered. */
  onSubmit?(attempt: number): Promise<SubmissionFault | undefined> | SubmissionFault | undefined;
}

/** Serves one provider's direct and batch APIs on 127.0.0.1. `entry` is a model entry from its real package. */
export async function startBatchServer(provider: BatchProviderName, options: BatchServerOptions) {
  const [format, wireFormat, [createProvider, defaultModelId]] = [
    batchFormats[provider],
    wireFormats[provider],
    providers[provider],
  ];
  const { modelId = defaultModelId } = options;
  const batches: StoredBatch[] = [];
  const directBodies: any[] = [];
  const violations: string[] = [];
  const files: any[][] = [];
  let submissionCount = 0;

  function parseRequest(body: any): ParsedRequest {
    const request = wireFormat.parseRequest(body);
    violations.push(...findViolations(provider, modelId, { ...request, body, raw: JSON.stringify(body) }));
    return request;
  }

  /** The results are in reverse order. */
  function endBatch(batch: StoredBatch, unfinished?: BatchResult): void {
    batch.results ??= new Map(
      batch.requests.toReversed().map(({ id, body }) => {
        const request = parseRequest(body);
        return [id, options.getBatchResult?.(request) ?? unfinished ?? options.reply(request)];
      }),
    );
  }

  function addBatch(requests: StoredBatch["requests"]): StoredBatch {
    const batch = { id: `batch-${batches.length}`, createdAt: Date.now(), requests };
    batches.push(batch);
    if (!options.isManual) endBatch(batch);
    return batch;
  }

  async function submitBatch(body: string, response: ServerResponse): Promise<unknown> {
    const fault = await options.onSubmit?.(++submissionCount);
    if (typeof fault === "number") return sendJson(response, { error: { message: "Refused." } }, fault);
    if (fault === "lose") return response.destroy();
    const batch = addBatch(format.parseRequests(JSON.parse(body), (id) => files[Number(id)]));
    return fault ? response.destroy() : sendJson(response, format.formatBatch(batch, baseURL));
  }

  async function handleRequest(request: IncomingMessage, response: ServerResponse): Promise<unknown> {
    const [path, body] = [request.url!.split("?")[0], await text(request)];
    const batch = batches[Number(/batch-(\d+)/.exec(path)?.[1])];
    if (path.endsWith("/files")) {
      const lines = body.split("\n").filter((line) => line.startsWith("{"));
      return sendJson(response, { id: String(files.push(lines.map((line) => JSON.parse(line))) - 1) });
    }
    if (path.endsWith("/content"))
      return response.end([...batch.results!].map((entry) => JSON.stringify(format.formatResult(...entry))).join("\n"));
    if (path.endsWith("cancel") && !batch.results) {
      batch.isCancelled = true;
      endBatch(batch, "cancelled");
    }
    if (batch) return sendJson(response, format.formatBatch(batch, baseURL));
    if (request.method === "GET") {
      const listed = batches.toReversed().map((stored) => format.formatBatch(stored, baseURL));
      return sendJson(response, { [format.listField]: listed, has_more: false });
    }
    if (/(batches|batchGenerateContent)$/.test(path)) return submitBatch(body, response);
    directBodies.push(JSON.parse(body));
    response.writeHead(200, { "content-type": "text/event-stream" });
    return response.end(toEventStream(wireFormat.toStreamEvents(options.reply(parseRequest(JSON.parse(body))))));
  }

  const server = createServer(handleRequest);
  await once(server.listen(0, "127.0.0.1"), "listening");
  const baseURL = `http://127.0.0.1:${(server.address() as AddressInfo).port}/v1`;
  const sdk = createProvider({ baseURL, apiKey: "test" });
  return {
    entry: { model: sdk(modelId), batchApi: sdk.experimental_batch() },
    ...{ baseURL, batches, directBodies, violations, addBatch, endBatch },
    [Symbol.dispose]() {
      server.closeAllConnections();
      server.close();
    },
  };
}

function sendJson(response: ServerResponse, body: object, status = 200): void {
  response.writeHead(status, { "content-type": "application/json" }).end(JSON.stringify(body));
}
