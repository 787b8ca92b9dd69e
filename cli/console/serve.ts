import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { getRequestListener } from "@hono/node-server";
import getPort from "get-port";
import { Hono } from "hono";
import type { Client } from "../../client/index.js";
import { toErrorResponse } from "../../console/errors.js";
import { type Authenticate, createConsole } from "../../console/index.js";
import { getErrorMessage } from "../../protocol/errors.js";
import { isLoopback } from "../../protocol/loopback.js";
import { loadApp } from "../app.js";
import { withClient } from "../connection.js";
import { createInterruptSignal, createUsageError } from "../exit.js";
import type { ConnectionFlags } from "../flags.js";
import { colorize, printLine } from "../output.js";
import { resolveUser, type UserFlags } from "../parse-flags.js";
import { sanitizeToSingleLine } from "../sanitize.js";
import { AccessToken, requireLoopbackHost } from "./token-auth.js";

const DEFAULT_PORT = 4280;

export interface ConsoleFlags extends ConnectionFlags, UserFlags {
  host: string;
  port?: number;
  operators?: string[];
}

export async function serveConsole(path: string | undefined, flags: ConsoleFlags): Promise<void> {
  const authenticate = await loadAuthenticate(path, flags);
  const stopSignal = createInterruptSignal();
  await withClient(flags, async (client) => {
    const closeConsole = await startConsoleServer(client, flags, { authenticate });
    if (!stopSignal.aborted) await once(stopSignal, "abort");
    closeConsole();
  });
}

/** Returns the app's `authenticate`, or `undefined` to use a token link. A token link requires a loopback host. */
export async function loadAuthenticate(
  path: string | undefined,
  flags: ConsoleFlags,
): Promise<Authenticate | undefined> {
  const usesTokenLink = flags.user !== undefined || flags.roles !== undefined;
  const authenticate = path && !usesTokenLink ? (await loadApp(path)).authenticate : undefined;
  if (authenticate || isLoopback(flags.host)) return authenticate;
  const fix = "Pass an app that exports `authenticate(request)`, without --user and --roles, or omit --host.";
  throw createUsageError(
    `--host ${flags.host} is not a loopback address, so the console requires authentication. ${fix}`,
  );
}

interface ConsoleAuthOptions {
  authenticate?: Authenticate;
  /** Returns the token user's roles when --roles is not set. */
  getRoles?: (request: Request) => Promise<string[]>;
}

/** Starts the HTTP server and prints its URL. Returns a function that closes the server. */
export async function startConsoleServer(
  client: Client,
  flags: ConsoleFlags,
  auth: ConsoleAuthOptions,
): Promise<() => void> {
  const { host, operators } = flags;
  const link = auth.authenticate ? undefined : { token: new AccessToken(), user: resolveUser(flags) };
  const authenticateByToken: Authenticate = async (request) =>
    link?.token.isPresentIn(request)
      ? { ...link.user, roles: flags.roles ?? (await auth.getRoles?.(request)) }
      : undefined;
  const { fetch } = createConsole({ client, operators, authenticate: auth.authenticate ?? authenticateByToken });

  const app = new Hono().onError(toErrorResponse);
  if (isLoopback(host)) app.use(requireLoopbackHost);
  if (link) app.get("/", link.token.exchangeForCookie);
  app.all("*", (c) => fetch(c.req.raw));
  const server = createServer(getRequestListener(app.fetch, { overrideGlobalObjects: false }));
  try {
    await once(server.listen(flags.port ?? (await getPort({ host, port: DEFAULT_PORT })), host), "listening");
  } catch (error) {
    throw createUsageError(`Cannot serve the console (${getErrorMessage(error)}). Use another --port or --host.`);
  }

  const origin = `http://${host.includes(":") ? `[${host}]` : host}:${(server.address() as AddressInfo).port}`;
  printLine(`Console: ${colorize("cyan", `${origin}/${link ? `?token=${link.token.value}` : ""}`)}`);
  const roles = flags.roles?.join(", ") ?? (auth.getRoles ? "every role that an approval request accepts" : "no roles");
  const linkNotice =
    link && `Anyone who opens this link votes as ${link.user.id}, with ${roles}. See --user and --roles.`;
  printLine(
    colorize("dim", sanitizeToSingleLine(linkNotice ?? "Users are authenticated by the app's `authenticate`.")),
  );
  return () => server.close().closeAllConnections();
}
