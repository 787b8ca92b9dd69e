// Triggers one night's collections, and plays the bank, a customer and the account manager: npx tsx examples/collections/main.ts
import { mkdtempDisposable } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { startEngine } from "perdure";
import { deps, nightly, nightlySchedule } from "./app.js";
import { postDelivery, startWebhook } from "./webhook.js";

await using resources = new AsyncDisposableStack();
// A temporary data directory, so that the schedule does not outlive the example.
const { path: dataDir } = resources.use(await mkdtempDisposable(join(tmpdir(), "collections-")));
const { client, stop } = await startEngine({ batches: [nightly], deps, dataDir });
resources.defer(stop);
const webhook = await startWebhook(client);
resources.defer(webhook.close);

await client.schedules.set("collections", nightlySchedule);
await client.schedules.trigger("collections");
const payment = { type: "paid", deliveryId: "bank-1", invoiceId: "INV-7", cents: 120_000 } as const;
await Promise.all([postDelivery(webhook.url, payment), postDelivery(webhook.url, payment)]);
await postDelivery(webhook.url, { type: "reply", deliveryId: "mail-1", invoiceId: "INV-8", text: "It never arrived." });
console.log(`The bank reported INV-7's payment twice to ${webhook.url}, and a customer disputed INV-8.`);

for (let isSettled = false; !isSettled; await sleep(500)) {
  for await (const { id, question } of client.approvals.list({ role: "account-manager" })) {
    console.log(`${question?.text} manager-1 answers "waive".`);
    await client.approvals.approve(id, { user: { id: "manager-1", roles: ["account-manager"] }, answer: "waive" });
  }
  for await (const { progress } of client.jobs()) isSettled = progress.completed === 2 && progress.waiting === 1;
}
for await (const { id } of client.runs()) {
  const { output, waits } = await client.run(id).describe();
  console.log(
    waits[0]
      ? `${id} waits for ${waits[0].keys?.join(" or ")} until ${waits[0].until}`
      : `${id} ended: ${JSON.stringify(output)}`,
  );
}
