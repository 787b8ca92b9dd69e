import type { RunFilter } from "../client/index.js";
import type { RunStatus } from "../protocol/run.js";
import { parseSinceTime } from "./parse-flags.js";

export interface FilterFlags {
  agent?: string;
  status?: RunStatus;
  since?: string;
}

export const toRunFilter = ({ agent, status, since }: FilterFlags): RunFilter => ({
  agent,
  status,
  since: since === undefined ? undefined : parseSinceTime(since),
});

export const hasRunFilter = ({ agent, status, since }: FilterFlags): boolean =>
  (agent ?? status ?? since) !== undefined;

export async function* takeFirst<T>(items: AsyncIterable<T>, limit = Infinity): AsyncGenerator<T> {
  let takenCount = 0;
  for await (const item of items) {
    yield item;
    if (++takenCount >= limit) return;
  }
}

const CONCURRENCY = 16;

/** Maps `items` in concurrent chunks of `CONCURRENCY`, and yields the results in input order. */
export async function* mapConcurrently<T, Result>(
  items: T[],
  mapItem: (item: T) => Promise<Result>,
): AsyncGenerator<Result> {
  for (let startIndex = 0; startIndex < items.length; startIndex += CONCURRENCY)
    yield* await Promise.all(items.slice(startIndex, startIndex + CONCURRENCY).map(mapItem));
}
