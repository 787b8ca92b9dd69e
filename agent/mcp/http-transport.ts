import { AsyncLocalStorage } from "node:async_hooks";
import {
  type FetchLike,
  isJSONRPCRequest,
  StreamableHTTPClientTransport,
  type Transport,
} from "@modelcontextprotocol/client";
import { getErrorName, PerdureError } from "../../protocol/errors.js";
import type { HttpAddress } from "../mcp.js";
import { listCauses, NotDeliveredError } from "./errors.js";

/** A server or proxy sends these instead of handling the request. A 5xx status may follow the tool's execution. */
const REJECTION_STATUSES = [307, 308, 400, 401, 403, 404, 405, 413, 429];
const CONNECT_ERROR_CODES = ["ECONNREFUSED", "ENOTFOUND", "EAI_AGAIN", "UND_ERR_CONNECT_TIMEOUT"];

/** The tool call that is being sent. The transport can post it several times, between requests for a token. */
const currentCall = new AsyncLocalStorage<{ body: string; mayHaveRun: boolean }>();

export function createHttpTransport({ url, headers, authProvider }: HttpAddress): Transport {
  const fetch = trackDelivery(createFetchWithHeaders(new URL(url).origin, headers));
  const transport: Transport = new StreamableHTTPClientTransport(new URL(url), { authProvider, fetch });
  const send = transport.send.bind(transport);
  transport.send = async (message, options) => {
    if (!isJSONRPCRequest(message) || message.method !== "tools/call") return send(message, options);
    // Fails a call when its stream ends, instead of at its timeout. The client ignores this error if it has a response.
    const error = { code: -32000, message: "The connection to the MCP server was lost." };
    const onRequestStreamEnd = (): void => transport.onmessage?.({ jsonrpc: "2.0", id: message.id, error });
    const call = { body: JSON.stringify(message), mayHaveRun: false };
    try {
      await currentCall.run(call, () => send(message, { ...options, onRequestStreamEnd }));
    } catch (cause) {
      throw call.mayHaveRun ? cause : new NotDeliveredError(cause);
    }
  };
  return transport;
}

/** Sets `mayHaveRun` on the current call. A `PerdureError` comes from `resolveHeaders`, before the request. */
const trackDelivery =
  (fetch: FetchLike): FetchLike =>
  async (url, init) => {
    const call = currentCall.getStore();
    if (!call || init?.body !== call.body) return fetch(url, init);
    call.mayHaveRun = true;
    try {
      const response = await fetch(url, init);
      call.mayHaveRun = !REJECTION_STATUSES.includes(response.status);
      return response;
    } catch (error) {
      call.mayHaveRun = !listCauses(error).some(
        (cause) => cause instanceof PerdureError || CONNECT_ERROR_CODES.includes(String(cause.code)),
      );
      throw error;
    }
  };

/** The transport also uses this function for OAuth requests, whose servers must not get `headers`. */
const createFetchWithHeaders =
  (origin: string, headers: HttpAddress["headers"]): FetchLike =>
  async (url, init) => {
    if (new URL(url).origin !== origin) return fetch(url, init);
    const merged = await resolveHeaders(headers);
    for (const [name, value] of new Headers(init?.headers)) merged.set(name, value);
    return fetch(url, { ...init, headers: merged });
  };

async function resolveHeaders(headers: HttpAddress["headers"]): Promise<Headers> {
  try {
    return new Headers(typeof headers === "function" ? await headers() : headers);
  } catch (error) {
    throw new PerdureError("unavailable", `\`headers\` failed with ${getErrorName(error)}`);
  }
}
