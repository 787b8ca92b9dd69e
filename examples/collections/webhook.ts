import { once } from "node:events";
import type { AddressInfo } from "node:net";
import { serve } from "@hono/node-server";
import { Hono } from "hono";
import type { Client } from "perdure/client";
import { z } from "zod";

const common = { deliveryId: z.string().min(1).max(200), invoiceId: z.string().regex(/^[\w-]{1,100}$/) };
const deliverySchema = z.discriminatedUnion("type", [
  z.object({ ...common, type: z.literal("paid"), cents: z.int() }),
  z.object({ ...common, type: z.literal("reply"), text: z.string().max(20_000) }),
]);

export type Delivery = z.infer<typeof deliverySchema>;

/** Receives payments from the bank, and replies from the mail service. In production, verify the sender's signature first. */
export async function startWebhook(client: Client): Promise<{ url: string; close(): void }> {
  const app = new Hono().post("/", async (context) => {
    const { data: delivery } = deliverySchema.safeParse(await context.req.json().catch(() => undefined));
    if (!delivery) return context.json({ error: "The request body is not a valid delivery." }, 400);
    const { type, invoiceId, deliveryId, ...data } = delivery;
    // It is stored even if no run waits yet, or no worker is up. A redelivery has the same id, and is ignored.
    await client.sendEvent(`${type}:${invoiceId}`, data, { id: deliveryId });
    return context.body(null, 202);
  });
  const server = serve({ fetch: app.fetch, hostname: "127.0.0.1", port: 0 });
  await once(server, "listening");
  return { url: `http://127.0.0.1:${(server.address() as AddressInfo).port}/`, close: () => server.close() };
}

/** Plays the sender. */
export async function postDelivery(url: string, delivery: Delivery): Promise<void> {
  const response = await fetch(url, { method: "POST", body: JSON.stringify(delivery) });
  if (!response.ok) throw new Error(`The webhook responded with status ${response.status}.`);
}
