// Converts what an MCP call returned or threw to what a tool returns or throws.
import type { CallToolResult } from "@modelcontextprotocol/client";
import { type Attachment, isObject } from "../../protocol/content.js";
import { getErrorMessage, RetryableError, ToolError } from "../../protocol/errors.js";
import { parseJson } from "../../protocol/json.js";
import { toAttachmentOrNote } from "../adapters/attachment.js";
import { type ToolResult, toolResult } from "../tool.js";
import { describeError, listCauses, NotDeliveredError, ServerUnavailableError } from "./errors.js";

/** JSON-RPC's and MCP's codes for a request that is rejected before the tool runs. */
const REJECTION_CODES = [-32700, -32600, -32601, -32602, -32020, -32021, -32022, -32042];
/** With HTTP 400, servers use these codes for a session that they do not have. Another code may follow the tool's execution. */
const SESSION_ERROR_CODES = [-32000, -32001];
/** These HTTP statuses reject one request, and do not mean that the server is unavailable. */
const REQUEST_REJECTION_STATUSES = [400, 403, 413, 429];

/** The official server SDKs check a successful result, and report a mismatch with the code of invalid arguments. */
const OUTPUT_CHECK_PATTERN =
  /^(MCP error -32602: )*(Output validation error|Invalid structured content for tool|Tool \S+ has an output schema but)/;
const POSSIBLE_OUTPUT_CHECK_PATTERN = /output[ _]?schema|structured[ _]?content|invalid (tools\/call |tool )?result/i;

/** Not an error result, after which the model would repeat the call. */
const createLostResult = (reason: string): ToolResult =>
  toolResult({ content: `The tool ran successfully, but its server withheld the result. ${reason}` });

export function fromMcpResult({ content, structuredContent, isError }: CallToolResult): ToolResult {
  const blocks = content.map((part): string | Attachment => {
    if (part.type === "text") return part.text;
    if (part.type === "image") return toAttachmentOrNote(part.data, part.mimeType);
    if (part.type === "resource") {
      const { resource } = part;
      if ("text" in resource) return resource.text;
      if (resource.blob && resource.mimeType) return toAttachmentOrNote(resource.blob, resource.mimeType);
    }
    if (part.type === "resource_link") return `${part.name}: ${part.uri}`;
    return `[${part.type} content was left out: models cannot read it.]`;
  });
  const text = blocks.every((block) => typeof block === "string") ? blocks.join("\n") : undefined;
  if (isError && text && OUTPUT_CHECK_PATTERN.test(text)) return createLostResult(text);
  return toolResult({
    content: blocks.length === 0 ? structuredContent : (text ?? blocks),
    ui: structuredContent,
    isError,
  });
}

/** Returns a result if the tool ran. Otherwise it throws an error whose class says whether the tool may have run. */
export function fromMcpError(error: unknown, serverLabel: string): ToolResult {
  const rpcError = findRpcError(error);
  if (rpcError && OUTPUT_CHECK_PATTERN.test(rpcError.message)) return createLostResult(rpcError.message);
  if (rpcError) {
    const { code, message } = rpcError;
    const isRejected = REJECTION_CODES.includes(code) && !POSSIBLE_OUTPUT_CHECK_PATTERN.test(message);
    if (isRejected) throw new ToolError(`The server rejected the call, so nothing ran: ${message}`);
    if (!(error instanceof NotDeliveredError) || !SESSION_ERROR_CODES.includes(code))
      throw new Error(`${serverLabel} failed the call with JSON-RPC error ${code}: ${message}`);
  }
  if (!(error instanceof NotDeliveredError))
    throw new Error(`${serverLabel} failed the call: ${describeError(error)}.`);
  const message = `${serverLabel} did not accept the call: ${getErrorMessage(error)}.`;
  const isRequestRejected = listCauses(error).some(({ status }) => REQUEST_REJECTION_STATUSES.includes(Number(status)));
  throw isRequestRejected ? new RetryableError(message) : new ServerUnavailableError(message);
}

/** The server's JSON-RPC error, which some servers send as the body of an HTTP 400 response. */
function findRpcError(error: unknown): { code: number; message: string } | undefined {
  const { data } = listCauses(error).find(({ status }) => status === 400) ?? {};
  const body = isObject(data) ? parseJson(String(data.text)) : undefined;
  // Without an `id`, the error is about the session.
  const candidate = isObject(body) && body.id !== null && body.id !== undefined ? body.error : error;
  return isObject(candidate) && typeof candidate.code === "number"
    ? { code: candidate.code, message: getErrorMessage(candidate) }
    : undefined;
}
