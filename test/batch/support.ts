import { once } from "node:events";
import { fileURLToPath } from "node:url";
import { agent, tool } from "perdure";
import { scriptedModel } from "perdure/testing";
import { expect, type TestContext } from "vitest";
import { z } from "zod";
import { type CliFixtureOptions, createCliFixture } from "../support/cli-fixture.js";

export const APP_PATH = fileURLToPath(new URL("./app.js", import.meta.url));

/** A CLI fixture for app.js. `readLedger` returns the sorted ids that the app has posted. */
export function createBatchFixture(context: TestContext, options?: CliFixtureOptions) {
  const fixture = createCliFixture(context, options);
  return { ...fixture, readLedger: () => fixture.readFile("ledger").split("\n").filter(Boolean).sort() };
}

export const createItems = (count: number, prefix = "item") =>
  Array.from({ length: count }, (_, index) => ({ key: `${prefix}-${index}`, input: `${prefix}-${index}` }));

export const getInputText = (request): string => request.prompt.find(({ role }) => role === "user").content[0].text;

/** Waits for `job` to end and counts its results by status. Asserts that no key has two results. */
export async function countOutcomes(job): Promise<Record<string, number>> {
  const results = await Array.fromAsync(job.results());
  expect(new Set(results.map(({ key }) => key)).size).toBe(results.length);
  const counts = {};
  for (const { status } of results) counts[status] = (counts[status] ?? 0) + 1;
  return counts;
}

/** Approves the pending approval request of each of the job's first `count` items. */
export const approveFirstItems = (client, job, count: number) =>
  Promise.all(
    Array.from({ length: count }, async (_, index) => {
      const { approvals } = await client.run(`${job.id}.${index}`).describe();
      await client.approvals.approve(approvals[0].id, { user: { id: "finance-2" } });
    }),
  );

export const payments: string[] = [];
export const failingInvoices = new Set<string>();

const pay = tool({
  name: "pay",
  description: "Pay an invoice.",
  input: z.object({ invoice: z.string() }),
  approval: ({ invoice }) => invoice.startsWith("large"),
  run: ({ invoice }) => void payments.push(invoice),
});

/** Pays the invoice named by its input. The prefix "large" requires approval; "stuck" makes the model call hang. */
export const payer = agent({
  name: "payer",
  tools: [pay],
  model: scriptedModel([
    async (request) => {
      const invoice = getInputText(request).slice(0, 40);
      if (invoice.startsWith("stuck")) await once(request.abortSignal!, "abort");
      return failingInvoices.has(invoice)
        ? { error: "The provider refused." }
        : { calls: [{ name: "pay", args: { invoice } }] };
    },
    { text: "Paid." },
  ]),
});
