const CHUNK_SIZE = 25;

/** Maps `values` in order, with a bounded number of requests to Temporal at a time. */
export async function* mapInChunks<T, Result>(
  values: readonly T[],
  request: (value: T) => Promise<Result>,
): AsyncGenerator<Result> {
  for (let start = 0; start < values.length; start += CHUNK_SIZE)
    yield* await Promise.all(values.slice(start, start + CHUNK_SIZE).map(request));
}
