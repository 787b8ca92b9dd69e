// Each provider's batch API on the wire.
import { type Completion, SIGNATURE } from "./wire-format.js";

export type BatchResult = Completion | "failed" | "expired" | "cancelled";

export interface StoredBatch {
  id: string;
  createdAt: number;
  requests: { id: string; body: any }[];
  /** By request id. Set once the batch has ended. */
  results?: Map<string, BatchResult>;
  isCancelled?: boolean;
}

interface BatchFormat {
  parseRequests(body: any, readFile: (id: string) => any[]): StoredBatch["requests"];
  formatBatch(batch: StoredBatch, baseURL: string): object;
  formatResult(id: string, result: BatchResult): object;
  listField: string;
}

const openai: BatchFormat = {
  listField: "data",
  parseRequests: (body, readFile) => readFile(body.input_file_id).map(({ custom_id: id, body }) => ({ id, body })),
  formatBatch: ({ id, createdAt, requests, results, isCancelled }) => ({
    id,
    status: results ? (isCancelled ? "cancelled" : "completed") : "in_progress",
    created_at: Math.floor(createdAt / 1000),
    output_file_id: results && id,
    request_counts: { total: requests.length, completed: results?.size ?? 0, failed: 0 },
  }),
  formatResult(custom_id, result) {
    if (typeof result === "string") return { custom_id, error: { code: `batch_${result}`, message: result } };
    const { text, calls = [], reasoning } = result;
    const content = [{ type: "output_text", text, annotations: [] }];
    const output = [
      ...(reasoning ? [{ type: "reasoning", id: "rs_1", encrypted_content: SIGNATURE, summary: [] }] : []),
      ...(text ? [{ type: "message", role: "assistant", id: "msg", content }] : []),
      ...calls.map(({ id, ...call }, index) => ({ type: "function_call", id: `fc_${index}`, call_id: id, ...call })),
    ];
    const body = { id: "resp", created_at: 1, model: "model", output, usage: { input_tokens: 10, output_tokens: 5 } };
    return { custom_id, response: { status_code: 200, body } };
  },
};

const anthropic: BatchFormat = {
  listField: "data",
  parseRequests: ({ requests }) => requests.map(({ custom_id: id, params: body }) => ({ id, body })),
  formatBatch: ({ id, createdAt, requests, results }, baseURL) => ({
    id,
    type: "message_batch",
    processing_status: results ? "ended" : "in_progress",
    request_counts: {
      processing: results ? 0 : requests.length,
      succeeded: results?.size ?? 0,
      errored: 0,
      canceled: 0,
      expired: 0,
    },
    created_at: new Date(createdAt).toISOString(),
    expires_at: new Date(createdAt + 86_400_000).toISOString(),
    results_url: results && `${baseURL}/files/${id}/content`,
  }),
  formatResult(custom_id, result) {
    const error = { type: "error", error: { type: "api_error", message: "failed" } };
    if (result === "failed") return { custom_id, result: { type: "errored", error } };
    if (typeof result === "string") return { custom_id, result: { type: result === "expired" ? result : "canceled" } };
    const { text, calls = [], reasoning } = result;
    const content = [
      ...(reasoning ? [{ type: "thinking", thinking: reasoning, signature: SIGNATURE }] : []),
      ...(text ? [{ type: "text", text }] : []),
      ...calls.map(({ id, name, arguments: input }) => ({ type: "tool_use", id, name, input: JSON.parse(input) })),
    ];
    const stop_reason = calls.length > 0 ? "tool_use" : "end_turn";
    const message = { type: "message", id: "msg", content, stop_reason, usage: { input_tokens: 10, output_tokens: 5 } };
    return { custom_id, result: { type: "succeeded", message } };
  },
};

const google: BatchFormat = {
  listField: "operations",
  parseRequests: ({ batch }) =>
    batch.inputConfig.requests.requests.map(({ metadata, request: body }) => ({ id: metadata.key, body })),
  formatBatch: ({ id, createdAt, requests, results, isCancelled }) => ({
    name: `batches/${id}`,
    done: results !== undefined,
    metadata: {
      state: `BATCH_STATE_${results ? (isCancelled ? "CANCELLED" : "SUCCEEDED") : "RUNNING"}`,
      createTime: new Date(createdAt).toISOString(),
      batchStats: { requestCount: String(requests.length), pendingRequestCount: String(requests.length) },
      output: results && {
        inlinedResponses: { inlinedResponses: [...results].map((entry) => google.formatResult(...entry)) },
      },
    },
  }),
  formatResult(key, result) {
    if (typeof result === "string")
      return { metadata: { key }, error: { code: result === "cancelled" ? 1 : 13, message: result } };
    const { text, calls = [], reasoning } = result;
    const parts = [
      ...(text ? [{ text }] : []),
      ...calls.map(({ name, arguments: args }) => ({
        functionCall: { name, args: JSON.parse(args) },
        thoughtSignature: reasoning && SIGNATURE,
      })),
    ];
    const candidates = [{ content: { role: "model", parts }, finishReason: "STOP" }];
    const usageMetadata = { promptTokenCount: 10, candidatesTokenCount: 5, totalTokenCount: 15 };
    return { metadata: { key }, response: { candidates, usageMetadata } };
  },
};

export const batchFormats = { "openai-responses": openai, anthropic, google };
