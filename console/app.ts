import { Hono } from "hono";
import type { Client } from "../client/index.js";
import type { User } from "../protocol/content.js";
import { PerdureError } from "../protocol/errors.js";
import { toUser } from "../protocol/input.js";
import { assertKnownOptions, listOptionNames } from "../protocol/options.js";
import { approvalEndpoints } from "./api/approvals.js";
import { batchEndpoints } from "./api/batches.js";
import { type Endpoint, handleRequest } from "./api/endpoint.js";
import { eventQueueEndpoints } from "./api/event-queues.js";
import { inDoubtCallEndpoints } from "./api/in-doubt-calls.js";
import { buildOpenApiDocument } from "./api/openapi.js";
import { ruleEndpoints } from "./api/rules.js";
import { runEndpoints } from "./api/runs.js";
import { scheduleEndpoints } from "./api/schedules.js";
import { statusEndpoint } from "./api/status.js";
import { AuthResponseError, HttpError, toErrorResponse } from "./errors.js";
import { rejectCrossOriginWrites, setSecurityHeaders } from "./security-middleware.js";
import { serveUi } from "./serve-ui.js";

type AuthResult = User | Response | null | undefined;

/** Returns a request's user. `null` or `undefined` causes a 401. A `Response`, such as a redirect, is sent as is. */
export type Authenticate = (request: Request) => AuthResult | Promise<AuthResult>;

export interface ConsoleOptions {
  client: Client;
  /** The only source of a voter's identity and roles. */
  authenticate: Authenticate;
  /**
   * Roles that may start and control runs, batches and schedules, send events, release keys, and decide on in-doubt
   * calls that name no roles. By default, every authenticated user may.
   */
  operators?: string[];
  /** The path at which the console is mounted, if your server does not strip it from the request URL. */
  basePath?: string;
}

export interface PerdureConsole {
  fetch(request: Request): Promise<Response>;
}

const OPTION_NAMES = listOptionNames<ConsoleOptions>({
  client: true,
  authenticate: true,
  operators: true,
  basePath: true,
});

const endpoints: Endpoint[] = [
  statusEndpoint,
  ...approvalEndpoints,
  ...inDoubtCallEndpoints,
  ...runEndpoints,
  ...eventQueueEndpoints,
  ...ruleEndpoints,
  ...batchEndpoints,
  ...scheduleEndpoints,
];

/** The approval inbox, a live view of every run, and the HTTP API behind them. */
export function createConsole(options: ConsoleOptions): PerdureConsole {
  validateOptions(options);
  const { client, authenticate, operators, basePath = "/" } = options;

  async function getUser(request: Request): Promise<User | undefined> {
    let result: AuthResult;
    try {
      result = await authenticate(request);
      if (!(result instanceof Response)) return result ? toUser(result) : undefined;
    } catch (cause) {
      // Wrap the error, so that it is logged and reported as a 500 even if it is a PerdureError.
      throw new Error("`authenticate` failed.", { cause });
    }
    throw new AuthResponseError(result);
  }

  async function requireUser(request: Request): Promise<User> {
    const user = await getUser(request);
    if (!user) throw new HttpError("unauthenticated", "You are not signed in.");
    return user;
  }

  const app = new Hono({ strict: false }).basePath(basePath);
  app.use(setSecurityHeaders, rejectCrossOriginWrites);
  app.onError(toErrorResponse);
  app.notFound((c) =>
    toErrorResponse(new HttpError("not_found", `The console has no route for ${c.req.method} ${c.req.path}.`), c),
  );
  // The HTML contains no data, so an unauthenticated user also receives it, and sees the sign-in notice.
  app.get("/", async (c) => serveUi(c, (await getUser(c.req.raw)) ? 200 : 401));
  app.get("/api/openapi.json", async (c) => {
    await requireUser(c.req.raw);
    return c.json(buildOpenApiDocument(endpoints));
  });
  for (const endpoint of endpoints) {
    app.on(endpoint.method, `/api${endpoint.path}`, async (c) => {
      const user = await requireUser(c.req.raw);
      const operator = operators?.some((role) => user.roles?.includes(role)) ?? true;
      const assertOperator = (operation: string): void => {
        if (!operator)
          throw new HttpError("forbidden", `${operation} requires one of the roles: ${operators?.join(", ")}.`);
      };
      if (endpoint.method !== "GET" && !endpoint.hasOwnAuthorization) assertOperator("This operation");
      const reauthenticate = (): Promise<User> => requireUser(c.req.raw);
      return handleRequest(endpoint, c, { client, user, operator, assertOperator, reauthenticate });
    });
  }
  return { fetch: async (request) => app.fetch(request) };
}

function validateOptions(options: ConsoleOptions): void {
  assertKnownOptions(options, OPTION_NAMES, "createConsole()");
  const { client, operators, authenticate } = options;
  if (!client) throw new PerdureError("invalid", "createConsole() requires `client`, the result of connect().");
  if (operators !== undefined && !Array.isArray(operators)) {
    throw new PerdureError(
      "invalid",
      `createConsole() requires \`operators\` to be an array of roles, such as ["ops"]; received ${typeof operators}.`,
    );
  }
  if (typeof authenticate !== "function") {
    throw new PerdureError(
      "invalid",
      `createConsole() requires \`authenticate\`, a function (request) => user; received ${typeof authenticate}.`,
    );
  }
}
