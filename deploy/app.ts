// The Compose stack's default app; set APP to use your module. Its model is scripted, so it needs no API key.
import { createHash, timingSafeEqual } from "node:crypto";
import { agent, tool } from "perdure";
import type { Authenticate } from "perdure/console";
import { scriptedModel } from "perdure/testing";
import { z } from "zod";

const issueRefund = tool({
  name: "issue_refund",
  description: "Refund an order.",
  input: z.object({ orderId: z.string(), cents: z.int().positive() }),
  approval: { roles: ["finance"], allowSelf: true },
  run: ({ orderId, cents }) => `Simulated a refund of ${cents} cents on order ${orderId}.`,
});

export const support = agent({
  name: "support",
  tools: [issueRefund],
  model: scriptedModel([
    { calls: [{ name: "issue_refund", args: { orderId: "A-1003", cents: 12_900 } }] },
    ({ messages }) => ({ text: messages.at(-1)?.text }),
  ]),
});

const hashSha256 = (text: string): Buffer => createHash("sha256").update(text).digest();

/** Accepts only `admin` with CONSOLE_PASSWORD. Replace it: quorums and the audit trail need an account per person. */
export const authenticate: Authenticate = (request) => {
  const password = process.env.CONSOLE_PASSWORD;
  const expected = `Basic ${Buffer.from(`admin:${password}`).toString("base64")}`;
  const actual = request.headers.get("authorization") ?? "";
  if (password && timingSafeEqual(hashSha256(actual), hashSha256(expected))) return { id: "admin", roles: ["finance"] };
  return new Response("Sign in as admin.", { status: 401, headers: { "www-authenticate": 'Basic realm="Perdure"' } });
};
