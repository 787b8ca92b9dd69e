// An endpoint is declared once. Its schemas validate requests, type its handler and describe it in OpenAPI.
import { isUtf8 } from "node:buffer";
import type { Context } from "hono";
import { z } from "zod";
import type { Client } from "../../client/index.js";
import type { User } from "../../protocol/content.js";
import { formatBytes } from "../../protocol/format.js";
import { parseJson } from "../../protocol/json.js";
import { limits } from "../../protocol/limits.js";
import { withTimeout } from "../../protocol/timeout.js";
import { createUnavailableError, HttpError } from "../errors.js";
import type { ListResponse } from "./types.js";

export interface Caller {
  client: Client;
  user: User;
  operator: boolean;
  /** Throws a 403 error that names `operation`, unless the caller is an operator. */
  assertOperator(operation: string): void;
  /** Calls `authenticate` again, and rejects if the caller is no longer signed in. */
  reauthenticate(): Promise<unknown>;
}

export interface Endpoint<Query = unknown, Body = unknown, Result = unknown> {
  method: "GET" | "POST" | "PUT" | "DELETE";
  /** Relative to `/api`, with at most one parameter, `:id`. */
  path: string;
  operationId: string;
  summary: string;
  query?: z.ZodType<Query>;
  body?: z.ZodType<Body>;
  response: z.ZodType<Result>;
  /** The response is a stream of server-sent events, and `response` describes one event. */
  isEventStream?: true;
  /** The handler authorizes the caller. Any other write requires an operator. */
  hasOwnAuthorization?: true;
  handle(request: Caller & { id: string; query: Query; body: Body; c: Context }): Promise<NoInfer<Result> | Response>;
}

export const defineEndpoint = <Query, Body, Result>(endpoint: Endpoint<Query, Body, Result>): Endpoint => endpoint;

/** The client retries reads throughout an outage, which would exhaust a browser's connections to this origin. */
const READ_TIMEOUT_MS = 20_000;

const MAX_REPORTED_ISSUES = 5;

export async function handleRequest(endpoint: Endpoint, c: Context, caller: Caller): Promise<Response> {
  const isRead = endpoint.method === "GET";
  const query = parseInput(endpoint.query, c.req.query(), "query");
  const body = isRead ? undefined : parseInput(endpoint.body, await readJsonBody(c.req.raw), "body");
  const pending = endpoint.handle({ ...caller, id: c.req.param("id") ?? "", query, body, c });
  const result = await (isRead ? withTimeout(pending, READ_TIMEOUT_MS, throwUnavailable) : pending);
  return result instanceof Response ? result : c.json(result);
}

function throwUnavailable(): never {
  throw createUnavailableError();
}

/** Hono's `bodyLimit` copies the request, which throws for the `Request`-like objects that Node adapters pass. */
async function readJsonBody(request: Request): Promise<unknown> {
  const chunks: Uint8Array[] = [];
  let byteCount = 0;
  // Cancelling the stream would close the connection before the 413 response is sent.
  for await (const chunk of request.body?.values({ preventCancel: true }) ?? []) {
    byteCount += chunk.length;
    if (byteCount > limits.consoleBody) {
      throw new HttpError("too_large", `The request body exceeds the limit of ${formatBytes(limits.consoleBody)}.`);
    }
    chunks.push(chunk);
  }
  const bytes = Buffer.concat(chunks);
  if (!isUtf8(bytes))
    throw new HttpError("invalid", "The request body is not valid UTF-8. Convert it, then send it again.");
  const body = parseJson(new TextDecoder().decode(bytes) || "{}");
  if (body === undefined) throw new HttpError("invalid", "The request body is not valid JSON.");
  return body;
}

function parseInput(schema: z.ZodType | undefined, input: unknown, source: "query" | "body"): unknown {
  const { data, error } = (schema ?? z.strictObject({})).safeParse(input);
  if (!error) return data;
  const messages = error.issues
    .slice(0, MAX_REPORTED_ISSUES)
    .map(({ path, message }) => `${[source, ...path].join(".")}: ${message}`);
  throw new HttpError("invalid", messages.join("; "));
}

export const toOkResponse = (pending: Promise<unknown>): Promise<{ ok: true }> => pending.then(() => ({ ok: true }));

/** Takes the first `limit` items of `source` that satisfy `predicate`. */
export async function toListResponse<Item>(
  limit: number,
  source: AsyncIterable<Item>,
  predicate: (item: Item) => boolean = () => true,
): Promise<ListResponse<Item>> {
  const items: Item[] = [];
  for await (const item of source) {
    if (!predicate(item)) continue;
    if (items.length === limit) return { items, more: true };
    items.push(item);
  }
  return { items, more: false };
}
