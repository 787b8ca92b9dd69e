import type { Awaitable } from "../agent/context.js";
import { isObject } from "../protocol/content.js";
import { withTimeout } from "../protocol/timeout.js";

export const HOOK_TIMEOUT_MS = 30_000;

/** A hook that hangs fails closed, like one that throws. A synchronous result needs no timer. */
export async function withHookTimeout<T>(hookName: string, result: Awaitable<T>): Promise<T> {
  if (!isObject(result) || !("then" in result)) return result;
  return withTimeout(Promise.resolve(result), HOOK_TIMEOUT_MS, () => {
    throw new Error(`${hookName} took more than ${HOOK_TIMEOUT_MS / 1000} s.`);
  });
}
