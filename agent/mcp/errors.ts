import { isObject } from "../../protocol/content.js";
import { getErrorName, PerdureError } from "../../protocol/errors.js";

/** Thrown by an MCP tool whose call the server did not receive. The call waits for the server, and keeps its attempt. */
export class ServerUnavailableError extends Error {
  override readonly name = "ServerUnavailableError";
}

/** Thrown by a transport for a request that cannot have run. */
export class NotDeliveredError extends Error {
  override readonly name = "NotDeliveredError";
  constructor(cause: unknown) {
    super(describeError(cause), { cause });
  }
}

/** `error` and its causes, outermost first. */
export function listCauses(error: unknown): Record<string, unknown>[] {
  const causes = new Set<Record<string, unknown>>();
  for (let cause = error; isObject(cause) && !causes.has(cause); cause = cause.cause) causes.add(cause);
  return [...causes];
}

/** Uses the status or code of another library's error, because its message can quote a URL, a header or a response body. */
export function describeError(error: unknown): string {
  const causes = listCauses(error);
  const ownError = causes.find((cause) => cause instanceof PerdureError);
  if (ownError) return String(ownError.message);
  const { status } = causes.find((cause) => typeof cause.status === "number") ?? {};
  if (status) return `HTTP ${status}`;
  const { code } = causes.findLast((cause) => cause.code !== undefined) ?? {};
  return typeof code === "number" ? `JSON-RPC error ${code}` : String(code ?? getErrorName(causes.at(-1)));
}
