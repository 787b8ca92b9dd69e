import { once } from "node:events";
import type { AddressInfo } from "node:net";
import { serve } from "@hono/node-server";
import { Hono } from "hono";
import type { Client, Run } from "perdure/client";
import { z } from "zod";
import { getInvoiceKey, invoiceSchema } from "./services.js";

const confirmationSchema = z.object({
  transferId: z.string().regex(/^[\w-]{1,50}$/),
  runId: z.string().min(1).max(200),
  status: z.enum(["settled", "bounced"]),
});

export interface Webhook extends Disposable {
  /** Plays the sender. */
  postJson(path: string, body: object): Promise<Response>;
}

/** Receives invoices from two channels, and confirmations from the bank. In production, verify the sender's signature first. */
export async function startWebhook(client: Client): Promise<Webhook> {
  const app = new Hono()
    .post("/invoices/:channel{email|portal}", async (context) => {
      const { data: invoice } = invoiceSchema.safeParse(await context.req.json().catch(() => undefined));
      if (!invoice) return context.json({ error: "The request body is not a valid invoice." }, 400);
      // A copy that arrives while the invoice's run is open gets that run. The tools' keys stop a later one.
      const options = { key: getInvoiceKey(invoice), user: { id: context.req.param("channel") } };
      const run = await client.start("payables", invoice, options);
      return context.json({ runId: run.id }, 202);
    })
    .post("/bank", async (context) => {
      const { data } = confirmationSchema.safeParse(await context.req.json().catch(() => undefined));
      if (!data) return context.json({ error: "The request body is not a valid confirmation." }, 400);
      // An event is stored even if no run waits yet. A redelivery has the same id, and is ignored.
      if (data.status === "settled")
        await client.sendEvent(`transfer:${data.transferId}`, "settled", { id: "settled" });
      else await undoRun(client.run(data.runId));
      return context.body(null, 202);
    });
  const server = serve({ fetch: app.fetch, hostname: "127.0.0.1", port: 0 });
  await once(server, "listening");
  const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  return {
    postJson: (path, body) => fetch(url + path, { method: "POST", body: JSON.stringify(body) }),
    [Symbol.dispose]: () => server.close(),
  };
}

/** `compensateOn` undoes a run that is cancelled. A transfer can also bounce after its run has ended. */
async function undoRun(run: Run): Promise<void> {
  await run.cancel();
  if ((await run.describe()).endedAt) await run.compensate({ user: { id: "bank" }, wait: false });
}
