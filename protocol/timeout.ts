/** Settles as `pending` does, or as `onTimeout` does (it may throw) after `timeoutMs`. `pending` is not cancelled. */
export async function withTimeout<T>(pending: PromiseLike<T>, timeoutMs: number, onTimeout: () => T): Promise<T> {
  const { promise: timedOut, resolve } = Promise.withResolvers<void>();
  const timer = setTimeout(resolve, timeoutMs);
  try {
    return await Promise.race([pending, timedOut.then(onTimeout)]);
  } finally {
    clearTimeout(timer);
  }
}
