import { randomUUID } from "node:crypto";
import { agent, tool } from "perdure";
import { scriptedModel } from "perdure/testing";
import { z } from "zod";
import { waitForEvent } from "../support/engine.js";
import { serveConsole, startConsoleFixture } from "./console-fixture.js";

/** Starts a console whose only operator is olga, and an agent whose first transfer in each run is in doubt. */
export async function startInDoubtFixture() {
  const idempotencyKeysByRunId = new Map<string, string[]>();
  const getIdempotencyKeys = (run: { id: string }) => idempotencyKeysByRunId.get(run.id) ?? [];
  const createTransferTool = (name: string, inDoubt?: { roles?: string[]; wait?: boolean }) =>
    tool({
      name,
      description: "Transfer money.",
      input: z.object({ payee: z.string(), cents: z.int() }),
      inDoubt,
      run(_args, { runId, idempotencyKey }) {
        const earlierKeys = getIdempotencyKeys({ id: runId });
        idempotencyKeysByRunId.set(runId, [...earlierKeys, idempotencyKey]);
        if (earlierKeys.length === 0) throw new Error("The bank closed the connection.");
        return "Transferred.";
      },
    });
  const treasury = agent({
    name: "treasury",
    tools: [
      createTransferTool("transfer"),
      createTransferTool("transfer_with_roles", { roles: ["finance"] }),
      createTransferTool("transfer_and_wait", { wait: true }),
    ],
    model: scriptedModel([
      ({ messages, turn }) => {
        const { payee, turns } = JSON.parse(messages[0]!.text);
        const names = [turns[turn - 1] ?? []].flat();
        return names.length > 0
          ? { calls: names.map((name) => ({ name, args: { payee, cents: 4200 } })) }
          : { text: "Done." };
      },
    ]),
  });
  const fixture = await startConsoleFixture([treasury]);
  const consoleServer = await serveConsole({ client: fixture.client, operators: ["ops"] });
  return {
    ...consoleServer,
    client: fixture.client,
    getIdempotencyKeys,

    /** Starts a run that calls the tools named in `turns`, and waits for its in-doubt call. */
    async startTransferRun(turns: (string | string[])[], payee = "Acme") {
      const run = await fixture.client.start(treasury, { payee, turns }, { id: randomUUID(), user: { id: "sam" } });
      return { run, id: (await waitForEvent(run, "tool.in_doubt")).id };
    },

    async close() {
      consoleServer.close();
      await fixture.close();
    },
  };
}

export type InDoubtFixture = Awaited<ReturnType<typeof startInDoubtFixture>>;
