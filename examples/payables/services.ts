// In-memory mocks of your accounting system and your bank.
import { z } from "zod";

const name = z.string().regex(/^[\w.-]{1,50}$/);

export const invoiceSchema = z.object({ invoiceId: name, supplier: name, cents: z.int().positive() });

export type Invoice = z.infer<typeof invoiceSchema>;

/** Two suppliers can use the same invoice number. */
export const getInvoiceKey = ({ supplier, invoiceId }: Invoice): string => `${supplier}/${invoiceId}`.toLowerCase();

export const formatDollars = (cents: number): string =>
  (cents / 100).toLocaleString("en-US", { style: "currency", currency: "USD" });

export class Accounts {
  /** By supplier. */
  readonly ibans = new Map([
    ["northern-paper", "GB00 NPAP 0000 1111"],
    ["harbour-steel", "GB00 HSTL 0000 2222"],
    ["city-couriers", "GB00 CCOU 0000 3333"],
  ]);
  readonly bookedKeys = new Set<string>();
}

export interface Transfer extends Invoice {
  transferId: string;
  iban: string;
  reference: string;
  /** Metadata, which the bank returns in its confirmation. */
  runId: string;
  isVoid?: boolean;
}

/** It does not deduplicate: every `sendTransfer` moves money. */
export class Bank {
  readonly transfers: Transfer[] = [];
  /** Makes the next `sendTransfer` throw after the money has moved. */
  shouldCrash = false;

  sendTransfer(order: Omit<Transfer, "transferId">): Transfer {
    const transfer = { ...order, transferId: `T-${this.transfers.length + 1}` };
    this.transfers.push(transfer);
    if (!this.shouldCrash) return transfer;
    this.shouldCrash = false;
    throw new Error("The connection to the bank was reset.");
  }

  findTransfer(reference: string): Transfer | undefined {
    return this.transfers.find((transfer) => transfer.reference === reference);
  }

  /** Recalls the money, unless it has already bounced. */
  voidTransfer(id: string): void {
    for (const transfer of this.transfers) if (transfer.transferId === id) transfer.isVoid = true;
  }
}
