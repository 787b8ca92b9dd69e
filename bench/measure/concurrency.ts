/** Calls `processItem` for every element of `items`, with at most `concurrency` calls in flight. */
export async function forEachConcurrently<T>(
  items: Iterable<T>,
  concurrency: number,
  processItem: (item: T) => Promise<unknown>,
): Promise<void> {
  const queue = Iterator.from(items);
  const drainQueue = async (): Promise<void> => {
    for (const item of queue) await processItem(item);
  };
  await Promise.all(Array.from({ length: concurrency }, drainQueue));
}
