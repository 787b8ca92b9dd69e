// An in-memory mock of your order system and your payment provider.
export interface Order {
  id: string;
  item: string;
  cents: number;
  status: "shipped" | "delivered";
}

const orders: Order[] = [
  { id: "A-1001", item: "Pour-over kettle", cents: 4500, status: "delivered" },
  { id: "A-1002", item: "Burr grinder", cents: 8900, status: "shipped" },
  { id: "A-1003", item: "Espresso machine", cents: 24_900, status: "delivered" },
];

export const formatDollars = (cents: number): string => `$${(cents / 100).toFixed(2)}`;

export class OrderService {
  private readonly refunds = new Map<string, { orderId: string; cents: number }>();

  findOrder(orderId: string): Order | undefined {
    return orders.find((order) => order.id === orderId);
  }

  /** Refunds once for each `idempotencyKey`. Returns a reference, or `undefined` if refunds would exceed the total. */
  issueRefund(orderId: string, cents: number, idempotencyKey: string): string | undefined {
    const otherRefunds = [...this.refunds].filter(
      ([key, refund]) => key !== idempotencyKey && refund.orderId === orderId,
    );
    if (otherRefunds.reduce((sum, [, refund]) => sum + refund.cents, cents) > (this.findOrder(orderId)?.cents ?? 0))
      return undefined;
    this.refunds.set(idempotencyKey, { orderId, cents });
    return `R-${[...this.refunds.keys()].indexOf(idempotencyKey) + 1}`;
  }
}
