import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { getRequestListener } from "@hono/node-server";
import { type Agent, agent, tool } from "perdure";
import { type ConsoleOptions, createConsole } from "perdure/console";
import { scriptedModel } from "perdure/testing";
import { z } from "zod";
import { createTestEngine, waitForEvent } from "../support/engine.js";

const ROLES_BY_USER = { ana: ["finance"], ben: ["finance"], sam: ["support"], olga: ["ops"] };
export type UserId = keyof typeof ROLES_BY_USER;

/** Mock authentication: the `user` cookie holds the user id. */
export function authenticate(request: Request) {
  const id = /\buser=(\w+)/.exec(request.headers.get("cookie") ?? "")?.[1];
  return id && Object.hasOwn(ROLES_BY_USER, id) ? { id, roles: ROLES_BY_USER[id] } : undefined;
}

/** Serves a console on a loopback port. The caller closes it. */
export async function serveConsole(options: Partial<ConsoleOptions> & Pick<ConsoleOptions, "client">) {
  const { fetch: handleRequest } = createConsole({ authenticate, ...options });
  const server = createServer(getRequestListener(handleRequest, { overrideGlobalObjects: false }));
  await once(server.listen(0, "127.0.0.1"), "listening");
  const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}${options.basePath ?? ""}`;
  return {
    url,
    server,
    close: () => server.close().closeAllConnections(),
    /** Sends one API request, as in `request("ana", "POST /runs", body)`. A string or a buffer as `body` is sent unencoded. */
    async request(userId: UserId | undefined, route: string, body?: unknown, headers: object = {}) {
      const [method, path] = route.split(" ");
      const response = await fetch(`${url}/api${path}`, {
        method,
        headers: { ...(userId && { cookie: `user=${userId}` }), ...headers },
        body: typeof body === "string" || Buffer.isBuffer(body) ? body : JSON.stringify(body),
      });
      return { status: response.status, body: (await response.json()) as any };
    },
  };
}

const paymentSchema = z.object({
  payee: z.string(),
  cents: z.int().positive(),
  urgent: z.boolean().default(false),
  memo: z.string().optional(),
});

/** Starts a console and an engine whose agent makes the payments listed in its input, each after approval. */
export async function startConsoleFixture(agents: Agent[] = [], options: object = {}) {
  const payments: { runId: string; args: unknown; approvedBy: string[] }[] = [];
  const pay = tool({
    name: "pay",
    description: "Pay someone.",
    input: paymentSchema,
    approval: ({ payee, cents }) => ({
      roles: ["finance"],
      quorum: cents >= 100_000 ? 2 : 1,
      editable: true,
      expiresIn: "3 days",
      summary: `Pay ${cents} cents to ${payee}`,
    }),
    run(args, { runId, approvedBy = [] }) {
      payments.push({ runId, args, approvedBy: approvedBy.map(({ id }) => id) });
      if (args.memo === "lose the response") throw new Error("The bank closed the connection.");
      return `Paid ${args.payee}.`;
    },
  });
  const paymentAgent = agent({
    name: "payments",
    tools: [pay],
    model: scriptedModel([
      ({ messages, turn }) => {
        const args = [JSON.parse(messages[0]!.text)].flat()[turn - 1];
        return args ? { calls: [{ name: "pay", args }] } : { text: `Result: ${messages.at(-1)!.text}` };
      },
    ]),
  });
  const engine = await createTestEngine({ agents: [paymentAgent, ...agents], ...options });
  const { client } = engine;
  // Under CPU load, a worker can take longer than the default `wait`, and the vote would be `unconfirmed`.
  for (const decision of ["approve", "deny"] as const) {
    const submitVote = client.approvals[decision].bind(client.approvals);
    client.approvals[decision] = (id, voteOptions) => submitVote(id, { ...voteOptions, wait: "1 minute" });
  }
  const consoleServer = await serveConsole({ client });
  return {
    ...consoleServer,
    client,
    getPayments: (run: { id: string }) =>
      payments.filter(({ runId }) => runId === run.id).map(({ runId, ...rest }) => rest),

    /** Starts a run that makes `requestedPayments` in order, and waits for its first approval request. */
    async startPaymentRun(...requestedPayments: z.input<typeof paymentSchema>[]) {
      const run = await client.start(paymentAgent, requestedPayments, { id: randomUUID(), user: { id: "sam" } });
      return { run, id: (await waitForEvent(run, "approval.requested")).approval.id };
    },

    async close() {
      consoleServer.close();
      await engine.stop();
    },
  };
}

export type ConsoleFixture = Awaited<ReturnType<typeof startConsoleFixture>>;
