// Thirty days of collections: npx tsx --test examples/collections/collections.test.ts
import assert from "node:assert/strict";
import { test } from "node:test";
import { scriptedModel, testEngine } from "perdure/testing";
import { nightly } from "./app.js";
import { InvoiceRepository } from "./invoices.js";
import { script } from "./model.js";
import { type Delivery, postDelivery, startWebhook } from "./webhook.js";

const payment: Delivery = { type: "paid", deliveryId: "bank-1", invoiceId: "INV-7", cents: 120_000 };
const deliveriesByDay: Record<number, Delivery[]> = {
  3: [{ type: "reply", deliveryId: "mail-1", invoiceId: "INV-8", text: "It never arrived." }],
  9: [payment, payment],
};

test("one customer pays late, one disputes, and one never answers", async (t) => {
  const invoices = new InvoiceRepository();
  const { client, advanceTime, stop } = await testEngine({
    batches: [nightly],
    deps: { invoices },
    model: scriptedModel(script),
  });
  const webhook = await startWebhook(client);
  t.after(webhook.close);
  t.after(stop);

  const firstNight = await client.batch(nightly);
  const reminderCounts: Record<number, number[]> = {};
  for (let day = 1; day <= 30; day++) {
    await advanceTime("1 day");
    reminderCounts[day] = ["INV-7", "INV-8", "INV-9"].map((id) => invoices.countReminders(id));
    for (const delivery of deliveriesByDay[day] ?? []) await postDelivery(webhook.url, delivery);
    if (day === 5) {
      const [question] = await Array.fromAsync(client.approvals.list({ role: "account-manager" }));
      assert.match(question?.question?.text ?? "", /INV-8.*never arrived/);
      const user = { id: "manager-1", roles: ["account-manager"] };
      await client.approvals.approve(question?.id ?? "", { user, answer: "waive" });
    }
    // A later night leaves the invoices that are being chased alone.
    if (day === 2 || day === 20 || day === 30) {
      const { total, skipped } = (await (await client.batch(nightly)).ended()).progress;
      assert.deepEqual([total, skipped], { 2: [3, 3], 20: [1, 1], 30: [0, 0] }[day]);
    }
  }

  assert.deepEqual(
    [6, 7, 14, 30].map((day) => reminderCounts[day]),
    [
      [1, 1, 1],
      [2, 1, 2],
      [2, 1, 3],
      [2, 1, 3],
    ],
  );
  const results = await Array.fromAsync(firstNight.results());
  assert.deepEqual(Object.fromEntries(results.map(({ key, output }) => [key, output?.status])), {
    "INV-7": "paid",
    "INV-8": "waived",
    "INV-9": "unpaid",
  });
  assert.deepEqual(await client.listQueuedEvents("paid:INV-7"), []);
});
