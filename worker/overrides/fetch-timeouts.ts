// Node's `fetch` (undici) fails after 300 s without headers or body data, even if our own timeout is longer. The only
// option for that is a dispatcher, and replacing the global one would replace the application's proxy or mock. So the
// timeouts are set on each request, from undici's diagnostics channels.
import { AsyncLocalStorage } from "node:async_hooks";
import { subscribe } from "node:diagnostics_channel";
import type { Socket } from "node:net";

const DEFAULT_TIMEOUT_MS = 300_000;
/** Node replaces a longer timer with one of 1 ms. */
const MAX_TIMER_MS = 2 ** 31 - 1;

/** Each timeout's field on a request, and the description of its symbol on an undici `Client`. */
const TIMEOUT_FIELDS = { headersTimeout: "headers timeout", bodyTimeout: "body timeout" } as const;

const requestTimeoutMs = new AsyncLocalStorage<number>();
/** The connected clients on which the application has set a timeout. */
const configuredClients = new Map<Socket, object>();

/**
 * Adds `extraMs` to the default timeouts of each request that `operation` makes. They stay finite, so that a request
 * still ends if its caller has timed out and ignored its signal.
 */
export function extendFetchTimeouts<T>(extraMs: number, operation: () => T): T {
  return requestTimeoutMs.run(Math.min(DEFAULT_TIMEOUT_MS + Math.ceil(extraMs), MAX_TIMER_MS), operation);
}

subscribe("undici:request:create", (message) => {
  const { request } = message as { request: Record<string, unknown> };
  const timeoutMs = requestTimeoutMs.getStore();
  if (timeoutMs === undefined) return;
  for (const [field, symbolName] of Object.entries(TIMEOUT_FIELDS)) {
    if (typeof request[field] === "number") continue;
    // A getter, because the request's client is unknown until it has connected. `undefined` selects the client's value.
    const get = (): number | undefined => (hasConfiguredTimeout(request, symbolName) ? undefined : timeoutMs);
    Object.defineProperty(request, field, { get });
  }
});

subscribe("undici:client:connected", (message) => {
  const { socket } = message as { socket: Socket };
  const client = readSymbol<object>(socket, "client");
  if (!client || !Object.values(TIMEOUT_FIELDS).some((symbolName) => isConfigured(client, symbolName))) return;
  configuredClients.set(socket, client);
  socket.once("close", () => configuredClients.delete(socket));
});

function hasConfiguredTimeout(request: object, symbolName: string): boolean {
  return configuredClients
    .values()
    .some((client) => isConfigured(client, symbolName) && readSymbol<object[]>(client, "queue")?.includes(request));
}

function isConfigured(client: object, symbolName: string): boolean {
  return readSymbol(client, symbolName) !== DEFAULT_TIMEOUT_MS;
}

/** Undici does not export its symbols, and each copy of it has its own. */
function readSymbol<T>(target: object, description: string): T | undefined {
  const symbol = Object.getOwnPropertySymbols(target).find((candidate) => candidate.description === description);
  return symbol && Reflect.get(target, symbol);
}
