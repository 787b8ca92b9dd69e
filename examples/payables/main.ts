// Plays the suppliers, the approvers and the bank through one day's invoices: npx tsx examples/payables/main.ts
import { mkdtempDisposable } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { type Approval, type Run, startEngine } from "perdure";
import { deps, payables } from "./app.js";
import { formatEvent } from "./format-event.js";
import { formatDollars, type Invoice } from "./services.js";
import { startWebhook } from "./webhook.js";

interface Scenario {
  channels?: string[];
  bankStatus?: "settled" | "bounced";
  /** Replaces the supplier's account while the request waits for approval. */
  newIban?: string;
}

await using resources = new AsyncDisposableStack();
// A temporary data directory, because a persistent one would remember that these invoices are paid.
const { path: dataDir } = resources.use(await mkdtempDisposable(join(tmpdir(), "payables-")));
const { client, stop } = await startEngine({ agents: [payables], deps, dataDir });
resources.defer(stop);
const { postJson } = resources.use(await startWebhook(client));

console.log("This example simulates the suppliers, the approvers and the bank.");
const paperInvoice = { invoiceId: "INV-310", supplier: "northern-paper", cents: 48_000 };
await processInvoice(paperInvoice, { channels: ["email", "portal"] });
await processInvoice(paperInvoice);
deps.bank.shouldCrash = true;
await processInvoice({ invoiceId: "INV-311", supplier: "harbour-steel", cents: 1_840_000 });
await processInvoice({ invoiceId: "INV-312", supplier: "harbour-steel", cents: 250_000 });
await processInvoice({ invoiceId: "INV-313", supplier: "city-couriers", cents: 92_000 }, { bankStatus: "bounced" });
await processInvoice({ ...paperInvoice, invoiceId: "INV-314" }, { newIban: "GB00 XXXX 9999 9999" });

console.log("\nBank statement");
for (const { invoiceId, cents, isVoid } of deps.bank.transfers)
  console.log(`  ${invoiceId} ${formatDollars(cents).padStart(10)} ${isVoid ? "returned" : "paid"}`);

async function processInvoice(invoice: Invoice, scenario: Scenario = {}): Promise<void> {
  const { channels = ["email"], bankStatus = "settled", newIban } = scenario;
  const { invoiceId, supplier, cents } = invoice;
  console.log(`\n${invoiceId} from ${supplier}, for ${formatDollars(cents)}, arrives by ${channels.join(" and by ")}.`);
  const runIds = await Array.fromAsync(channels, async (channel) => {
    const response = await postJson(`/invoices/${channel}`, invoice);
    return ((await response.json()) as { runId: string }).runId;
  });
  for (const runId of new Set(runIds)) await followRun(client.run(runId));

  async function followRun(run: Run): Promise<void> {
    for await (const event of run.events()) {
      const sentence = formatEvent(event);
      if (sentence) console.log(`  ${sentence}`);
      if (event.type === "approval.requested") {
        if (newIban) deps.accounts.ibans.set(supplier, newIban);
        await castVotes(event.approval);
      }
      if (event.type === "tool.suspended") {
        console.log(`  The bank reports that the transfer has ${bankStatus}.`);
        await postJson("/bank", { ...deps.bank.transfers.at(-1), status: bankStatus });
      }
    }
    const { compensation } = await run.describe();
    if (compensation) await followRun(client.run(compensation.runId));
  }
}

/** Everyone whom the policy asks approves, unless the account has changed. */
async function castVotes({ id, policy, previousEvidence }: Approval): Promise<void> {
  for (const { roles = [], quorum = 1 } of policy.stages ?? [policy])
    for (let number = 1; number <= quorum; number++) {
      const vote = { user: { id: `${roles[0]}-${number}`, roles }, wait: "1 minute" } as const;
      if (previousEvidence) return void (await client.approvals.deny(id, vote));
      await client.approvals.approve(id, vote);
    }
}
