/** Queues signals by key. A signal whose key has no subscriber is dropped. */
export class SignalRouter<Payload> {
  private readonly queues = new Map<string, Payload[]>();

  /** Returns the queue to which later signals for `key` are appended. */
  subscribe(key: string, queue: Payload[] = []): Payload[] {
    this.queues.set(key, queue);
    return queue;
  }

  unsubscribe(key: string): void {
    this.queues.delete(key);
  }

  /** Returns whether `key` has a subscriber. */
  route(key: string, payload: Payload): boolean {
    return this.queues.get(key)?.push(payload) !== undefined;
  }
}
