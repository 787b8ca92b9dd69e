/**
 * Suspends a tool or a model at a known point. The code under test awaits `hit(data)`, which resolves `reached` with
 * `data`, and resumes with `value` when the test calls `release(value)`.
 */
export function createBreakpoint<Data = void, Value = void>() {
  const [reached, released] = [Promise.withResolvers<Data>(), Promise.withResolvers<Value>()];
  return {
    hit(data: Data) {
      reached.resolve(data);
      return released.promise;
    },
    reached: reached.promise,
    release: released.resolve,
  };
}
