// A batch's items, stored in page workflows before any of them starts.
import { createHash, randomUUID } from "node:crypto";
import { isObject } from "../protocol/content.js";
import { PerdureError } from "../protocol/errors.js";
import { toActor, toInput } from "../protocol/input.js";
import { type BatchItem, findItemPage, getItemPageId, type Manifest, type PageItem } from "../protocol/job.js";
import { getJsonByteLength, toCanonicalJson } from "../protocol/json.js";
import { limits } from "../protocol/limits.js";
import { assertKnownOptions, listOptionNames } from "../protocol/options.js";
import { workflowTypes } from "../protocol/stored-names.js";
import { readStartEvent } from "./history.js";
import { terminateWorkflow } from "./requests.js";
import type { Store } from "./store.js";

const ITEM_OPTIONS = listOptionNames<BatchItem>({ key: true, input: true, user: true, context: true });

export type Items<Context = unknown> = Iterable<BatchItem<Context>> | AsyncIterable<BatchItem<Context>>;

/** The number of pages that are terminated at a time. */
const DISCARD_CONCURRENCY = 50;

/** Validates and stores the items. Without `jobId`, it only computes their fingerprint. An interrupted upload is never used. */
export async function uploadItems(store: Store, items: Items, jobId?: string, batch?: string): Promise<Manifest> {
  const { hasStorage } = store.codec;
  // A collection can be iterated twice, so nothing of an invalid one is stored.
  if (jobId && (Array.isArray(items) || items instanceof Set)) for await (const _ of validateItems(items, hasStorage));
  const upload = randomUUID();
  const hash = createHash("sha256");
  const pageSizes: number[] = [];
  try {
    for await (const page of paginateItems(validateItems(items, hasStorage, batch !== undefined))) {
      for (const item of page) hash.update(toCanonicalJson(item));
      const workflowId = getItemPageId(upload, pageSizes.push(page.length) - 1);
      if (jobId)
        await store.temporal.workflow.start(workflowTypes.itemPage, {
          workflowId,
          taskQueue: store.taskQueue,
          args: [jobId, page],
        });
    }
  } catch (error) {
    if (jobId) await discardItems(store, { upload, pageSizes });
    throw error;
  }
  return { upload, pageSizes, fingerprint: hash.digest("hex"), batch };
}

/** Closes the pages of an upload that no job uses. Never throws: a page that it cannot reach closes itself later. */
export async function discardItems(store: Store, { upload, pageSizes }: Omit<Manifest, "fingerprint">): Promise<void> {
  const ids = pageSizes.map((_, page) => getItemPageId(upload, page));
  const terminatePage = (id: string): Promise<boolean> => terminateWorkflow(store, id, "Its batch did not start.");
  try {
    while (ids.length > 0) await Promise.all(ids.splice(0, DISCARD_CONCURRENCY).map(terminatePage));
  } catch {
    // The caller's own error or result matters more.
  }
}

async function* validateItems(items: Items, hasStorage: boolean, isDeclared = false): AsyncGenerator<PageItem> {
  if (typeof items !== "object" || !items || !(Symbol.iterator in items || Symbol.asyncIterator in items)) {
    const fix = "Give an array, a generator that has been called, or another iterable of { key?, input }.";
    throw new PerdureError("invalid", `The items cannot be iterated. ${fix}`);
  }
  const indexesByKey = new Map<string, number>();
  for await (const item of items) {
    const index = indexesByKey.size;
    const label = `Item ${index + 1}`;
    if (index === limits.batch.items) {
      throw new PerdureError("invalid", `A batch holds at most ${limits.batch.items} items. Split it into several.`);
    }
    if (!isObject(item as unknown) || !("input" in item)) {
      throw new PerdureError("invalid", `${label} has no \`input\`. Each item is { key?, input, user?, context? }.`);
    }
    assertKnownOptions(item, ITEM_OPTIONS, label);
    const key = toKey(item.key === undefined ? index : item.key, label);
    const earlier = indexesByKey.get(key);
    if (earlier !== undefined) {
      throw new PerdureError(
        "invalid",
        `Items ${earlier + 1} and ${index + 1} have the same key, ${JSON.stringify(key)}. Keys must be unique.`,
      );
    }
    indexesByKey.set(key, index);
    const input = toInput(item.input, hasStorage, `The input of item ${index + 1}`);
    yield { key, input, ...toActor(item), ...(isDeclared && item.key !== undefined && { hasExplicitKey: true }) };
  }
}

function toKey(key: unknown, item: string): string {
  if (typeof key === "string" || Number.isFinite(key)) return String(key);
  throw new PerdureError("invalid", `${item} has a key that is neither text nor a number.`);
}

async function* paginateItems(items: AsyncIterable<PageItem>): AsyncGenerator<PageItem[]> {
  let page: PageItem[] = [];
  let bytes = 0;
  for await (const item of items) {
    const size = getJsonByteLength(item);
    if (page.length === limits.batch.pageItems || (page.length > 0 && bytes + size > limits.perTask)) {
      yield page;
      [page, bytes] = [[], 0];
    }
    page.push(item);
    bytes += size;
  }
  if (page.length > 0) yield page;
}

/** The page of items that holds `index`, and the index of its first. Empty if retention has deleted it. */
export async function readItemPage(
  store: Store,
  manifest: Manifest,
  index: number,
): Promise<{ first: number; items: PageItem[] }> {
  const { page, first } = findItemPage(manifest, index);
  const start = await readStartEvent<PageItem[]>(store, { id: getItemPageId(manifest.upload, page) }, 1);
  return { first, items: start?.input ?? [] };
}
