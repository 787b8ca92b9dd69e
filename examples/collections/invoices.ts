export interface Invoice {
  invoiceId: string;
  customer: string;
  cents: number;
  dueDate: string;
}

/** Stands in for an accounting system. */
export class InvoiceRepository {
  /** By idempotency key. */
  readonly reminders = new Map<string, { invoiceId: string; text: string }>();
  readonly closedIds = new Set<string>();
  private readonly invoices: Invoice[] = [
    { invoiceId: "INV-7", customer: "northern-paper", cents: 120_000, dueDate: "2026-11-30" },
    { invoiceId: "INV-8", customer: "harbour-steel", cents: 840_000, dueDate: "2026-12-04" },
    { invoiceId: "INV-9", customer: "valley-print", cents: 36_000, dueDate: "2026-12-11" },
  ];

  countReminders(invoiceId: string): number {
    return this.reminders
      .values()
      .filter((reminder) => reminder.invoiceId === invoiceId)
      .toArray().length;
  }

  listOverdue(): Invoice[] {
    return this.invoices.filter(
      ({ invoiceId, dueDate }) => Date.parse(dueDate) < Date.now() && !this.closedIds.has(invoiceId),
    );
  }
}
