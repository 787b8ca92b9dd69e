// The invoices, the limits on paying them, and what is done to each run.
import { z } from "zod";

const RUNS_PER_INVOICE = 5;

export const invoiceSchema = z.object({ id: z.string(), supplier: z.string(), account: z.string(), cents: z.int() });
export type Invoice = z.infer<typeof invoiceSchema>;

/** Each key of each limit covers five invoices, and does not have room for all of them. */
export const LIMITS = [
  { name: "supplier-sum", key: ({ supplier }: Invoice) => supplier, amount: ({ cents }: Invoice) => cents, max: 1100 },
  { name: "account-count", key: ({ account }: Invoice) => account, amount: () => 1, max: 4 },
];

export const TOOL_TIMEOUT_MS = 15_000;

export interface RunPlan {
  id: string;
  invoice: Invoice;
  /** One tool for each invoice, because a key belongs to a tool. */
  paymentTool: "pay" | "pay_verified";
  /** Only "automatic_payer" has `compensateOn`. */
  agent: "automatic_payer" | "manual_payer";
  /** "compensate": the run completes, and is then compensated. */
  action: (typeof ACTIONS)[number];
  shouldDeny: boolean;
}

const ACTIONS = ["fail", "cancel", "terminate", "compensate", "none", "none", "none", "none"] as const;

/** Returns the runs in starting order. Some runs of an invoice overlap, and others start a wave or two later. */
export function planRuns(runCount: number, getSeededRandom: (label: string) => number): RunPlan[] {
  const plans = Array.from({ length: runCount }, (_, index) => {
    const id = `run-${index}`;
    const invoiceIndex = Math.floor(index / RUNS_PER_INVOICE);
    const plan: RunPlan = {
      id,
      invoice: {
        id: `INV-${invoiceIndex}`,
        supplier: `supplier-${Math.floor(invoiceIndex / 5)}`,
        account: `account-${Math.floor(invoiceIndex / 10)}-${invoiceIndex % 2}`,
        cents: 100 * (1 + ((invoiceIndex * 2) % 5)),
      },
      paymentTool: invoiceIndex % 3 === 2 ? "pay_verified" : "pay",
      agent: getSeededRandom(`agent ${id}`) < 0.6 ? "automatic_payer" : "manual_payer",
      action: ACTIONS[Math.floor(getSeededRandom(`action ${id}`) * ACTIONS.length)] ?? "none",
      shouldDeny: getSeededRandom(`deny ${id}`) < 0.25,
    };
    return { plan, order: invoiceIndex + 8 * getSeededRandom(`order ${id}`) };
  });
  return plans.sort((a, b) => a.order - b.order).map(({ plan }) => plan);
}
